"""An input partition's feed: decode, then each pipeline's stage, then dead letters."""

from collections.abc import Sequence
from math import ceil
from typing import Final

from connectors.interface import Offset, Partition
from connectors.messages import NO_TIMESTAMP, Messages
from detector.cluster.outbox import Outbox
from detector.decoding.decoder import Decoder
from detector.decoding.events import Events, Key
from detector.decoding.identity import EventIds
from detector.seeds.notes import in_lots
from detector.statelog.writer import LogWriter
from detector.streams.entries import no_ints
from detector.streams.streams import Streams
from detector.streams.votes import END
from detector.worker.feeds.feed import MOST_HELD_BYTES, Feed
from detector.worker.feeds.quiet import Quiet
from detector.worker.progress import NEVER, NOW_AND_THEN, OFTEN
from detector.worker.seeding.mover import Mover
from detector.worker.seeding.renaming import rename
from detector.worker.stages.route import Route
from detector.worker.stages.score import Score
from detector.worker.stages.stage import Outlet, Stage
from detector.worker.telemetry.unusable_input import UnusableInput

MOST_HELD: Final = 25_000
MOST_EVENTS: Final = 100_000
SMALL_EVENT_BYTES: Final = 64


class InputFeed(Feed):
    """All pipelines take the same messages: those before the first event that one of them cannot take yet."""

    def __init__(
        self,
        partition: Partition,
        writer: LogWriter,
        outlet: Outlet,
        decoder: Decoder,
        stages: Sequence[Stage],
        unusable: UnusableInput,
    ) -> None:
        super().__init__(partition, writer, outlet, [stage for stage in stages if isinstance(stage, Score)])
        self._decoder, self._stages, self._unusable = decoder, stages, unusable
        self._routes = [stage for stage in stages if isinstance(stage, Route)]
        self._quiets = {stage: Quiet(stage, outlet.clock) for stage in self._scores}
        self._mover = Mover(partition, writer, outlet.watch, outlet.clock, self._events_of) if self._scores else None
        if self._mover:
            for stage in self._scores:
                stage.nursery.is_ours = self._mover.is_ours
        self._renames: list[tuple[Streams, dict[Key, Key]]] | None = None
        self._density = 0.0
        """Events per message, in the last batch."""

    @property
    def is_full(self) -> bool:
        return self.held_events >= MOST_HELD or self._held_bytes() >= MOST_HELD_BYTES

    @property
    def is_busy(self) -> bool:
        can_take = bool(self._held) and not (
            self._needs_more or self._is_ahead or self._registry_wait or self._is_stalled
        )
        return can_take or any(stage.is_behind for stage in self._quiets)

    @property
    def look_every(self) -> float:
        if self._routes and (self._held or self._progress.latest is None or self._has_sent):
            return OFTEN
        return NOW_AND_THEN if any(quiet.is_watched for quiet in self._quiets.values()) else NEVER

    @property
    def _is_ahead(self) -> bool:
        """The slowest partition never waits, since the others wait for it."""
        return any(route.is_ahead for route in self._routes) and not any(route.is_slowest for route in self._routes)

    @property
    def _has_sent(self) -> bool:
        latest = self._progress.latest
        return latest is None or (latest.committed.get(self._partition) or Offset(-1)).offset < self._writer.offset

    def receive(self, messages: Messages | None, position: int) -> None:
        super().receive(messages, position)
        self._needs_more &= not messages
        self.has_ended &= not messages

    def _advance(self, outbox: Outbox) -> None:
        if self._renames != [] and self._rename(outbox):
            return
        final_ends, budget = self._progress.final_ends, self._outlet.budget
        is_over = final_ends is not None and self.read_to >= final_ends.get(self._partition, 0) and not self.has_ended
        held = self._held or Messages(*self._partition, no_ints(), no_ints(), [], [])
        allowed = self._mover.advance(held, self.read_to, outbox) if self._mover else len(held)
        if final_ends is None and (passed := self._newly_passed(self.read_to)) and (self._needs_more or not self._held):
            for quiet in self._quiets.values():
                quiet.proved(min(passed.ends.at, self._mover.clear_until if self._mover else NEVER))
        is_due = is_over or any(quiet.ending(self._is_stuck) for quiet in self._quiets.values())
        if (
            (is_due or (self._held and not self._needs_more))
            and budget.messages > 0
            and not self._is_stalled
            and not (self._held and self._is_ahead)
        ):
            self._take(held, allowed, is_over, outbox)
        self._writer.offset = int(self._held.offsets[0]) if self._held else self.read_to
        for stage in self._quiets:
            stage.write(stage.catch_up(), outbox)

    def _rename(self, outbox: Outbox) -> bool:
        """Some of the streams whose stored keys are not what the decoder makes of them. Whether there were any."""
        if self._renames is None:
            by_kafka_key = [stage.streams for stage in self._scores if not stage.streams.scorer.settings.key]
            self._renames = [
                (streams, dict(lot))
                for streams in by_kafka_key
                for lot in in_lots(
                    self._decoder.renamed(self._partition.topic, streams.table.keys).items(), lambda _: 1000
                )
            ]
        if not self._renames:
            return False
        resolved = rename(*self._renames.pop(), self._writer.position - 1)
        outbox.add_incidents(self._outlet.output.incident_topic, resolved)
        return True

    def _events_of(self, messages: Messages) -> dict[str, Events]:
        return {
            stage.pipeline: each
            for stage, each in zip(self._stages, self._decoder.decode(messages).events, strict=True)
        }

    def _take(self, held: Messages, allowed: int, is_over: bool, outbox: Outbox) -> None:
        budget = self._outlet.budget
        # An event that waits may need all that follow it, and seeds are best fetched together.
        is_waiting = any(stage.is_waiting or stage.nursery.is_waiting for stage in self._scores)
        most = len(held) if is_waiting else budget.messages
        density = self._density or max(len(held.values[0] or b"") // SMALL_EVENT_BYTES if held.values else 1, 1)
        most = min(most, ceil(min([MOST_EVENTS, *(2 * route.credit for route in self._routes)]) / density))
        messages = held.part(0, min(most, len(held)))
        decoded, count, is_all = self._decoder.decode(messages), len(messages), len(messages) == len(held)
        self._density = max(decoded.count / count, 1) if count else self._density
        count = min(count, allowed)
        for stage, events in zip(self._stages, decoded.events, strict=True):
            ending = self._quiets[stage].ending(self._is_stuck) if isinstance(stage, Score) else None
            if (ready := stage.ready(events, (END, NO_TIMESTAMP) if is_over and is_all else ending)) < len(events):
                count = min(count, int(events.positions[ready]))
        if count < len(messages):
            decoded = self._decoder.decode(messages := messages.part(0, count))

        self._writer.newest = max(self._writer.newest, int(messages.timestamps.max(initial=NO_TIMESTAMP)))
        for stage, events in zip(self._stages, decoded.events, strict=True):
            if count:
                self._unusable.observe(stage.pipeline, events, messages)
            if rejected := stage.process(events, messages, outbox):
                self._outlet.reject(stage.pipeline, rejected, messages, EventIds.of(messages).origins, outbox)
            if isinstance(stage, Score):
                self._quiets[stage].took(len(events))
        if self._mover:
            outbox.add_incidents(self._outlet.output.incident_topic, self._mover.took(messages))
        outbox.counts.events["", "unmatched"] += decoded.unmatched
        outbox.counts.timestamps.append(messages.timestamps)
        self._held = held.part(count) if count < len(held) else None
        has_room, has_more = is_all and not self.is_full, not (is_all or is_waiting)
        self._note_waiting(count, has_room, has_more, is_held_back=allowed == 0 < len(held))
        self.has_ended = is_over and not self._held
        budget.messages -= count
