"""Models: the last step of a pipeline, which scores events."""

from detector.model.auto import Auto
from detector.model.half_space_trees import HalfSpaceTrees
from detector.model.isolation_forest import OnlineIsolationForest
from detector.model.seasonal_baseline import SeasonalBaseline
from detector.model.svm import IncrementalOneClassSVM, fit_one_class_svm

__all__ = [
    "Auto",
    "HalfSpaceTrees",
    "IncrementalOneClassSVM",
    "OnlineIsolationForest",
    "SeasonalBaseline",
    "fit_one_class_svm",
]
