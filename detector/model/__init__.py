"""Models: the last step of a pipeline, which scores events."""

from detector.model.half_space_trees import HalfSpaceTrees
from detector.model.isolation_forest import OnlineIsolationForest

__all__ = [
    "HalfSpaceTrees",
    "OnlineIsolationForest",
]
