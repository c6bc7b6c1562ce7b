"""What the two kinds of feed share."""

import logging
from collections.abc import Sequence
from typing import Final

from connectors.interface import Partition
from connectors.messages import Messages
from detector.cluster.jobs import Wait
from detector.cluster.outbox import Outbox
from detector.decoding import OutOfTime, RetryLater
from detector.statelog.writer import LogWriter
from detector.worker.progress import Snapshot
from detector.worker.stages.score import Score
from detector.worker.stages.stage import Outlet

logger = logging.getLogger(__name__)

REGISTRY_RETRY_SECONDS: Final = 1.0
MOST_HELD_BYTES: Final = 16 << 20


class Feed:
    """One partition's messages, from the consumer to the stages. What it holds is not yet committed."""

    def __init__(self, partition: Partition, writer: LogWriter, outlet: Outlet, scores: Sequence[Score]) -> None:
        self._scores = scores
        self._partition, self._writer, self._outlet, self._progress = partition, writer, outlet, outlet.progress
        self.read_to = writer.offset
        """The next offset to fetch."""
        self.has_ended = False
        """With `--stop-at-end`: the clock has been told that the input is over."""
        self._held: Messages | None = None
        self._awaited: Snapshot | None = None
        self._passed: Snapshot | None = None
        self._needs_more = False
        """All that it could take waits for later events,"""
        self._is_stuck = False
        """or would, but there is no room for more."""
        self._stalled_at: int | None = None
        """Its next event waits for a seed or a key, and the watch's news were at this."""
        self._retry_at = 0.0
        self._registry_wait: Wait | None = None

    @property
    def held_events(self) -> int:
        return len(self._held or ())

    @property
    def waits_for_registry(self) -> bool:
        return self._registry_wait is not None

    @property
    def is_drained(self) -> bool:
        """Its topic is a leftover, and all of it has been taken."""
        return False

    @property
    def seed_bytes(self) -> int:
        """Of seeds that it has asked for."""
        return sum(stage.nursery.nbytes for stage in self._scores)

    @property
    def _is_stalled(self) -> bool:
        return self._stalled_at == self._outlet.watch.news

    @property
    def is_full(self) -> bool:
        """It needs no more messages for now."""
        raise NotImplementedError

    @property
    def is_busy(self) -> bool:
        """It can go on with what it holds."""
        raise NotImplementedError

    @property
    def look_every(self) -> float:
        """How often it wants a snapshot of the group's progress, in seconds."""
        raise NotImplementedError

    def receive(self, messages: Messages | None, position: int) -> None:
        if messages:
            self._held = self._held.followed_by(messages) if self._held else messages
        self.read_to = max(self.read_to, position)

    def advance(self, outbox: Outbox) -> None:
        """Take what can be taken, and move the writer on. After `StepFailed`, the state must be restored."""
        clock = self._outlet.clock
        if clock.monotonic() < self._retry_at:
            return
        for stage in self._scores:
            resolved = stage.nursery.tend(self._writer.position - 1, outbox)
            outbox.add_incidents(self._outlet.output.incident_topic, resolved)
        if self._stalled_at is not None:
            self._outlet.watch.ask()
        try:
            self._advance(outbox)
            self._registry_wait = None
        except OutOfTime:
            self._registry_wait = None
        except RetryLater as error:
            if self._registry_wait is None:
                logger.warning("%s", error)
                self._registry_wait = Wait(clock, None)
            self._registry_wait.goes_on(error)
            self._retry_at = clock.monotonic() + REGISTRY_RETRY_SECONDS

    def _advance(self, outbox: Outbox) -> None:
        raise NotImplementedError

    def _note_waiting(self, taken: int, has_room: bool, has_more: bool, is_held_back: bool = False) -> None:
        """`has_more`: it holds events that it left out, and will offer now that one waits for them."""
        is_stalled = not taken and (is_held_back or any(stage.nursery.is_stalled for stage in self._scores))
        self._stalled_at = self._outlet.watch.news if is_stalled else None
        is_waiting = not (taken or is_stalled or has_more) and any(
            stage.is_waiting and not stage.is_behind for stage in self._scores
        )
        self._needs_more, self._is_stuck = is_waiting and has_room, is_waiting and not has_room

    def _held_bytes(self) -> int:
        values = self._held.values if self._held else []
        sample = values[:: 1 + len(values) // 64]
        return sum(map(len, filter(None, sample))) * len(values) // max(len(sample), 1)

    def _newly_passed(self, offset: int) -> Snapshot | None:
        """A snapshot whose end of this partition has been reached since the last call."""
        passed = None
        for snapshot in (self._awaited, self._progress.latest):
            if snapshot and snapshot is not self._passed and self._partition in snapshot.ends.offsets:
                self._awaited = snapshot
                if offset < snapshot.ends.offsets[self._partition]:
                    break
                self._passed, self._awaited, passed = snapshot, None, snapshot
        return passed
