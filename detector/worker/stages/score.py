"""The stage that owns a pipeline's streams: it scores events, learns them and writes their records."""

from typing import Final

import msgspec
import numpy as np

from connectors.messages import Messages
from detector.cluster.outbox import Outbox
from detector.decoding.columns import pick
from detector.decoding.events import Events, Rejection
from detector.decoding.identity import EventIds
from detector.decoding.keys import key_text
from detector.engine.execution import stateless_kernel
from detector.errors import DetectorError
from detector.records.bands import band_members, most_band_bytes
from detector.records.encoder import encode_records
from detector.records.text import common_parts
from detector.records.write import Write
from detector.scoring import Scorer
from detector.scoring.batch import ScoredBatch
from detector.scoring.results import REJECTED, RESULT, SCORED, SKIPPED, WARMING
from detector.settings.limits import MAX_INCLUDED_BYTES, MAX_KEY_BYTES
from detector.statelog.packing import compile_packing
from detector.streams.clock import Clock
from detector.streams.lookahead import News
from detector.streams.planner import StepFailed
from detector.streams.runner import StreamRunner
from detector.streams.silence import SilenceScan
from detector.streams.streams import Streams
from detector.worker.seeding.nursery import Nursery
from detector.worker.stages.poison import MOST_IN_A_ROW, PoisonEvents
from detector.worker.stages.stage import Outlet

# A record's own fields and reasons, beside its key and what `include` copies.
RECORD_BYTES: Final = 8192
# Its key is in it twice, once as JSON text, where a byte can take six.
KEY_COPIES: Final = 7


class Score(StreamRunner):
    """A `StreamRunner` whose batches go into a transaction."""

    def __init__(self, streams: Streams, outlet: Outlet, poison: PoisonEvents, nursery: Nursery, position: int) -> None:
        super().__init__(streams, outlet.budget, position)
        self._outlet, self._poison, self.nursery = outlet, poison, nursery
        self._band_bytes = most_band_bytes(streams.scorer.feature_names) * streams.scorer.bands

    def ready(self, events: Events, ending: News | None) -> int:
        return min(super().ready(events, ending), self.nursery.ready(events))

    def process(self, events: Events, messages: Messages | None, outbox: Outbox) -> list[Rejection]:
        self.read_clock(events)
        self.nursery.sow(events, outbox)
        rejected = []
        for piece, error in self._poison.split(self.pipeline, self._without_oversized(events)):
            if error is not None:
                rejected.append(self._set_aside(piece, error))
                continue
            try:
                batch = self.learn(piece)
            except StepFailed as failure:
                self._poison.note_failure(self.pipeline, failure.event.ids.one(0), failure.error)
                raise
            self.write(batch, outbox)
            rejected += batch.rejected
        return rejected

    def write(self, batch: ScoredBatch | None, outbox: Outbox) -> None:
        if batch is None:
            return
        output, counts = self._outlet.output, outbox.counts
        chosen, records = encode_records(batch, output)
        if records:
            keys = batch.events.keys
            keys = keys if len(records) == len(keys) else pick(keys, chosen.tolist())
            outbox.writes.append(Write(output.topic, keys, records))
        outbox.add_incidents(output.incident_topic, batch.changes)
        for window, reason, error in batch.refused:
            self._outlet.reject_window(self.pipeline, window, reason, error, outbox)
        outcomes = np.bincount(batch.results.outcomes, minlength=REJECTED).tolist()
        totals = outcomes[SCORED], outcomes[WARMING], outcomes[SKIPPED] + batch.skipped, batch.absorbed, batch.late
        for name, total in zip(("scored", "warming", "skipped", "windowed", "late"), totals, strict=True):
            counts.events[self.pipeline, name] += total
        counts.anomalies[self.pipeline] += int(np.count_nonzero(batch.results.table["anomaly"]))
        counts.out_of_order[self.pipeline] += int(np.count_nonzero(batch.results.table["out_of_order"]))

    def _set_aside(self, event: Events, error: str) -> Rejection:
        # The count is committed with the state, so a restart does not let two more through.
        if self.streams.failures >= MOST_IN_A_ROW:
            raise DetectorError(
                f'a step of pipeline "{self.pipeline}" has failed on {MOST_IN_A_ROW + 1} events in a row, so it is '
                f"taken to be broken, and nothing more is committed. Fix the step. Its last error: {error}"
            )
        self.streams.failures += 1
        return event.rejection(0, "step_failed", error)

    def _without_oversized(self, events: Events) -> Events:
        """What an event itself makes too large is caught before it is learned. The committer catches the rest."""
        limit = self._outlet.limits[self._outlet.output.topic]
        room = limit - RECORD_BYTES - self._band_bytes
        if room >= MAX_INCLUDED_BYTES + KEY_COPIES * MAX_KEY_BYTES:
            return events
        size_of = {key: len(key or b"") + len(msgspec.json.encode(key_text(key))) for key in set(events.keys)}
        sizes = np.array(list(map(size_of.get, events.keys)), np.int64)
        sizes += np.array(list(map(len, events.fields)), np.int64) if events.fields else 0
        error = (
            f"with its key and what `include` copies, the record could pass the output topic's limit of {limit:,} bytes"
        )
        return events.without(sizes > max(room, limit // 2), ("too_large", error))


def compile_kernels(scorer: Scorer) -> None:
    """Call each kernel once, so that a worker compiles before it joins its group."""
    zero, streams = np.zeros(1, np.int64), Streams(scorer)
    events = Events(zero, EventIds(zero, zero, zero), [None], zero, np.zeros((1, len(scorer.feature_names))))
    scorer.process(zero[:0], events.select(slice(0)))
    scorer.count_scoring(zero[:0])
    compile_packing()
    common_parts(scorer.name, events, np.zeros(1, RESULT))
    if scorer.bands:
        band_members(scorer.settings, events, np.zeros(1, RESULT), np.zeros((1, len(scorer.feature_names), 4)))
    if streams.clock:
        streams.clock.tell(zero, zero)
        Clock(streams.clock.rules, streams.clock.saved())
    if windowing := streams.row.windowing:
        windowing.add(zero[:0], zero[:0], zero[:0], events.values, zero[:0], 0)
        windowing.census(zero[:0])
    if streams.silent_for:
        stateless_kernel(SilenceScan, "run")(zero, zero[:0], zero, zero, 0, 0, 0)
