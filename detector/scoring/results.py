"""What goes with a batch of events into the scorer, and what comes out."""

import zlib
from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

# Outcomes. The first two yield a record, and the first three change the stream's state.
SCORED: Final = 0
WARMING: Final = 1
SKIPPED: Final = 2
REJECTED: Final = 3
FAILED: Final = 4
UNREACHED: Final = 5

NO_INCIDENT: Final = -1
FROM_FILE: Final = -1
PARTITION_BITS: Final = 24

RESULT = np.dtype(
    [
        ("score", "f8"),
        ("threshold", "f8"),
        ("seen", "i8"),
        ("incident_origin", "i8"),
        ("incident_offset", "i8"),
        ("detail", "i4"),
        ("outcome", "u1"),
        ("anomaly", "?"),
        ("incident_change", "u1"),
    ],
    align=True,
)


def origin_of(topic: str | None, partition: int | None) -> int:
    """A topic and partition as one number, which a stream's state can hold."""
    if topic is None or partition is None:
        return FROM_FILE
    return zlib.crc32(topic.encode()) << PARTITION_BITS | partition


class Sources(NamedTuple):
    """The original input record of each event."""

    origins: NDArray[np.int64]
    """See `origin_of`."""
    offsets: NDArray[np.int64]

    def at(self, which: slice | NDArray[np.int64]) -> "Sources":
        return Sources(self.origins[which], self.offsets[which])


@dataclass(slots=True)
class Results:
    """One entry per event."""

    table: NDArray[np.void]
    """Of dtype RESULT. `detail` is the cause of a rejection, or an anomaly's index in `why`."""
    why: NDArray[np.float64]
    """For each anomaly and feature: its value, the expected value and its share."""

    @property
    def outcomes(self) -> NDArray[np.uint8]:
        outcomes: NDArray[np.uint8] = self.table["outcome"]
        return outcomes

    def __len__(self) -> int:
        return len(self.table)
