"""A config gives the numbers that the same steps give in Python."""

import numpy as np
import pytest
import yaml

from detector.model import HalfSpaceTrees
from detector.transform import FeatureSchemaGuard, IncrementalPCA, MinMaxScaler, RandomProjection, RollingRobustScaler
from tests.scoring.fleet import Fleet

FEATURES = ["m", "z", "a"]


@pytest.mark.parametrize(
    ("text", "step"),
    [
        ("feature_schema_guard: {features: [z, a, m]}", FeatureSchemaGuard(["z", "a", "m"])),
        ("min_max_scaler: {feature_range: [0.2, 0.8], clip: true}", MinMaxScaler((0.2, 0.8), clip=True)),
        ("rolling_robust_scaler: {window_size: 20, freeze_after: 30}", RollingRobustScaler(20, freeze_after=30)),
        ("incremental_pca: {n_components: 2, keys: [a, z, m]}", IncrementalPCA(2, keys=["a", "z", "m"])),
        ("random_projection: {n_components: 3}", RandomProjection(3, seed=0)),
    ],
)
def test_yaml_and_python_agree(text, step):
    rows = np.random.default_rng(0).uniform(size=(200, 3))
    steps = [yaml.safe_load(text), {"half_space_trees": {"window_size": 40}}]
    records = Fleet(features=FEATURES, steps=steps, threshold={"value": 2}).feed(rows)
    expected = (step | HalfSpaceTrees(window_size=40, seed=0)).process_many(dict(zip(FEATURES, rows.T, strict=True)))
    assert [record["score"] for record in records[128:]] == expected[128:].tolist()
    assert len(set(expected[128:])) > 10
