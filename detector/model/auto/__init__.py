"""The default model."""

from detector.model.auto.model import Auto

__all__ = ["Auto"]
