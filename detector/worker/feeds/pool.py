"""The events that a merge holds, and the order in which it lets them go."""

from collections.abc import Iterable, Iterator
from itertools import groupby, repeat
from typing import Final, NamedTuple

import numpy as np
from msgspec.structs import replace

from connectors.messages import NO_TIMESTAMP, Messages
from detector.cluster.envelope import Envelope, Opened, Point, unpack
from detector.decoding.columns import pick
from detector.decoding.events import Events, Rejection
from detector.streams.entries import Ints

MESSAGE_BITS: Final = 24
"""An event's position in the pool is its envelope's offset, and in so many low bits its message's place in that."""


class Arrivals(NamedTuple):
    events: Events
    places: Ints
    """Each event's number in its envelope."""
    times: Ints
    """What each is ordered by."""


class Pool:
    """Events in the order that they came."""

    def __init__(self) -> None:
        self.events: Events | None = None
        self._times, self._places = np.zeros((2, 0), np.int64)
        self._is_due = np.zeros(0, bool)
        self._envelopes: dict[int, Envelope] = {}

    def __len__(self) -> int:
        return len(self._times)

    @property
    def due_count(self) -> int:
        return int(np.count_nonzero(self._is_due))

    def add(self, envelopes: Iterable[Opened], parts: list[Arrivals]) -> None:
        if not (parts := [part for part in parts if len(part.events)]):
            return
        events, places, times = zip(*parts, strict=True)
        self.events = Events.join([self.events, *events] if self.events else events)
        self._times = np.concatenate([self._times, *times])
        self._places = np.concatenate([self._places, *places])
        self._is_due = np.append(self._is_due, np.zeros(len(self) - len(self._is_due), bool))
        self._envelopes |= {each.first: replace(each.envelope, columns=None) for each in envelopes}

    def bound(self, marks: Iterable[Envelope], harmless_lead: float) -> None:
        """An origin's events below `mark_from` count as no later than `mark`. So a fast sender's do not pile up."""
        if not self.events:
            return
        ids, limits = self.events.ids, self._times.copy()
        for each in marks:
            limits[(ids.origins == each.origin) & (ids.offsets < each.mark_from) & (limits > each.mark)] = each.mark
        if len(fast := np.flatnonzero(self._times > limits + harmless_lead)):
            rows, times = _without_leads(self.events, fast, limits)
            limits[rows] = times
        self._times = limits

    def release_through(self, point: Point) -> None:
        if self.events:
            time, origin = point
            self._is_due |= (self._times < time) | ((self._times == time) & (self.events.ids.origins <= origin))

    def release_envelopes(self, below: int, latest: int) -> None:
        """The envelopes below an offset, and with them any event that is older than theirs, up to `latest`."""
        if self.events:
            self._is_due |= (chosen := self.events.positions < below << MESSAGE_BITS)
            self.release_through((min(int(self._times.max(initial=NO_TIMESTAMP, where=chosen)), latest), -1))

    def release_oldest(self, count: int) -> None:
        self._is_due[np.argsort(self._times, kind="stable")[:count]] = True

    def due(self, most: int) -> Ints:
        """The first events that are due, by time, origin, offset and index."""
        due = np.flatnonzero(self._is_due)
        if not self.events or not len(due):
            return due
        origins, offsets, items = self.events.ids.at(due)
        return due[np.lexsort((items, offsets, origins, self.events.timestamps[due], self._times[due]))][:most]

    def remove(self, which: Ints) -> None:
        if self.events and len(which):
            kept = np.delete(np.arange(len(self)), which)
            self.events = self.events.select(kept)
            self._times, self._places, self._is_due = self._times[kept], self._places[kept], self._is_due[kept]
            self._envelopes = {offset: self._envelopes[offset] for offset, _ in self._by_envelope()}

    def with_messages(self, rejected: list[Rejection]) -> Iterator[tuple[list[Rejection], Messages, Ints]]:
        """Rejections of the pool's events, with the messages that their positions then refer to, and their origins."""
        for offset, some in groupby(sorted(rejected), lambda each: each.position >> MESSAGE_BITS):
            messages, origins, _ = unpack([self._envelopes[offset]])
            yield [each._replace(position=each.position % (1 << MESSAGE_BITS)) for each in some], messages, origins

    def held(self) -> list[tuple[int, bytes | None]]:
        """Each envelope's offset, and a bit for each of its events that is still here."""
        return [(offset, np.packbits(np.bincount(places) > 0).tobytes()) for offset, places in self._by_envelope()]

    def _by_envelope(self) -> Iterable[tuple[int, Ints]]:
        if not self.events:
            return ()
        offsets = self.events.positions >> MESSAGE_BITS
        starts = np.flatnonzero(np.diff(offsets, prepend=-1))
        return zip(offsets[starts].tolist(), np.split(self._places, starts[1:]), strict=True)


def _without_leads(events: Events, fast: Ints, limits: Ints) -> tuple[Ints, Ints]:
    """The rows that fast senders stamped, and about when they really sent them.

    Bunched at their limit, they would come with no others between them. A clock takes that for a leap in time.
    """
    last_of = dict(zip(pick(events.keys, fast.tolist()), fast.tolist(), strict=True))
    lasts = np.fromiter(map(last_of.get, events.keys, repeat(-1)), np.int64, len(events))
    rows = np.flatnonzero(lasts >= 0)
    rows = rows[np.lexsort((events.timestamps[rows], lasts[rows]))]
    times, lasts = events.timestamps[rows], lasts[rows]
    leads = events.timestamps[lasts] - limits[lasts]
    # What a sender stamped before its clock leapt is right as it is.
    runs = np.cumsum((np.diff(lasts, prepend=-1) != 0) | (np.diff(times, prepend=times[0]) > leads // 2))
    is_fast = np.isin(runs, runs[rows == lasts])
    return rows[is_fast], (times - leads)[is_fast]
