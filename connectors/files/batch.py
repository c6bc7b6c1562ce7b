"""A run of a file's events, with the way back to its lines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from connectors.messages import NO_TIMESTAMP, Messages


@dataclass(slots=True)
class Batch:
    messages: Messages
    lines: Sequence[int]
    """The line of the file, from 1, on which each message starts."""
    original: Callable[[int], bytes]
    """The message at a position, as the file spells it."""
    malformed: dict[int, str]
    """What is wrong with the rows that gave no message, by position. Their value is None."""


def numbered(values: list[bytes | None], first: int) -> Messages:
    count = len(values)
    offsets = np.arange(first, first + count, dtype=np.int64)
    return Messages(None, None, offsets, np.full(count, NO_TIMESTAMP, np.int64), [None] * count, values)
