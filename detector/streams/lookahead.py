"""Reads the clock over a run of events before any is taken, to see how many can be taken now.

An event that is far ahead of the clock waits for later ones, which show whether time has leapt or its sender is wrong.
And an event waits while the windows that it closes do not fit in the transaction.
"""

import numpy as np

from connectors.messages import NO_TIMESTAMP
from detector.decoding.events import Events
from detector.engine.fields import IntMatrix
from detector.streams.clock import Clock, hash_keys
from detector.streams.entries import ClockInput, Ints
from detector.streams.streams import Streams
from detector.streams.votes import BELIEVED, FIRST_EVENTS, NOW, SKEWED, UNDECIDED, VERDICT
from detector.windows.kernel import MOST_EMPTY

News = tuple[int, int]
"""One of the things that the clock is told besides events, and its time."""


class Lookahead:
    """It changes nothing until `take`. `ending` is told after the last event, and decides all that are undecided.

    `latest` is as far as time is known to have come. The clock hears a later event as if it were stamped then.
    """

    def __init__(self, streams: Streams, events: Events, ending: News | None, most_windows: int, latest: int) -> None:
        assert streams.clock
        self._streams, self._clock, self._total = streams, streams.clock.copy(), len(events)
        times, hashes = np.minimum(events.timestamps, latest), hash_keys(events.keys)
        self._input, self._ending = ClockInput(streams.name, events.log_offsets, times, hashes), ending
        self._readings = _tell(self._clock, hashes, times, ending)
        if len(ahead := np.flatnonzero((times < events.timestamps) & (self._readings[:, VERDICT] == BELIEVED))):
            reached = events.timestamps[ahead] - streams.clock.rules[0]
            near, far = reached <= latest, reached > latest
            self._readings[ahead[near], NOW] = np.maximum(self._readings[ahead[near], NOW], reached[near])
            self._readings[ahead[far], VERDICT] = SKEWED
        undecided = np.flatnonzero(self._readings[:, VERDICT] == UNDECIDED)
        # Expiry alone does not care whether an event's time is right.
        is_waiting = len(undecided) and (streams.row.windowing or streams.silent_for)
        self.decided = int(undecided[0]) if is_waiting else len(events)
        if streams.clock.now == NO_TIMESTAMP and self.decided < min(len(events), FIRST_EVENTS):
            self.decided = 0
        self.count = self._fitting(events, most_windows)
        """How many events can be taken now."""
        self.next_time = int(self._readings[self.count, NOW]) if self.count < self.decided else NO_TIMESTAMP
        """The clock at the first event whose windows do not fit."""

    def take(self, events: Events, offset: int) -> None:
        """Tell the clock of the first so many events, and give them their readings. `ending` is logged at `offset`."""
        streams, heard, count = self._streams, self._input, len(events)
        events.readings = self._readings[:count]
        entry = ClockInput(streams.name, heard.offsets[:count], heard.timestamps[:count], heard.key_hashes[:count])
        if count < self._total:
            if count:
                streams.change(entry)
            return
        streams.clock = self._clock
        streams.journal.entries += [entry] * bool(count)
        streams.journal.entries += [news_entry(streams, self._ending, offset)] if self._ending else []

    def _fitting(self, events: Events, most_windows: int) -> int:
        streams, windowing = self._streams, self._streams.row.windowing
        if not windowing or not self.decided:
            return self.decided
        open_from = np.maximum.accumulate(windowing.open_from(self._readings[: self.decided, NOW]))
        if open_from[-1] <= streams.open_from:
            return self.decided
        awake, oldest = windowing.census(streams.table.addresses + streams.row.windows_at)
        open_from = open_from.clip(min(oldest, int(open_from[np.argmax(open_from != NO_TIMESTAMP)])))
        steps = np.minimum(np.diff(open_from, prepend=min(oldest, int(open_from[0]))), 2 * MOST_EMPTY)
        # Each earlier event may have woken a stream.
        most_awake = np.minimum(awake + np.arange(self.decided), len(streams) + self.decided)
        if int(steps @ most_awake) > most_windows:
            new = sum(streams.table.find(key) < 0 for key in set(events.keys))
            most_awake = most_awake.clip(None, len(streams) + new)
        count = int(np.cumsum(steps * most_awake).searchsorted(max(most_windows, 0), "right"))
        # A message is taken whole.
        while 0 < count < self.decided and events.positions[count] == events.positions[count - 1]:
            count += 1
        return count


def is_misled(clock: Clock, events: Events, ending: News | None, wall: int) -> bool:
    """Whether these events would take the clock into the future, where at most half of the streams are."""
    if clock.now > wall + clock.rules[0] or events.timestamps.max(initial=wall) <= wall:
        return False
    free, bound, hashes = clock.copy(), clock.copy(), hash_keys(events.keys)
    _tell(free, hashes, events.timestamps, ending)
    _tell(bound, hashes, np.minimum(events.timestamps, wall), ending)
    return free.median > max(bound.median, wall) and bound.share_at(wall) <= 0.5


def _tell(clock: Clock, hashes: Ints, times: Ints, ending: News | None) -> IntMatrix:
    if ending:
        return clock.tell(np.append(hashes, ending[0]), np.append(times, ending[1]))[:-1]
    return clock.tell(hashes, times)


def news_entry(streams: Streams, news: News, offset: int) -> ClockInput:
    kind, time = news
    return ClockInput(streams.name, np.array([offset]), np.array([time]), np.array([kind]))
