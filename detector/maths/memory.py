"""Hints to the processor. They never change a result."""

from typing import Any

from numpy.typing import NDArray


def prefetch(array: NDArray[Any], flat_index: int) -> None:
    """Start loading an element into the cache. The index may lie outside the array."""
