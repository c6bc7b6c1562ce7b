import numpy as np
import pytest

from detector.model import HalfSpaceTrees
from detector.transform import MinMaxScaler


def naive_score(model, window, x):
    """Filter the last full window down each tree, node by node."""
    feature, cut = model.feature.reshape(-1, model.n_trees), model.cut.reshape(-1, model.n_trees)
    total = 0
    for tree in range(model.n_trees):
        node, inside = 0, window
        for depth in range(model.height + 1):
            total += len(inside) * 2**depth
            if depth == model.height or len(inside) < len(window) / 10:
                break
            j, at = feature[node, tree], cut[node, tree]
            inside = inside[(inside[:, j] >= at) == (x[j] >= at)]
            node = 2 * node + 1 + (x[j] >= at)
    return 1 - total / (model.n_trees * len(window) * (2 ** (model.height + 1) - 1))


@pytest.mark.parametrize("window", [30, 47])
def test_scores_come_from_the_last_full_window(window):
    data = np.random.default_rng(0).beta(2, 5, size=(200, 3))
    model = HalfSpaceTrees(n_trees=4, height=5, window_size=window, seed=1)
    scores = np.asarray(model.process_many(data))
    assert np.isnan(scores[:window]).all()
    expected = [naive_score(model, data[: i - i % window][-window:], data[i]) for i in range(window, 200)]
    np.testing.assert_allclose(scores[window:], expected, atol=1e-12)


def test_cuts_stay_clear_of_the_limits_and_favour_wide_features():
    model = HalfSpaceTrees(n_trees=400, height=2, limits={"b": (10, 13)}, seed=0)
    model.learn_one({"b": 11, "a": 0.5})
    feature, cut = model.feature.reshape(3, -1), model.cut.reshape(3, -1)
    assert feature[0].mean() == pytest.approx(0.75, abs=0.06)
    assert ((cut[0] >= np.where(feature[0], 10.45, 0.15)) & (cut[0] <= np.where(feature[0], 12.55, 0.85))).all()
    assert (cut[1] < cut[0])[feature[1] == feature[0]].all()
    assert (cut[2] > cut[0])[feature[2] == feature[0]].all()


def test_an_outlier_outscores_normal_events_behind_a_scaler():
    data = np.random.default_rng(0).normal(50, 5, size=(1000, 4))
    pipeline = MinMaxScaler() | HalfSpaceTrees(seed=0)
    pipeline.learn_many(data)
    assert pipeline.score_many(np.full((1, 4), 90.0))[0] > np.quantile(pipeline.score_many(data), 0.99)


def test_limits_must_name_features():
    with pytest.raises(ValueError, match="cpus"):
        HalfSpaceTrees(limits={"cpus": (0, 100)}).learn_one({"cpu": 1})


@pytest.mark.parametrize("parameters", [{"n_trees": 0}, {"height": 60}, {"window_size": 0}, {"limits": {"a": (1, 0)}}])
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        HalfSpaceTrees(**parameters)


def test_a_tree_too_large_to_build_is_refused():
    with pytest.raises(ValueError, match="lower height"):
        HalfSpaceTrees(n_trees=1, height=23).learn_many(np.zeros((1, 64)))
