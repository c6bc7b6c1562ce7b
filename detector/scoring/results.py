"""What the kernel says of each event."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from detector.engine.fields import Cube, IntVector
from detector.scoring.explanation import SHARE
from detector.step.kinds import KINDS

# Outcomes. The first two yield a record, and the first three change the stream's state.
SCORED: Final = 0
WARMING: Final = 1
SKIPPED: Final = 2
REJECTED: Final = 3
FAILED: Final = 4
UNREACHED: Final = 5

NO_REASONS: Final = -1
MOST_REASONS: Final = 10
LEAST_SHARE: Final = 0.01

RESULT = np.dtype(
    [
        ("score", "f8"),
        ("threshold", "f8"),
        ("seen", "i8"),
        ("detail", "i4"),
        ("outcome", "u1"),
        ("anomaly", "?"),
        ("in_incident", "?"),
        ("incident_change", "u1"),
        ("out_of_order", "?"),
        ("limit_broken", "?"),
    ],
    align=True,
)


class Reason(Struct, gc=False):
    """One feature's part in an anomaly: an item of a record's `why`."""

    feature: str
    value: float
    expected: float
    share: float
    low: float
    high: float
    kind: str


@dataclass(slots=True)
class Results:
    """One entry per event."""

    table: NDArray[np.void]
    """Of dtype RESULT. `detail` is the cause of a rejection, or the index in `why` of an anomaly or an opening."""
    why: Cube
    """For each of those and each feature: the numbers of its `Reason`, in order."""
    bands: Cube | None = None
    """For each event and feature, if they are wanted: its value, the expected value, and the band's two ends."""

    @property
    def outcomes(self) -> NDArray[np.uint8]:
        outcomes: NDArray[np.uint8] = self.table["outcome"]
        return outcomes

    def __len__(self) -> int:
        return len(self.table)

    def select(self, which: IntVector) -> "Results":
        return Results(self.table[which], self.why, None if self.bands is None else self.bands[which])

    def reasons(self, anomalies: IntVector, names: Sequence[str]) -> list[list[Reason]]:
        """The `why` of each of these events, the largest share first."""
        why = self.why[self.table["detail"][anomalies]]
        order = np.argsort(-why[:, :, SHARE], axis=1, kind="stable")[:, :MOST_REASONS]
        ranked = np.take_along_axis(why, order[:, :, None], axis=1)
        ranked[:, :, SHARE] = ranked[:, :, SHARE].round(4)
        counts = np.maximum((ranked[:, :, SHARE] >= LEAST_SHARE).sum(axis=1), 1)
        return [
            [
                Reason(names[j], value, expected, share, low, high, KINDS[int(kind)])
                for j, (value, expected, share, low, high, kind) in zip(features[:count], rows, strict=False)
            ]
            for features, rows, count in zip(order.tolist(), ranked.tolist(), counts.tolist(), strict=True)
        ]

    @staticmethod
    def join(parts: Sequence["Results"]) -> "Results":
        if len(parts) == 1:
            return parts[0]
        table = np.concatenate([part.table for part in parts])
        earlier = np.repeat(np.cumsum([0, *(len(part.why) for part in parts[:-1])]), list(map(len, parts)))
        table["detail"] += earlier * ((table["outcome"] <= WARMING) & (table["detail"] != NO_REASONS))
        bands = [part.bands for part in parts if part.bands is not None]
        return Results(table, np.concatenate([part.why for part in parts]), np.concatenate(bands) if bands else None)
