"""Features, steps and alerting, run over state rows in one compiled pass."""

from detector.scoring.scorer import Scorer

__all__ = ["Scorer"]
