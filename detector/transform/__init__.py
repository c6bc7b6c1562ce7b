"""Transformers: steps that rescale or project an event before the model sees it."""

from detector.transform.feature_schema_guard import FeatureSchemaGuard
from detector.transform.incremental_pca import IncrementalPCA
from detector.transform.min_max_scaler import MinMaxScaler
from detector.transform.random_projection import RandomProjection
from detector.transform.rolling_robust_scaler import RollingRobustScaler
from detector.transform.standard_scaler import StandardScaler

__all__ = [
    "FeatureSchemaGuard",
    "IncrementalPCA",
    "MinMaxScaler",
    "RandomProjection",
    "RollingRobustScaler",
    "StandardScaler",
]
