"""Runs one pipeline's streams forward, by events and by time. The worker and the commands that read files share it."""

import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from connectors.messages import NO_TIMESTAMP
from detector.decoding.events import Events
from detector.scoring.batch import ScoredBatch
from detector.scoring.results import REJECTED
from detector.streams.lookahead import Lookahead, News, news_entry
from detector.streams.planner import MOST_WINDOWS, Budget, Planner
from detector.streams.streams import Streams
from detector.streams.timekeeper import Timekeeper, nobody
from detector.streams.votes import END, TICK


class StreamRunner:
    """For each run of events: `ready`, then `read_clock` and `learn` for that many or fewer, then `catch_up`."""

    def __init__(self, streams: Streams, budget: Budget | None = None, position: int = 0) -> None:
        self.streams, self.pipeline, self._budget = streams, streams.name, budget or Budget()
        self.last_offset = position - 1
        """Of the last event taken. What time alone causes is logged there."""
        self.is_waiting = False
        """An event waits for later ones to decide about its time."""
        self.latest = sys.maxsize
        """No event takes the clock past this time."""
        self._lookahead: Lookahead | None = None
        self._next_time = NO_TIMESTAMP
        self._untold: News | None = None
        self.held: Events | None = None
        """The events that `score` has not taken yet."""

    @property
    def is_behind(self) -> bool:
        """Windows or silences are due, and `catch_up` has yet to get to them."""
        clock = self.streams.clock
        return clock is not None and Timekeeper(self.streams).is_behind(max(clock.now, self._next_time))

    def ready(self, events: Events, ending: News | None) -> int:
        """How many of the events can be taken now. `ending` says that no others will come to decide about them."""
        self._lookahead, self._next_time, self.is_waiting = None, NO_TIMESTAMP, False
        if not self.streams.clock or not (len(events) or ending):
            return len(events)
        if self._untold:
            self.streams.change(news_entry(self.streams, self._untold, self.last_offset))
            self._untold = None
        self._lookahead = lookahead = Lookahead(self.streams, events, ending, self._budget.windows, self.latest)
        self.is_waiting = lookahead.decided < len(events)
        self._next_time = NO_TIMESTAMP if lookahead.count else lookahead.next_time
        return lookahead.count

    def read_clock(self, events: Events) -> None:
        if len(events):
            self.last_offset = int(events.log_offsets[-1])
        if self._lookahead:
            self._lookahead.take(events, self.last_offset)
            self._lookahead = None

    def learn(self, events: Events) -> ScoredBatch:
        batch = Planner(self.streams, self._budget, events).run()
        if (batch.results.outcomes < REJECTED).any():
            self.streams.failures = 0
        self._budget.windows -= len(batch.events) if self.streams.row.windowing else 0
        return batch

    def mention(self, news: News) -> None:
        """Tell the clock before the next event."""
        self._untold = news

    def tick(self, time: int) -> None:
        """Let the clock run on. Unless that causes something, nothing is journalled until the next event."""
        streams = self.streams
        if streams.clock and time > streams.clock.now != NO_TIMESTAMP:
            self._untold = TICK, time
            if Timekeeper(streams).is_behind(time):
                streams.change(news_entry(streams, self._untold, self.last_offset))
                self._untold = None

    def catch_up(self) -> ScoredBatch | None:
        """Close the windows and raise the silences that are due, as far as the budget goes."""
        if not self.is_behind or self._budget.windows <= 0:
            return None
        streams, windowing, time = self.streams, self.streams.row.windowing, Timekeeper(self.streams)
        assert streams.clock
        now = max(streams.clock.now, self._next_time)
        if windowing:
            awake, oldest = windowing.census(streams.table.addresses + streams.row.windows_at)
            now = min(now, windowing.closing_time(oldest + max(self._budget.windows // max(awake, 1) - 1, 0)))
        time.advance(now, 0, self.last_offset)
        time.close_windows(now, 0, self.last_offset)
        batch = time.finish()
        self._budget.windows -= len(batch.events)
        return batch

    def score(self, events: Events | None) -> Iterator[ScoredBatch]:
        """All of that, for input that is simply read to its end, which None marks. No journal is kept.

        Events that must wait are kept until a later call, with their `positions` and `ids`.
        """
        ending = None if events is not None else (END, NO_TIMESTAMP)
        parts = [part for part in (self.held, events) if part is not None]
        rest = (
            Events.join([replace(part, merged=None) for part in parts])
            if parts
            else nobody(self.streams, 0, 0).select(slice(0))
        )
        # The events' own offsets need not be in order.
        rest = replace(rest, merged=self.last_offset + 1 + np.arange(len(rest)))
        while True:
            self._budget.windows = MOST_WINDOWS
            count = self.ready(rest, ending)
            first = rest if count == len(rest) else rest.without(np.arange(len(rest)) >= count)
            rest = rest.select(slice(count, None))
            self.read_clock(first)
            yield self.learn(first)
            while batch := self.catch_up():
                yield batch
                self._budget.windows = MOST_WINDOWS
            self.streams.journal.entries.clear()
            if not len(rest) or (self.is_waiting and not count and self._next_time == NO_TIMESTAMP):
                self.held = rest if len(rest) else None
                return
