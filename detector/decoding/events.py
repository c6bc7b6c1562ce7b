"""What decoding hands to a pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.decoding.columns import concatenated, pick
from detector.decoding.identity import NO_INDEX, EventIds, Which
from detector.engine.fields import Cube, IntMatrix, IntVector, Matrix

Key = bytes | None


class Rejection(NamedTuple):
    """An event, or a whole message, that becomes a dead letter."""

    position: int
    """Where its message stands in the run."""
    reason: str
    """A short fixed code."""
    error: str
    """A sentence that names the field."""
    item: int = NO_INDEX
    """The event's index in its message."""


def in_order(rejections: Sequence[Rejection]) -> list[Rejection]:
    return sorted(rejections, key=attrgetter("position", "item"))


@dataclass(slots=True)
class Events:
    """The events that one pipeline takes from a run of messages, in order."""

    positions: IntVector
    """Where each event's message stands in the run."""
    ids: EventIds
    keys: list[Key]
    """Each event's stream key. Distinct entities have distinct bytes."""
    timestamps: IntVector
    """Epoch milliseconds, or NO_TIMESTAMP."""
    values: Matrix
    """One row per event, one column per entry of the pipeline's `columns`. Finite, or NaN for a missing value."""
    fields: list[bytes] | None = None
    """The JSON object that `include` copies from each event."""
    labels: list[bytes] | None = None
    """The JSON object that `alert.labels` reads from each event."""
    windows: IntMatrix | None = None
    """Where each event is a closed window: its start, its end and how many events it held."""
    intervals: Cube | None = None
    """For each value, the lowest and highest that it may stand for, where few events make it uncertain."""
    merged: IntVector | None = None
    """Where they were merged from several partitions: each one's number in the merged order."""
    readings: IntMatrix | None = None
    """What the event clock read at each, where the pipeline has one."""
    rejected: list[Rejection] = field(default_factory=list)
    skipped: int = 0

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def log_offsets(self) -> IntVector:
        """Where each stands in its state log's input, which is what a rollback cuts by."""
        return self.ids.offsets if self.merged is None else self.merged

    def select(self, which: Which) -> "Events":
        """Some of the events, with nothing rejected or skipped."""
        chosen = which if isinstance(which, slice) else which.tolist()

        def of(column: Any) -> Any:
            if isinstance(column, list):
                return column[chosen] if isinstance(chosen, slice) else pick(column, chosen)
            return None if column is None else column[which]

        return Events(self.positions[which], self.ids.at(which), *map(of, self._columns()))

    def _columns(self) -> tuple[Any, ...]:
        return (
            self.keys,
            self.timestamps,
            self.values,
            self.fields,
            self.labels,
            self.windows,
            self.intervals,
            self.merged,
            self.readings,
        )

    def rejection(self, i: int, reason: str, error: str) -> Rejection:
        return Rejection(int(self.positions[i]), reason, error, int(self.ids.items[i]))

    def without(self, unwanted: NDArray[np.bool_], cause: tuple[str, str] | None = None) -> "Events":
        """The other events. Given a reason and an error, the unwanted ones join the rejected."""
        if not unwanted.any():
            return self
        rest = self.select(np.flatnonzero(~unwanted))
        rest.rejected, rest.skipped = self.rejected.copy(), self.skipped
        if cause:
            rest.rejected += [self.rejection(i, *cause) for i in np.flatnonzero(unwanted).tolist()]
        return rest

    @staticmethod
    def join(parts: Sequence["Events"]) -> "Events":
        if len(parts) == 1:
            return parts[0]

        def joined(columns: Sequence[Any]) -> Any:
            if isinstance(columns[0], list):
                return concatenated(columns)
            return None if columns[0] is None else np.concatenate(columns)

        # A part with no events may lack columns that the others have.
        filled = list(filter(None, parts)) or parts[:1]
        columns = map(joined, zip(*(part._columns() for part in filled), strict=True))
        events = Events(
            joined([part.positions for part in parts]), EventIds.join([part.ids for part in parts]), *columns
        )
        events.rejected, events.skipped = (
            concatenated(part.rejected for part in parts),
            sum(part.skipped for part in parts),
        )
        return events
