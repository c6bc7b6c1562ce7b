"""Models: the last step of a pipeline, which scores events."""

from detector.model.auto import Auto as Auto
from detector.model.half_space_trees import HalfSpaceTrees as HalfSpaceTrees
from detector.model.isolation_forest import OnlineIsolationForest as OnlineIsolationForest
from detector.model.seasonal_baseline import SeasonalBaseline as SeasonalBaseline
from detector.model.svm import IncrementalOneClassSVM as IncrementalOneClassSVM
from detector.model.svm import fit_one_class_svm as fit_one_class_svm
