"""Where a sorted input really ends. Sorting puts a fast sender's last events after everybody else's."""

import sys
from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from typing import Final, NamedTuple

import numpy as np

from connectors.messages import NO_TIMESTAMP
from detector.decoding.events import Events, Key
from detector.engine.fields import IntVector
from detector.offline.reading.disorder import MOST_STREAMS
from detector.streams.votes import FEWEST_AT_THE_END, MINUTE

SLACK: Final = 4
"""In a stream's mean intervals: how long it may pause and still be sending."""


class Ending(NamedTuple):
    time: int = sys.maxsize
    fast: dict[Key, int] = {}  # noqa: RUF012
    """The streams that go on past it, and by how long."""


class Spans:
    """The first and last time of each of a pipeline's streams.

    A few streams may outlast the rest because the rest died. But if each was once missing for as long as it outlasts
    them, its clock was set forward then.
    """

    def __init__(self) -> None:
        self._numbers: defaultdict[Key, int] = defaultdict(count().__next__)
        self._firsts, self._lasts, self._counts = np.zeros((3, 0), np.int64)

    def add(self, events: Events) -> None:
        if len(self._numbers) > MOST_STREAMS:
            return
        numbers, times = self._numbered(events)
        if len(self._numbers) > len(self._counts):
            room = 0, len(self._numbers)
            self._firsts = np.pad(self._firsts, room, constant_values=sys.maxsize)
            self._lasts = np.pad(self._lasts, room, constant_values=NO_TIMESTAMP)
            self._counts = np.pad(self._counts, room)
        np.minimum.at(self._firsts, numbers, times)
        np.maximum.at(self._lasts, numbers, times)
        np.add.at(self._counts, numbers, 1)

    def ending(self, in_time_order: Iterable[Events]) -> Ending:
        """The events are read only if a minority of the streams outlasts the others."""
        if not 0 < (size := len(self._numbers)) <= MOST_STREAMS:
            return Ending()
        firsts, lasts = self._firsts[:size], self._lasts[:size]
        slacks = SLACK * ((lasts - firsts) // np.maximum(self._counts[:size] - 1, 1))
        overdue = lasts + np.maximum(slacks, MINUTE)
        ends = np.sort(lasts)
        stopping = np.arange(1, size + 1) - np.sort(overdue).searchsorted(ends)
        is_outlasted = (np.diff(ends, append=ends[-1]) > MINUTE) & (stopping > np.arange(size)[::-1])
        # Each has more streams than all the later ones together, so they are few.
        suspects = [
            _Suspects(end, int(np.median(firsts[(lasts <= end) & (overdue >= end)])), lasts)
            for end in ends[is_outlasted].tolist()
        ]
        for events in in_time_order if suspects else ():
            numbers, times = self._numbered(events)
            for each in suspects:
                each.add(numbers, times)
        for each in suspects:
            if each.are_fast(slacks):
                leads = zip(self._numbers, each.leads.tolist(), strict=True)
                return Ending(each.end, {key: lead for key, lead in leads if lead > 0})
        return Ending()

    def _numbered(self, events: Events) -> tuple[IntVector, IntVector]:
        events = events.without(events.timestamps == NO_TIMESTAMP)
        return np.fromiter(map(self._numbers.__getitem__, events.keys), np.int64, len(events)), events.timestamps


class _Suspects:
    """The streams that go on past an `end`, and their gaps that are about as long as they go on."""

    def __init__(self, end: int, start: int, lasts: IntVector) -> None:
        self.end, self.leads = end, lasts - end
        self._previous = np.full(len(lasts), start)
        self._gaps, self._gap_counts = np.zeros((2, len(lasts)), np.int64)
        self._beyond = 0

    def add(self, numbers: IntVector, times: IntVector) -> None:
        own = np.flatnonzero(self.leads[numbers] > 0)
        own = own[np.argsort(numbers[own], kind="stable")]
        numbers, times = numbers[own], times[own]
        gaps = times - np.where(np.diff(numbers, prepend=-1), self._previous[numbers], np.roll(times, 1))
        is_alike = (2 * gaps >= self.leads[numbers]) & (gaps <= 2 * self.leads[numbers])
        self._previous[numbers], self._gaps[numbers[is_alike]] = times, gaps[is_alike]
        np.add.at(self._gap_counts, numbers[is_alike], 1)
        self._beyond += int(np.count_nonzero(times > self.end))

    def are_fast(self, slacks: IntVector) -> bool:
        """A gap explains a lead only if it stands alone, so that chance does not."""
        fits = (self._gap_counts == 1) & (np.abs(self._gaps - self.leads) <= np.minimum(slacks, self.leads // 3))
        return self._beyond >= FEWEST_AT_THE_END and bool(fits[self.leads > 0].all())
