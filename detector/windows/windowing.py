"""One pipeline's windows, for any number of streams whose rows the caller keeps."""

from typing import Final, NamedTuple

import numpy as np

from connectors.messages import NO_TIMESTAMP
from detector.engine.addresses import address_of
from detector.engine.execution import EntryPoint, Instance, plain
from detector.engine.fields import Cube, IntMatrix, IntVector, Matrix
from detector.engine.layout import Layout, aligned_zeros
from detector.engine.stored import States, StoredLayout, carry_over
from detector.settings import PipelineSettings
from detector.windows.aggregate import Aggregate, serve
from detector.windows.counts import Count
from detector.windows.distinct import Distinct
from detector.windows.extremes import Extreme
from detector.windows.kernel import CLOSED, EVENT, WindowKernel
from detector.windows.percentiles import Percentile
from detector.windows.sums import Sum

AGGREGATES: Final[dict[str, type[Aggregate]]] = {
    "count": Count,
    "share": Count,
    "sum": Sum,
    "mean": Sum,
    "min": Extreme,
    "max": Extreme,
    "last": Extreme,
    "distinct": Distinct,
}
CLOSED_AT_A_TIME: Final = 4096

StoredWindows = list[StoredLayout]
"""The kernel's layout, and then each aggregate's, which has its feature's name. They lie end to end."""


class Closed(NamedTuple):
    """What adding some events did."""

    windows: IntMatrix
    """See the kernel's columns."""
    results: Cube
    """For each window and feature: its value, low and high."""
    late: IntVector


def aggregates_of(settings: PipelineSettings) -> list[Layout]:
    """Each feature's accumulators. None without `window`."""
    if not (window := settings.window):
        return []
    names = [(column.name, column.aggregate or "mean") for column in settings.columns]
    return [Layout(AGGREGATES.get(kind, Percentile)(kind, window.most_open), [name]) for name, kind in names]


class Windowing:
    """The compiled aggregates of a pipeline with `window`, and the layout of their part of a row."""

    def __init__(self, settings: PipelineSettings) -> None:
        assert settings.window
        self.every, self.grace = round(settings.window.every * 1000), round(settings.window.grace * 1000)
        self._slots = slots = settings.window.most_open
        aggregates = aggregates_of(settings)
        self._entries = [EntryPoint(layout, serve) for layout in aggregates]
        # The kernel's size does not depend on the plan, so an empty one can measure it.
        self.plan = np.zeros((0, 3), np.int64)
        self._sections = [Layout(WindowKernel(self.every, slots, self), ()), *aggregates]
        *self._starts, self.nbytes = np.cumsum([0, *(each.nbytes for each in self._sections)]).tolist()
        columns = [each.address for each in self._entries], [address_of(each.table) for each in aggregates]
        self.plan = np.array([*columns, self._starts[1:]]).T.copy()
        self._kernel = Instance(WindowKernel(self.every, slots, self))
        self.blank = np.concatenate([each.blank for each in self._sections])
        self.stored: StoredWindows = list(map(StoredLayout.of, self._sections))

    def open_from(self, now: IntVector) -> IntVector:
        """The oldest window that is open at each reading of the clock."""
        return np.where(now == NO_TIMESTAMP, now, (now - self.grace) // self.every)

    def closing_time(self, number: int) -> int:
        return (number + 1) * self.every + self.grace

    def census(self, addresses: IntVector) -> tuple[int, int]:
        """How many of these streams have windows open, and the oldest of those."""
        awake, oldest = self._kernel.call("census", plain(addresses, np.int64))
        return int(awake), int(oldest)

    def add(
        self,
        addresses: IntVector,
        rows: IntVector,
        timestamps: IntVector,
        values: Matrix,
        open_from: IntVector,
        closed_to: int,
    ) -> Closed:
        """Add events to the streams in `rows`. No stream has a window open below `closed_to`."""
        late = np.zeros(len(rows), np.int64)
        columns = *(plain(each, np.int64) for each in (addresses, rows, timestamps)), plain(values, np.float64)
        at = np.array([0, 0, 0, closed_to])
        parts: list[tuple[IntMatrix, Cube]] = []
        while at[EVENT] < len(rows) or not parts:
            windows, results = (
                np.empty((CLOSED_AT_A_TIME, 4), np.int64),
                np.empty((CLOSED_AT_A_TIME, len(self.plan), 3)),
            )
            self._kernel.call("run", *columns, plain(open_from, np.int64), late, windows, results, at)
            parts.append((windows[: at[CLOSED]], results[: at[CLOSED]]))
            at[CLOSED] = 0
        return Closed(np.concatenate([each for each, _ in parts]), np.concatenate([each for _, each in parts]), late)

    def carry_over(self, stored: StoredWindows, old: States) -> States:
        """Aggregates are matched by their feature's name. Under another `grace`, open windows move to other slots."""
        if stored == self.stored:
            return old
        rows = aligned_zeros(len(old) * self.nbytes).reshape(len(old), self.nbytes)
        rows[:] = self.blank
        starts = np.cumsum([0, *(each.nbytes for each in stored)]).tolist()
        before = {
            each.features: (each, old[:, at : at + each.nbytes]) for each, at in zip(stored, starts, strict=False)
        }
        head = stored[0].within(old)
        numbers = head["oldest"][:, None] + np.arange(min(slots := head["events"].shape[1], self._slots))
        streams = np.arange(len(old))[:, None]
        for layout, now, start in zip(self._sections, self.stored, self._starts, strict=True):
            if layout.names in before:
                carry_over(*before[layout.names], layout, states := rows[:, start : start + layout.nbytes])
                was = StoredLayout.within(*before[layout.names])
                for field in now.fields:
                    if field.axes[:1] == ("slots",) and field.name in was and slots != self._slots:
                        field.within(states)[streams, numbers % self._slots] = was[field.name][streams, numbers % slots]
        return rows
