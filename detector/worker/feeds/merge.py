"""A repartition topic's feed: it opens the envelopes, and merges the input partitions' events into time order."""

import logging
import sys
from typing import Final

import numpy as np
from msgspec.structs import replace

from connectors.interface import Partition
from connectors.messages import NO_TIMESTAMP, Messages
from detector.cluster.envelope import ENDING
from detector.cluster.outbox import Outbox
from detector.decoding.events import Events
from detector.statelog.commit import MergeState
from detector.statelog.writer import LogWriter
from detector.streams.lookahead import News, is_misled
from detector.streams.timekeeper import nobody
from detector.streams.votes import END
from detector.worker.feeds.feed import MOST_HELD_BYTES, Feed
from detector.worker.feeds.intake import Intake
from detector.worker.feeds.pool import Pool
from detector.worker.feeds.quiet import Quiet
from detector.worker.feeds.rollout import Rollout
from detector.worker.progress import NEVER, NOW_AND_THEN, OFTEN, Snapshot
from detector.worker.stages.route import NEAR, harmless_lead
from detector.worker.stages.router import Router
from detector.worker.stages.score import Score
from detector.worker.stages.stage import Outlet

logger = logging.getLogger(__name__)

MOST_DUE: Final = 25_000
OPENED_AT_A_TIME: Final = 4 << 20
# The first stage keeps far below this, unless two pipelines' timestamps pull its partitions different ways.
MOST_POOLED: Final = 1_000_000


class MergeFeed(Feed):
    """An event is due once no input partition can still send an earlier one."""

    def __init__(self, partition: Partition, writer: LogWriter, outlet: Outlet, stage: Score, router: Router) -> None:
        super().__init__(partition, writer, outlet, [stage])
        self._stage, self._router = stage, router
        self._quiet, self._pool = Quiet(stage, self._outlet.clock), Pool()
        self._rollout, offset = Rollout(stage.streams, partition), writer.offset
        writer.merge = writer.merge or MergeState(offset, offset, [])
        self._intake = Intake(partition.partition % router.partitions, router, outlet, self._pool, writer.merge, offset)
        self._is_final = self._took_events = False
        self._agreed = NO_TIMESTAMP
        """A time that the input partitions have passed."""

    @property
    def held_events(self) -> int:
        return len(self._pool)

    @property
    def is_full(self) -> bool:
        return self._held_bytes() >= MOST_HELD_BYTES

    @property
    def is_busy(self) -> bool:
        can_take = (
            bool(self._held or (self._pool.due_count and not (self._needs_more or self._is_stalled)))
            and not self._registry_wait
        )
        return (can_take or self._stage.is_behind) and not (self._quiet.is_watched and self._progress.latest is None)

    @property
    def look_every(self) -> float:
        if len(self._pool) or (self._progress.final_ends is not None and not self.has_ended):
            return OFTEN
        return NOW_AND_THEN if self._quiet.is_watched else NEVER

    @property
    def _opened_to(self) -> int:
        return int(self._held.offsets[0]) if self._held else self.read_to

    def _advance(self, outbox: Outbox) -> None:
        if not (self.read_to > self._writer.offset or self.look_every != NEVER):
            return
        try:
            self._merge(outbox)
        finally:
            # Also if an envelope has to wait for the Schema Registry, since those before it may have caused writes.
            self._note_progress()

    def _merge(self, outbox: Outbox) -> None:
        due = self._pool.due_count
        while self._held and self._pool.due_count < max(MOST_DUE, min(self._outlet.budget.merged, 2 * MOST_DUE)):
            self._open(self._held, outbox)
        if passed := self._newly_passed(self._opened_to):
            self._follow(passed)
        if len(self._pool) > MOST_POOLED:
            logger.warning(
                "%s holds too many events to put them in time order, and lets the oldest go.", self._partition
            )
            self._pool.release_oldest(MOST_POOLED // 2)
        self._needs_more &= self._pool.due_count == due
        if self._quiet.is_watched and not self._rollout.follow(self._progress.latest, self._writer.newest):
            return
        if self._outlet.budget.merged > 0:
            self._take(outbox)
        self._stage.write(self._stage.catch_up(), outbox)

    def _open(self, records: Messages, outbox: Outbox) -> None:
        """Open the next few envelopes, and follow what they say of the first stage's progress."""
        sizes = np.cumsum([len(value or b"") for value in records.values[:MOST_DUE]])
        count = max(int(sizes.searchsorted(OPENED_AT_A_TIME)), 1)
        opened = self._intake.open(records.part(0, count), self._writer.head.commit.era.id, outbox)
        self._held = records.part(count) if count < len(records) else None
        if not (envelopes := [each.envelope for each in opened]):
            return
        self._pool.bound({each.origin: each for each in envelopes}.values(), harmless_lead(self._router.settings))
        self._pool.release_through(max(each.horizon for each in envelopes))
        self._writer.newest = max(self._writer.newest, *(each.newest for each in envelopes))
        self.has_ended = self._is_final = False

    def _follow(self, snapshot: Snapshot) -> None:
        """All that the input partitions had sent when the snapshot was taken is here."""
        pool, stage, settings, final_ends = self._pool, self._stage, self._router.settings, self._progress.final_ends
        horizon, clock = snapshot.horizon(settings), stage.streams.clock
        if horizon != ENDING:
            pool.release_through(horizon)
        if snapshot.covered:
            pool.release_envelopes(snapshot.covered.offsets.get(self._partition, 0), snapshot.newest(settings, NEAR))
        self._is_final = self._has_all(snapshot)
        if self._is_final:
            pool.release_through(ENDING)
        # Time passes in the other partitions, also when this one has no events to show it.
        self._agreed = NO_TIMESTAMP
        if clock and (self._is_final or self._needs_more or not self._took_events):
            self._agreed = (
                snapshot.newest(settings, clock.rules[0])
                if self._is_final
                else min(horizon[0], snapshot.newest(settings))
            )
        if final_ends is None and not self._is_final and snapshot.covered and (self._needs_more or not pool.due_count):
            self._quiet.proved(snapshot.covered.at)
        self._took_events = self._needs_more = False

    def _has_all(self, snapshot: Snapshot) -> bool:
        """No more is to come."""
        return self._progress.final_ends is not None and snapshot.has_reached(self._progress.final_ends)

    def _take(self, outbox: Outbox) -> None:
        pool, stage, budget, writer = self._pool, self._stage, self._outlet.budget, self._writer
        assert writer.merge
        due = pool.due(pool.due_count if stage.is_waiting or stage.nursery.is_waiting else budget.merged)
        events = pool.events.select(due) if pool.events else nobody(stage.streams, 0, 0).select(due)
        events.merged, is_all = writer.merge.released + np.arange(len(due)), len(due) == pool.due_count
        is_over = self._is_final and is_all and not self.has_ended
        if stage.is_waiting and len(due):
            stage.tick(min(self._agreed, int(events.timestamps[0])))
        count = 0
        if is_over or (len(due) and not (self._needs_more or self._is_stalled)):
            ending = (END, self._agreed) if is_over else self._quiet.ending(self._is_stuck)
            stage.latest = self._latest_time(events, ending)
            count = stage.ready(events, ending)
            rejected = stage.process(events if count == len(due) else events.select(slice(count)), None, outbox)
            for some in pool.with_messages(rejected):
                self._outlet.reject(stage.pipeline, *some, outbox)
            pool.remove(due[:count])
            self._quiet.took(count)
            self._note_waiting(count, len(due) < MOST_DUE, has_more=not is_all)
            self._took_events |= count > 0
            self.has_ended = is_over and count == len(due)
            budget.merged -= count
        if not pool.due_count:
            stage.tick(self._agreed)
        writer.merge = replace(writer.merge, released=writer.merge.released + count)

    def _latest_time(self, events: Events, ending: News | None) -> int:
        """An input partition that a fast sender dominates is merged as stamped, so its events end a backlog."""
        snapshot, clock = self._progress.latest, self._stage.streams.clock
        wall = round(self._outlet.clock.time() * 1000)
        is_suspect = snapshot and snapshot.has_fast_minority(self._router.settings, wall)
        return wall if is_suspect and clock and is_misled(clock, events, ending, wall) else sys.maxsize

    def _note_progress(self) -> None:
        writer = self._writer
        assert writer.merge
        writer.merge = self._intake.state(writer.merge.released, self._opened_to)
        writer.offset = min([self._opened_to, *(first for first, _ in writer.merge.held)])


class LeftoverFeed(MergeFeed):
    """For a repartition topic that nothing feeds any more. Its router has one partition, so no event is sent on."""

    @property
    def is_drained(self) -> bool:
        return self.has_ended and not self.is_busy

    @property
    def look_every(self) -> float:
        return OFTEN

    def _has_all(self, snapshot: Snapshot) -> bool:
        return True
