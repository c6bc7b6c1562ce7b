"""What became of a source's events, so that none goes missing in silence."""

import logging
import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from connectors.files.batch import Batch, Source
from connectors.files.columns import column_name
from detector.decoding.decoder import Decoded
from detector.decoding.events import Key
from detector.decoding.identity import EventId
from detector.decoding.keys import key_text
from detector.decoding.survey import describe_fields
from detector.errors import DetectorError, printable
from detector.offline.wording import counted, duration, listed
from detector.settings import Settings

logger = logging.getLogger(__name__)

MAX_CAUSES = 20
SAMPLE_SIZE = 100
COLUMNS_NAMED, STREAMS_NAMED = 50, 5
FIRST_QUOTED = re.compile(r'"[^"]*"')


class Rejected(NamedTuple):
    line: int
    event: EventId | None
    """None for a window."""
    pipeline: str | None
    reason: str
    error: str
    text: bytes
    """Its message or row, if that was asked for."""


@dataclass(slots=True)
class Cause:
    first: Rejected
    count: int = 0


class Tally:
    def __init__(self, source: Source, settings: Settings) -> None:
        self._source, self._registry = source, settings.input.schema_registry
        self._refused: Counter[tuple[str, str]] = Counter()
        self._first_refusals: dict[tuple[str, str], str] = {}
        self._split = settings.pipelines[0].split
        self._causes: dict[tuple[str | None, str, str], Cause] = {}
        self._sample: list[bytes | None] = []
        self.records = {pipeline.name: 0 for pipeline in settings.pipelines}
        self.events = self.unmatched = 0
        self.taken = self.given = 0
        """Events that pipelines have taken from the source, and have since been given."""
        self.skipped = self.skipped_windows = self.late = self.in_windows = 0
        self.was_sorted = False
        self.out_of_order = self.furthest_behind = self.in_repeated_hour = 0
        self.fast: dict[Key, int] = {}
        """The streams whose clocks are ahead, and by how much."""
        self.date_order: str | None = None
        self._absent = source.layout.absent if source.layout else []

    def add(self, batch: Batch, decoded: Decoded) -> None:
        self.events += decoded.count
        self.unmatched += decoded.unmatched - len(batch.malformed)
        self._absent = [path for path in self._absent if all(path != each[: len(path)] for each in batch.columns or ())]
        self.taken += sum(map(len, decoded.events))
        self.skipped += sum(events.skipped for events in decoded.events)
        self._sample += batch.messages.values[: SAMPLE_SIZE - len(self._sample)]

    def reject(self, rejected: list[Rejected]) -> None:
        for rejection in rejected:
            # An error's first quoted word is its field. Past a limit, fields share their reason's count.
            field = FIRST_QUOTED.search(rejection.error)
            kind = rejection.pipeline, rejection.reason, field[0] if field else ""
            if kind not in self._causes and len(self._causes) >= MAX_CAUSES:
                kind = rejection.pipeline, rejection.reason, ""
            if kind not in self._causes:
                self._causes[kind] = Cause(rejection)
            self._causes[kind].count += 1

    def refuse_window(self, pipeline: str, reason: str, error: str) -> None:
        self._refused[pipeline, reason] += 1
        self._first_refusals.setdefault((pipeline, reason), error)

    def place(self, line: int, event: EventId | None = None) -> str:
        return f"{self._source.name}, {self._line(line, event)}"

    def _line(self, line: int, event: EventId | None) -> str:
        return f"{self._source.line} {line:,}" if self._source.line else f"event {event}"

    def notes(self) -> list[str]:
        """A sentence on each way in which events gave no record, and on each liberty that was taken with them."""
        notes, source = [], self._source
        if self._absent:
            notes.append(f"{source.name} has no column named {' or '.join(map(repr, map(column_name, self._absent)))}")
        for cause in sorted(self._causes.values(), key=lambda cause: -cause.count):
            line, event, pipeline, reason, error, _ = cause.first
            by = f" by {pipeline}" if pipeline and len(self.records) > 1 else ""
            where = f"{'first ' if cause.count > 1 else ''}on {self._line(line, event)}"
            notes.append(f"{counted(cause.count, 'event')} rejected{by} ({reason}), {where}: {error}")
        for (name, reason), count in self._refused.items():
            notes.append(
                f"{counted(count, 'window')} rejected by {name} ({reason}): {self._first_refusals[name, reason]}"
            )
        if self.skipped_windows:
            notes.append(f"{counted(self.skipped_windows, 'window')} skipped: no value to score")
        for count, outcome in (
            (self.skipped, "skipped: a missing value, or no earlier one to compare with"),
            (self.late, "skipped as late: their windows had closed"),
            (self.unmatched, "matched no pipeline"),
            (self.in_repeated_hour, "in an hour that the clocks showed twice: their order told its two passes apart"),
            (
                self.out_of_order,
                f"came after a later one of the same stream, by up to {duration(self.furthest_behind)}. "
                "Save them as a file to have them scored in time order.",
            ),
        ):
            notes += [f"{counted(count, 'event')} {outcome}"] if count else []
        if self.was_sorted and source.line:
            notes.append(f"{source.name} is not in time order, so its events were sorted")
        if self.fast:
            leads = [f"{key_text(key)} by {duration(lead)}" for key, lead in self.fast.items()]
            named = listed(leads, STREAMS_NAMED)
            notes.append(f"some streams' clocks seem to be ahead, so the others' end raised no silence: {named}")
        if self.date_order and not source.layout:
            notes.append(
                f"the dates were read as {self.date_order}. The worker needs the timestamp's date_order to say so."
            )
        if any(self.records.values()):
            notes += [f"pipeline {name} gave no record" for name, count in self.records.items() if not count]
        return list(map(printable, notes))

    def close(self, with_name: bool = False) -> None:
        """Log the notes, and fail if nothing came of the source."""
        name = self._source.name
        for note in self.notes():
            logger.warning("%s%s", printable(f"{name}: ") if with_name and not note.startswith(name) else "", note)
        if not self.events:
            raise DetectorError(f"{name} holds no events" + ("" if self._source.line else " stamped in that range"))
        if any(self.records.values()):
            return
        if self._refused:
            raise DetectorError(f"nothing was scored: every window of {name} was rejected or skipped")
        if self.in_windows:
            raise DetectorError(
                f"nothing was scored: {name} holds no whole window. A stream's first is partial, and so is the last."
            )
        if self._causes:
            outcome = "was rejected" if not (self.unmatched or self.skipped) else "was rejected or passed over"
        else:
            outcome = "was skipped or matched no pipeline" if self.skipped else "matched no pipeline"
        raise DetectorError(f"nothing was scored: every event of {name} {outcome}; {self.fields()}")

    def fields(self) -> str:
        if layout := self._source.layout:
            return printable(f"the columns are: {listed(list(filter(None, layout.names)), COLUMNS_NAMED)}")
        return printable(describe_fields(self._sample, self._source.format, self._registry, self._split))
