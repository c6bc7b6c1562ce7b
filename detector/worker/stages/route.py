"""The stage that sends messages to the partitions of their `key`, in step with the other input partitions."""

from collections import deque
from math import inf
from statistics import median_high, median_low
from typing import Final, NamedTuple

import numpy as np

from connectors.messages import Messages
from detector.cluster.envelope import BEGINNING, ENDING, Point
from detector.cluster.notes import Lapse, Mark, Marks, route_of
from detector.cluster.outbox import Outbox
from detector.decoding.events import Events, Key, Rejection
from detector.settings import PipelineSettings
from detector.statelog.writer import LogWriter
from detector.streams.clock import hash_keys, milliseconds, rules_of
from detector.streams.entries import ClockInput, Ints
from detector.streams.lookahead import News
from detector.streams.streams import Streams
from detector.worker.progress import Progress
from detector.worker.stages.router import Router
from detector.worker.stages.slow import lags_of

FIRST_FEW: Final = 15
NEAR: Final = 60_000
# Events that all input partitions together may send ahead of the slowest. They wait in the second stage's memory.
MOST_AHEAD: Final = 120_000
LEAST_AHEAD: Final = 2000
# An event counts once for each so many of its bytes.
EVENT_BYTES: Final = 400


def harmless_lead(pipeline: PipelineSettings) -> float:
    """How far a sender may be ahead of the others, and close none of their windows and raise none of their silences."""
    if (rules := rules_of(pipeline)) is None:
        return inf
    return max(min(rules[0], milliseconds(pipeline.window.grace) if pipeline.window else inf), NEAR)


class Sent(NamedTuple):
    """A batch that the merge may still be holding."""

    newest: Point
    events: int
    after_look: int


class Route:
    """Copies one input partition's events for one pipeline. `marks` is shared by the partition's routes."""

    def __init__(
        self, router: Router, streams: Streams, origin: int, writer: LogWriter, marks: Marks, progress: Progress
    ) -> None:
        self._router, self._origin, self._writer, self._marks, self._progress = router, origin, writer, marks, progress
        self.pipeline, self._streams = router.settings.name, streams
        self._sent: deque[Sent] = deque()

    @property
    def credit(self) -> int:
        """How many events it may send ahead of the slowest input partition."""
        snapshot = self._progress.latest
        return max(MOST_AHEAD // max(len(snapshot.committed), 1), LEAST_AHEAD) if snapshot else LEAST_AHEAD

    @property
    def is_slowest(self) -> bool:
        snapshot = self._progress.latest
        return snapshot is not None and snapshot.horizon(self._router.settings)[1] == self._origin

    @property
    def is_ahead(self) -> bool:
        snapshot, settings, sent = self._progress.latest, self._router.settings, self._sent
        if snapshot and sent:
            # While every partition keeps up with its producers, the merge holds nothing for long, whatever the times.
            horizon, is_live = snapshot.horizon(settings), snapshot.is_live(settings)
            while sent and (sent[0].newest <= horizon or (is_live and sent[0].after_look < snapshot.number)):
                sent.popleft()
        return sum(each.events for each in sent) >= self.credit

    def ready(self, events: Events, ending: News | None) -> int:
        return len(events)

    def process(self, events: Events, messages: Messages | None, outbox: Outbox) -> list[Rejection]:
        assert messages is not None
        first, router = int(messages.offsets.searchsorted(self._writer.copied)), self._router
        events = events.without(events.positions < first)
        if len(events):
            self._date_lapse(events)
            # All are journalled, since a rollback may stop at any of them.
            hashes = hash_keys(events.keys)
            lags = self._lags(events, hashes)
            self._streams.change(
                ClockInput(self.pipeline, events.log_offsets, events.timestamps, hashes, is_routed=True)
            )
            latest, snapshot = self._streams.tail.latest_times(), self._progress.latest
            mark = self._mark(latest)
            # If half of the keys disagree with the other half, neither is known to be fast.
            notes = {"horizon": self._horizon(), **self._bound(median_high(latest))}
            nbytes = router.send(events, messages, None, outbox, lags, newest=self._writer.newest, **notes)
            weight = max(len(events), nbytes // EVENT_BYTES)
            self._sent.append(Sent((mark.newest, self._origin), weight, snapshot.number if snapshot else 0))
        outbox.counts.events[self.pipeline, "skipped"] += events.skipped
        return [each for each in events.rejected if each.position >= first]

    def _date_lapse(self, events: Events) -> None:
        """The events that passed the pipeline by were no later than the first that did not."""
        routes, route = self._marks.routes, route_of(self.pipeline)
        if (lapse := routes.get(route)) and lapse.is_kafka_time:
            routes[route] = Lapse(min(lapse.until, median_high(events.timestamps[:FIRST_FEW].tolist())))

    def _horizon(self) -> Point:
        """For a merge that lags too far behind to use the group's progress."""
        snapshot, settings = self._progress.latest, self._router.settings
        if snapshot is None:
            return BEGINNING
        # Idle partitions may have woken since, and go on from where they were.
        return (snapshot.newest(settings), -1) if (horizon := snapshot.horizon(settings)) == ENDING else horizon

    def _bound(self, time: int) -> dict[str, int]:
        """The tail's events keep their own times, unless some that came before this time are far ahead of it."""
        offsets, times, _ = self._streams.tail
        at = int(np.flatnonzero(times == time)[-1])
        has_fast = (times[:at] > time + harmless_lead(self._router.settings)).any()
        return {"mark": time, "mark_from": int(offsets[at if has_fast else 0])}

    def _lags(self, events: Events, hashes: Ints) -> dict[Key, int]:
        """Merged as stamped, a slow sender's events would come early and in bunches, with silences between them."""
        settings, tail = self._router.settings, self._streams.tail
        if not (silent_for := milliseconds(settings.alert.silent_for)):
            return {}
        harmless = max(silent_for // 2, milliseconds(settings.window.grace) if settings.window else 0)
        return lags_of(tail, events, hashes, harmless)

    def _mark(self, latest: list[int]) -> Mark:
        """The median time of the keys in the tail, so that no one sender decides it."""
        times, reached = self._streams.tail.timestamps, median_low(latest)
        # The later half of the keys may lie as far beyond the median as the tail reaches before it.
        reach = max(reached - int(times.min()), NEAR) if (np.diff(times) >= 0).all() else NEAR
        mark = Mark(reached, max(time for time in latest if time <= reached + reach))
        self._marks.times[self._router.timeline] = mark
        return mark
