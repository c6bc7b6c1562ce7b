"""Layout, compilation and rollback: the only place that knows numba."""

from detector.engine.execution import Instance, interpreted

__all__ = ["Instance", "interpreted"]
