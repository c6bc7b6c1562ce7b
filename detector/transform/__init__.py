"""Transformers: steps that rescale or project an event before the model sees it."""

from detector.transform.feature_schema_guard import FeatureSchemaGuard as FeatureSchemaGuard
from detector.transform.incremental_pca import IncrementalPCA as IncrementalPCA
from detector.transform.min_max_scaler import MinMaxScaler as MinMaxScaler
from detector.transform.random_projection import RandomProjection as RandomProjection
from detector.transform.rolling_robust_scaler import RollingRobustScaler as RollingRobustScaler
from detector.transform.standard_scaler import StandardScaler as StandardScaler
