"""One pipeline's streams in one partition, and the one way in which they change."""

from collections.abc import Iterable
from functools import partial
from itertools import compress, repeat
from typing import Final

import numpy as np

from connectors.messages import NO_TIMESTAMP
from detector.decoding.columns import pick
from detector.decoding.events import Events, Key
from detector.scoring import Scorer
from detector.scoring.batch import Incident, IncidentChange, ScoredBatch
from detector.scoring.results import REJECTED
from detector.streams.clock import Clock, milliseconds, rules_of
from detector.streams.entries import (
    Births,
    ClockInput,
    ClockSaved,
    CommandApplied,
    Entry,
    Evictions,
    Heard,
    Ints,
    Journal,
    OpenIncidents,
    Seeded,
    Silences,
    Snapshots,
)
from detector.streams.incidents import Incidents
from detector.streams.labels import Labels
from detector.streams.row import row_of
from detector.streams.table import ABSENT, StreamTable
from detector.streams.tail import Tail
from detector.streams.windows import closed_windows, score_windows

# In the table's `heard` column, in place of a time. Neither ever falls due.
UNBORN: Final = 1 << 61
SILENT: Final = UNBORN + 1


class Streams:
    """Only `apply` and `learn` write to a stream, whether the worker is running or restoring."""

    def __init__(self, scorer: Scorer, journal: Journal | None = None) -> None:
        self.name, self.journal = scorer.name, journal or Journal()
        self.incidents = Incidents()
        self.labels = Labels()
        self.clock: Clock | None = None
        self.tail = Tail()
        """With `key`, an input partition has this in place of streams."""
        self.failures = 0
        """Events in a row on which a step broke."""
        self.next_id = 0
        self.first_active = self.first_heard = self.open_from = NO_TIMESTAMP
        """Bounds that save a look at every stream: none was active or heard earlier, or has an older window open."""
        self.skips_until = NO_TIMESTAMP
        """No stream was born with a history that ends later."""
        self.excused_until = 0
        """Events up to this time may have passed the pipeline by, so all its streams are in maintenance. Not stored."""
        self._take_on(scorer)
        self.table = StreamTable(len(self.row.blank))

    def __len__(self) -> int:
        return len(self.table)

    def change(self, entry: Entry) -> list[IncidentChange]:
        """Journal an entry, and apply it."""
        self.journal.entries.append(entry)
        return self.apply(entry)

    def apply(self, entry: Entry) -> list[IncidentChange]:
        """Gives what it does to incidents. Unknown streams are passed over: a restore has yet to reach their base."""
        match entry:
            case Births():
                self._add(entry.keys, entry.ids)
            case Snapshots():
                self._load(entry)
            case Seeded():
                self._load(entry.streams)
            case Evictions():
                return self._remove(self.known(entry.ids), "expired")
            case CommandApplied():
                return self._obey(self.known(np.array([entry.id])), entry)
            case Heard():
                self.hear(self.table.rows_of(entry.ids), entry)
            case Silences():
                return [change for row in self.known(entry.ids).tolist() for change in self._hush(row, entry.begin)]
            case OpenIncidents():
                self._set_open(zip(entry.keys, entry.incidents, strict=True))
            case ClockInput(is_routed=True):
                self.tail = self.tail.followed_by(entry)
            case ClockInput() if self.clock:
                self.clock.tell(entry.key_hashes, entry.timestamps)
            case ClockSaved() if self.clock:
                self.clock = Clock(self.clock.rules, entry.state)
        return []

    def learn(
        self, rows: Ints, events: Events, open_from: Ints | None = None, explain: bool = True, only: Ints | None = None
    ) -> ScoredBatch:
        """Score and learn each event in its row. With `window`, add it, and score the windows that close."""
        if self.row.windowing and open_from is not None:
            closed_rows, windows, late = closed_windows(self, rows, events, open_from, only)
            batch = score_windows(self.scorer, self.table.addresses[closed_rows], windows, explain)
            batch.late, batch.absorbed = late, int(np.count_nonzero(rows != ABSENT)) - late
        else:
            results = self.scorer.process(self.table.addresses[rows], events, explain)
            batch = ScoredBatch(self.scorer.settings, events, results)
            if events.labels and self.silent_for:
                accepted = (results.outcomes < REJECTED).tolist()
                self.labels.latest.update(compress(zip(events.keys, events.labels, strict=True), accepted))
        self.incidents.follow(batch, explain)
        return batch

    def hear(self, rows: Ints, entry: Heard) -> None:
        """Apply a `Heard` whose rows are known. A stream's last event counts."""
        known = np.flatnonzero(rows != ABSENT)
        for column, times in (
            (self.table.active, entry.active),
            (self.table.heard, entry.heard),
            (self.table.latest, entry.latest),
        ):
            if len(times):
                column[rows[known]] = times[known]
        if len(entry.heard):
            self.first_heard = min(self.first_heard, int(entry.heard.min()))

    def save(self, rows: Ints) -> None:
        """Journal a snapshot of these streams, which becomes their base."""
        self.journal.entries.append(self.snapshot(rows))
        self.table.bases[rows] = self.journal.checkpoint

    def snapshot(self, rows: Ints) -> Snapshots:
        table, keys = self.table, pick(self.table.keys, chosen := rows.tolist())
        return Snapshots(
            self.name,
            table.ids[rows],
            keys,
            table.active[rows],
            b"".join(map(table.state, chosen)),  # type: ignore[arg-type]
            list(map(self.incidents.get, keys)),
            table.heard[rows],
            table.latest[rows],
            list(map(self.labels.latest.get, keys)),
            table.learned_until[rows],
            list(map(self.labels.earlier, keys)) if self.labels.earlier_bytes else [],
        )

    def save_time(self) -> None:
        """Journal the clock and the tail whole, so that a restore can begin here."""
        self.journal.entries += [ClockSaved(self.name, self.clock.saved())] if self.clock else []
        self.journal.entries += [ClockInput(self.name, *self.tail, is_routed=True)] if self.tail.nbytes else []

    def adopt(self, scorer: Scorer) -> list[IncidentChange]:
        """Keep the streams under other settings. Gives the silences that end because they are no longer watched for."""
        before, stored, (ttl, silent_for) = self.scorer, self.row.stored, (self.ttl, self.silent_for)
        silent = np.flatnonzero(self.table.heard == SILENT).tolist()
        self._take_on(scorer)
        if stored != self.row.stored:
            self.table = self.table.carried_to(len(self.row.blank), partial(self.row.carry_over, stored))
        scorer.adopt(self.table.addresses, self.table.keys, before.settings.threshold.kind)
        if self.ttl and not ttl:
            self.table.active[:] = self.clock.lived if self.clock else NO_TIMESTAMP
        if self.silent_for and not silent_for:
            self.table.heard[:], self.table.latest[:] = self.clock.now if self.clock else NO_TIMESTAMP, NO_TIMESTAMP
        if not self.silent_for:
            return [change for row in silent for change in self._hush(row, False, "retired")]
        for row in silent:
            self.scorer.stream(int(self.table.addresses[row])).incidents.muted = True
        return []

    def _take_on(self, scorer: Scorer) -> None:
        self.scorer, self.row, self.incidents.settings = scorer, row_of(scorer), scorer.settings
        self.ttl = milliseconds(scorer.settings.streams.idle_ttl)
        self.silent_for = milliseconds(scorer.settings.alert.silent_for)
        rules = rules_of(scorer.settings)
        self.clock = rules and Clock(rules, self.clock.saved() if self.clock else None)
        self.labels = self.labels if scorer.settings.alert.labels else Labels()
        self.first_active = self.first_heard = self.open_from = NO_TIMESTAMP

    def known(self, ids: Ints) -> Ints:
        """The rows of those of these streams that are here."""
        rows = self.table.rows_of(ids)
        return rows.compress(rows != ABSENT)

    def _add(self, keys: list[Key], ids: Ints) -> None:
        table = self.table
        rows = table.add(keys, ids, self.row.blank)
        self.scorer.mark_muted(table.addresses[rows], keys)
        table.active[rows], table.heard[rows], table.latest[rows] = NO_TIMESTAMP, UNBORN, NO_TIMESTAMP
        table.bases[rows], table.learned_until[rows] = self.journal.checkpoint, NO_TIMESTAMP
        self.next_id = max(self.next_id, int(ids.max(initial=-1)) + 1)

    def _load(self, entry: Snapshots) -> None:
        table = self.table
        new = np.flatnonzero(table.rows_of(entry.ids) == ABSENT)
        self._add(pick(entry.keys, new.tolist()), entry.ids[new])
        rows, states = table.rows_of(entry.ids), np.frombuffer(entry.states, np.uint8).reshape(-1, table.row_bytes)
        for row, state in zip(rows.tolist(), states, strict=True):
            table.state(row)[:] = state
        table.bases[rows] = self.journal.checkpoint
        self.hear(rows, Heard(self.name, rows, entry.ids, entry.active, entry.heard, entry.latest))
        if len(entry.learned_until):
            table.learned_until[rows] = entry.learned_until
            self.skips_until = max(self.skips_until, int(entry.learned_until.max()))
        self.open_from = NO_TIMESTAMP
        self.incidents.note(entry.keys, entry.incidents or [])
        for key, latest, earlier in zip(entry.keys, entry.labels, entry.earlier_labels or repeat([]), strict=False):
            self.labels.put(key, latest, earlier)

    def _remove(self, rows: Ints, reason: str) -> list[IncidentChange]:
        keys = pick(self.table.keys, rows.tolist())
        resolved = self.incidents.resolutions(reason, keys)
        for key in keys:
            self.incidents.pop(key, None)
            self.labels.put(key, None, [])
        self.table.remove(rows.tolist())
        return resolved

    def _obey(self, rows: Ints, command: CommandApplied) -> list[IncidentChange]:
        if command.action == "reset" or not len(rows):
            return self._remove(rows, "reset")
        key, stream = self.table.keys[rows[0]], self.scorer.stream(int(self.table.addresses[rows[0]]))
        if command.action != "accept":
            stream.frozen, stream.frozen_until = command.action == "freeze" and not command.until, command.until
            return []
        stream.accept()
        resolved = self.incidents.resolutions("accepted", [key])
        self.incidents.pop(key, None)
        return resolved

    def _hush(self, row: int, begins: bool, reason: str = "recovered") -> list[IncidentChange]:
        """Begin or end a stream's silence. It takes the place of any other incident, and lets none open."""
        table, incidents, key = self.table, self.incidents, self.table.keys[row]
        stream, changes = self.scorer.stream(address := int(table.addresses[row])), []
        if not begins:
            stream.incidents.muted, table.heard[row] = False, UNBORN
            self.scorer.mark_muted([address], [key])
            changes = incidents.resolutions(reason, [key])
            incidents.pop(key, None)
            return changes
        last_seen = int(table.latest[row])
        time = (self.heard_since(row) if last_seen == NO_TIMESTAMP else last_seen) + self.silent_for
        if key in incidents:
            changes.append(incidents.change(key, "silent", time=time))
            del incidents[key]
        stream.end_incident()
        if not stream.incidents.muted:
            labels = self.labels.latest.get(key)
            incidents[key] = Incident(f"{incidents.timed_id(key, time)}/silence", "silence", labels, time)
            changes.append(incidents.change(key, None, time=time))
            changes[-1].last_seen = last_seen
        stream.incidents.muted, table.heard[row] = True, SILENT
        return changes

    def heard_since(self, row: int) -> int:
        """A stream that was never heard under this clock counts from its start."""
        heard = int(self.table.heard[row])
        return self.clock.started if heard == NO_TIMESTAMP and self.clock else heard

    def _set_open(self, incidents: Iterable[tuple[Key, Incident]]) -> None:
        def in_rows() -> set[Key]:
            return {key for key, incident in self.incidents.items() if incident.cause != "silence"}

        before, known = in_rows(), [(key, each) for key, each in incidents if self.table.find(key) != ABSENT]
        self.incidents.clear()
        self.incidents.update(known)
        for key in before ^ in_rows():
            stream = self.scorer.stream(int(self.table.addresses[self.table.find(key)]))
            stream.end_incident()
            stream.incidents.is_open = key not in before
