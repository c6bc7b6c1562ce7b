"""What decoding hands to a pipeline."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from msgspec import Raw
from numpy.typing import NDArray


class Rejection(NamedTuple):
    """A message that becomes a dead letter."""

    position: int
    reason: str
    """A short fixed code."""
    error: str
    """A sentence that names the field."""


@dataclass(slots=True)
class Events:
    """One pipeline's share of a run of messages, in arrival order."""

    positions: NDArray[np.int64]
    """Where each event stands among the messages."""
    keys: list[bytes | None]
    """Each event's stream key. Distinct entities have distinct bytes."""
    timestamps: NDArray[np.int64]
    """Epoch milliseconds, or NO_TIMESTAMP."""
    values: NDArray[np.float64]
    """Finite and C-contiguous: one row per event, one column per entry of the pipeline's `columns`."""
    fields: list[Raw] | None = None
    """The JSON object that `include` copies from each event."""
    rejected: list[Rejection] = field(default_factory=list)
    skipped: int = 0

    def __len__(self) -> int:
        return len(self.keys)
