"""What the passing of time does to a pipeline's streams: it closes windows, raises silence and expires the idle."""

from typing import Final

import numpy as np

from connectors.messages import NO_TIMESTAMP
from detector.decoding.events import Events
from detector.decoding.identity import FROM_FILE, NO_INDEX, EventIds
from detector.engine.execution import plain, stateless_kernel
from detector.scoring.batch import IncidentChange, ScoredBatch
from detector.streams.entries import (
    CommandApplied,
    Entry,
    Evictions,
    Heard,
    IncidentChanges,
    Ints,
    Silences,
    WindowsClosed,
    no_ints,
)
from detector.streams.silence import SilenceScan
from detector.streams.streams import SILENT, Streams
from detector.streams.table import ABSENT
from detector.streams.votes import ACTIVE, AGE, NOW, SKEWED, VERDICT

NEVER: Final = 1 << 60


def nobody(streams: Streams, position: int, offset: int) -> Events:
    """An event of no stream, by which windows can close."""
    ids, width = (
        EventIds(np.array([FROM_FILE]), np.array([offset]), np.array([NO_INDEX])),
        len(streams.scorer.feature_names),
    )
    return Events(np.array([position]), ids, [None], np.zeros(1, np.int64), np.zeros((1, width)))


class Timekeeper:
    """Gathers what one run of events, or one tick, gives: scored parts, and incident changes with their offsets."""

    def __init__(self, streams: Streams) -> None:
        self._streams, self._table, self._windowing = streams, streams.table, streams.row.windowing
        self.parts: list[ScoredBatch] = []
        self._changes: list[tuple[int, IncidentChange]] = []

    def finish(self) -> ScoredBatch:
        streams = self._streams
        batch = ScoredBatch.join(
            self.parts or [streams.learn(no_ints(), nobody(streams, 0, 0).select(slice(0)), no_ints())]
        )
        batch.changes = [change for _, change in sorted(self._changes, key=lambda each: each[0])]
        return batch

    def add(self, batch: ScoredBatch) -> None:
        self.parts.append(batch)
        if batch.changes:
            self._publish(batch.events.log_offsets[batch.results.table["incident_change"] > 0], batch.changes)

    def is_behind(self, now: int) -> bool:
        """Whether `advance` would close a window or raise a silence."""
        streams, windowing = self._streams, self._windowing
        if windowing and (open_from := int(windowing.open_from(np.array(now)))) > streams.open_from:
            oldest = windowing.census(self._table.addresses + streams.row.windows_at)[1]
            if oldest < open_from:
                return True
            streams.open_from = open_from
        return len(self._overdue(now)) > 0

    def advance(self, now: int, position: int, offset: int, speaking: tuple[int, int] = (ABSENT, 0)) -> None:
        """Raise each silence that is due, after the windows that closed before it. `speaking` is a row and its time."""
        streams, table = self._streams, self._table
        rows, (speaker, time) = self._overdue(now).tolist(), speaking
        if (
            speaker != ABSENT
            and speaker not in rows
            and time >= streams.heard_since(speaker) + streams.silent_for > -NEVER
        ):
            rows.append(speaker)
        if excused := {row: until for row in rows if (until := self._maintenance_end(row, now))}:
            offsets, times = np.full(len(excused), offset), np.array(list(excused.values()))
            streams.change(Heard(streams.name, offsets, table.ids[list(excused)], no_ints(), times, times))
            return self.advance(now, position, offset, speaking)
        for due, _, row in sorted(
            (streams.heard_since(row) + streams.silent_for, table.keys[row] or b"", row) for row in rows
        ):
            self.close_windows(min(due, now), position, offset)
            self.close_windows(due, position, offset, np.array([row]))
            self._change(Silences(streams.name, np.array([offset]), table.ids[[row]], begin=True), offset)

    def _maintenance_end(self, row: int, now: int) -> int:
        """From when an overdue stream's silence counts instead, or 0."""
        streams, since = self._streams, self._streams.heard_since(row)
        due, frozen = (
            since + streams.silent_for,
            int(streams.scorer.stream(int(self._table.addresses[row])).frozen_until),
        )
        if frozen >= due:
            return frozen
        return min(streams.excused_until, max(now, due)) if streams.excused_until > since else 0

    def close_windows(self, now: int, position: int, offset: int, rows: Ints | None = None) -> None:
        """Every stream's, or only these rows'.

        An event ahead of the clock can begin or end a silence, or expire streams. Their windows then close up to its
        time, as they would have if a tick had brought the clock there.
        """
        streams, ids = self._streams, no_ints() if rows is None else self._table.ids[rows]
        if self._windowing and (open_from := self._windowing.open_from(np.array([now])))[0] > streams.open_from:
            self._excuse_windows(int(open_from[0]), rows)
            streams.journal.entries.append(WindowsClosed(streams.name, offset, int(open_from[0]), ids))
            self.add(streams.learn(np.array([ABSENT]), nobody(streams, position, offset), open_from, only=rows))

    def _has_excused_windows(self) -> bool:
        streams, windowing = self._streams, self._windowing
        return bool(
            windowing and streams.excused_until and streams.open_from <= streams.excused_until // windowing.every
        )

    def _excuse_windows(self, open_from: int, rows: Ints | None) -> None:
        """Those that are about to close, and began in a lapse, are journalled as an operator's maintenance would be."""
        streams, table, windowing = self._streams, self._table, self._windowing
        if not windowing or not self._has_excused_windows():
            return
        last = min(open_from - 1, streams.excused_until // windowing.every)
        if windowing.census(table.addresses + streams.row.windows_at)[1] > last:
            return
        until = (last + 1) * windowing.every + 1
        for row in range(len(table)) if rows is None else rows.tolist():
            stream = streams.scorer.stream(int(table.addresses[row]))
            if not stream.frozen and stream.frozen_until < until:
                streams.change(CommandApplied(streams.name, int(table.ids[row]), "freeze", until))

    def before(self, events: Events, start: int) -> int:
        """Do what is due before an event. Gives the first later one before which something else could be."""
        streams, table, readings = self._streams, self._table, events.readings
        assert readings is not None and streams.clock
        now, age = readings[start, [NOW, AGE]].tolist()
        time = _heard_at(events, start)
        place = int(events.positions[start]), int(events.log_offsets[start])
        if streams.silent_for:
            self.advance(now, *place, (table.find(events.keys[start]), time))
        stop = len(events)
        if self._windowing and self._has_excused_windows():
            self.close_windows(now, *place)
            later = self._windowing.open_from(readings[start:, NOW]) > streams.open_from
            stop = start + int(later.argmax()) if later.any() else stop
        if not streams.ttl:
            return stop
        if age != NO_TIMESTAMP and age - streams.ttl > streams.first_active:
            active = np.maximum(table.active, streams.clock.started)
            idle = active < age - streams.ttl
            streams.first_active = int(active.min(initial=age, where=~idle))
            if idle.any():
                self.close_windows(now, *place)
                self.close_windows(time, *place, np.flatnonzero(idle))
                self._change(Evictions(streams.name, table.ids[idle], place[1]), place[1])
        return min(
            stop, max(int(readings[:, AGE].searchsorted(streams.first_active + streams.ttl, "right")), start + 1)
        )

    def until_silence(self, events: Events, part: slice, rows: Ints) -> int:
        """Where a stretch must end because a silence begins. Streams that speak again within it are silent no more."""
        streams, table, readings = self._streams, self._table, events.readings
        if not streams.silent_for:
            return int(part.stop)
        assert readings is not None and streams.clock
        now = plain(readings[part, NOW], np.int64)
        spans = streams.silent_for, streams.clock.started, streams.first_heard
        count = int(stateless_kernel(SilenceScan, "run")(table.heard.copy(), rows, now, _hearing(events, part), *spans))
        known = np.flatnonzero(rows[:count] != ABSENT)
        speaking = known[table.heard[rows[known]] == SILENT]
        speaking = np.sort(speaking[np.unique(rows[speaking], return_index=True)[1]])
        if self._windowing and len(speaking):
            # Windows that close before a stream speaks again must still find it silent.
            self.close_windows(int(now[0]), int(events.positions[part.start]), int(events.log_offsets[part.start]))
            later = self._windowing.open_from(np.maximum.accumulate(now)[speaking]) > streams.open_from
            count, speaking = int(speaking[later].min(initial=count)), speaking[~later]
        for i in (part.start + speaking).tolist():
            offset, row = int(events.log_offsets[i]), rows[i - part.start][None]
            self.close_windows(_heard_at(events, i), int(events.positions[i]), offset, row)
            for change in self._change(Silences(streams.name, np.array([offset]), table.ids[row], begin=False), offset):
                change.event, change.timestamp = events.ids.one(i), int(events.timestamps[i])
        return int(part.start) + count

    def hear(self, events: Events, rows: Ints) -> None:
        """Journal and apply that these events reached their streams."""
        streams, readings = self._streams, events.readings
        if readings is not None and (streams.ttl or streams.silent_for) and len(rows):
            active = readings[:, ACTIVE].copy() if streams.ttl else no_ints()
            times = (_hearing(events, slice(None)), events.timestamps) if streams.silent_for else (no_ints(), no_ints())
            streams.journal.entries.append(
                entry := Heard(streams.name, events.log_offsets, self._table.ids[rows], active, *times)
            )
            streams.hear(rows, entry)

    def _overdue(self, now: int) -> Ints:
        streams, heard = self._streams, self._table.heard
        if (
            not (streams.silent_for and streams.clock)
            or now == NO_TIMESTAMP
            or now - streams.silent_for < streams.first_heard
        ):
            return no_ints()
        since = np.where(heard == NO_TIMESTAMP, streams.clock.started, heard)
        streams.first_heard = int(since.min(initial=NEVER))
        return np.flatnonzero(since <= now - streams.silent_for)

    def _change(self, entry: Entry, offset: int) -> list[IncidentChange]:
        if changes := self._streams.change(entry):
            self._publish(np.full(len(changes), offset), changes)
        return changes

    def _publish(self, offsets: Ints, changes: list[IncidentChange]) -> None:
        self._changes += zip(offsets.tolist(), changes, strict=True)
        keys, incidents = (
            [each.key for each in changes],
            [None if each.resolution else each.incident for each in changes],
        )
        self._streams.journal.entries.append(IncidentChanges(self._streams.name, offsets, keys, incidents))


def _heard_at(events: Events, i: int) -> int:
    return int(_hearing(events, slice(i, i + 1))[0])


def _hearing(events: Events, part: slice) -> Ints:
    """When each event counts as heard: at its own time, unless that is behind the clock or far ahead of it."""
    assert events.readings is not None
    now, is_skewed = events.readings[part, NOW], events.readings[part, VERDICT] == SKEWED
    return np.where(is_skewed, now, np.maximum(events.timestamps[part], now))
