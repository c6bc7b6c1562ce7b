"""Turns what has happened in a partition into blocks of its log, with the snapshots that keep the log short."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Final

import numpy as np
from msgspec.structs import astuple, replace

from detector.scoring import Scorer
from detector.scoring.batch import IncidentChange
from detector.statelog.codec import encode, encode_entries
from detector.statelog.commit import BlockStart, Checkpoint, Commit, Era, LogIdentity, PipelineSummary
from detector.statelog.framing import Head, frame
from detector.statelog.pipelines import as_logged, summary_of
from detector.streams.entries import ClockInput, Heard, Learned, OpenIncidents
from detector.streams.state import PartitionState
from detector.streams.streams import Streams

# Bytes of snapshots for each byte of events, unpacked. With fewer, a restore has more events to learn again.
SNAPSHOT_SHARE: Final = 9 / 16
# Checkpoints take at most this part of the unpacked log, and lengthen a restore by at most this part of the state.
CHECKPOINT_PART: Final = 16
# A log this many times its live state, as after a mass expiry, gets extra snapshots.
OVERDUE: Final = 4
# The most bytes of such snapshots in one transaction.
BURST_BYTES: Final = 8 << 20
NO_BASE: Final = -1


def before_first(identity: LogIdentity, commands: int, log_end: int) -> Head:
    """What the first block of a log continues from."""
    start, offset = BlockStart(1, log_end, 0), identity.first_offset
    return Head(0, 0, Commit(identity, offset, offset, commands, 0, start, start, Era(1, offset, offset), []))


class LogWriter:
    """A partition's streams with the end of their log.

    The caller moves `offset`, `merge`, `newest`, `width` and `commands` on, and the next block records them.
    """

    def __init__(self, state: PartitionState, head: Head, log_end: int, checkpoints: Iterable[BlockStart] = ()) -> None:
        self.state, self.head = state, head
        self.offset, self.copied, self.commands = head.commit.offset, head.commit.copied, head.commit.commands
        self.newest, self.merge, self.width = head.commit.newest, head.commit.merge, head.commit.width
        self.identity, self.declarer = head.commit.identity, head.commit.declarer
        self.log_end = log_end
        """At or before the offset that the next record will get."""
        self.burst_bytes = BURST_BYTES
        """Lower it where the broker is slow."""
        self._checkpoints = {place.sequence: place for place in checkpoints}
        self._checkpoint = head.commit.checkpoint
        self._spacing = 0
        self._unpacked = 0
        """Bytes of events since the checkpoint, unpacked."""
        self._credit = 0
        self._has_written = False
        self._opening: list[Checkpoint] = []
        self._staged: list[PipelineSummary] = []
        state.journal.checkpoint = self._checkpoint.sequence
        if not self._checkpoints:
            self._add_checkpoint()

    @property
    def position(self) -> int:
        return self.merge.released if self.merge else self.offset

    def declare(self, scorers: Sequence[Scorer], retired: Collection[str] = ()) -> list[IncidentChange]:
        """Change the pipelines, at the start of a block."""
        resolved = self.state.declare(scorers, retired)
        self._add_checkpoint()
        for name, streams in self.state.pipelines.items():
            streams.change(OpenIncidents(name, list(streams.incidents), list(streams.incidents.values())))
        return resolved

    def seal(self) -> list[bytes]:
        """The records of the next block: all that has happened since the last."""
        entries, pipelines = self.state.journal.entries, self.state.pipelines.values()
        live = self.state.nbytes + sum(streams.labels.earlier_bytes for streams in pipelines)
        since_checkpoint = self.head.commit.written - self._checkpoint.written
        # However few bytes events are packed into, a restore has to learn them.
        if since_checkpoint > live // CHECKPOINT_PART and since_checkpoint + self._unpacked > self._spacing:
            self._add_checkpoint()
        events = sum(_size(entry) for entry in entries if isinstance(entry, Learned | Heard | ClockInput))
        self._unpacked += events
        self._credit += int(SNAPSHOT_SHARE * events)
        self._credit = self._snapshot_oldest(self._credit, below=self._checkpoint.sequence)
        stale = self.head.commit.written - OVERDUE * max(live, self._spacing)
        if self._floor().written < stale:
            recent = (place.sequence for place in self._checkpoints.values() if place.written >= stale)
            self._snapshot_oldest(self._burst(), below=next(recent, self._checkpoint.sequence))
        return self._write(self._commit(self.head.commit.era))

    def stage(self) -> Iterator[list[bytes]]:
        """Blocks that hold this state, which is from the past. They mean nothing until `begin_era`'s is committed."""
        era = self.head.sequence + 1
        for streams in self.state.pipelines.values():
            streams.table.bases[:] = NO_BASE
        self._add_checkpoint()
        while self._opening or self._oldest(below=era):
            self._snapshot_oldest(self._burst(), below=era)
            yield self._write(replace(self.head.commit, staging=era))

    def forget_streams(self) -> None:
        """Once they are staged, `begin_era` needs only their summaries."""
        self._staged, self.state = list(map(summary_of, self.state.pipelines.values())), PartitionState()

    def begin_era(self, learned_to: int) -> list[bytes]:
        """The block that makes the staged state the current one. Set where it goes on from first."""
        self.copied = min(self.copied, self.offset)
        era = Era(self.head.commit.staging, learned_to, self.position)
        return self._write(replace(self._commit(era), pipelines=self._staged))

    def _add_checkpoint(self) -> None:
        self._opening = [Checkpoint([as_logged(streams.scorer) for streams in self.state.pipelines.values()])]
        self._checkpoint = BlockStart(self.head.sequence + 1, self.log_end, self.head.commit.written)
        self._checkpoints[self._checkpoint.sequence] = self._checkpoint
        self.state.journal.checkpoint = self._checkpoint.sequence
        clocks = (each.tail.nbytes + (each.clock.nbytes if each.clock else 0) for each in self.state.pipelines.values())
        self._unpacked = 0
        self._spacing = CHECKPOINT_PART * (len(encode(self._opening)) + sum(clocks))

    def _oldest(self, below: int) -> tuple[int, Streams] | None:
        bases = [(int(each.table.bases.min()), each) for each in self.state.pipelines.values() if len(each)]
        return min((entry for entry in bases if entry[0] < below), key=lambda entry: entry[0], default=None)

    def _snapshot_oldest(self, budget: int, below: int) -> int:
        """Save the streams with the oldest bases, for up to `budget` bytes. Returns what is worth carrying over."""
        while oldest := self._oldest(below):
            base, streams = oldest
            if not (count := budget // _snapshot_bytes(streams)):
                return budget
            rows = np.flatnonzero(streams.table.bases == base)[:count]
            streams.save(rows)
            budget -= len(rows) * _snapshot_bytes(streams)
        return min(budget, self._burst())

    def _burst(self) -> int:
        return max([min(self.burst_bytes, BURST_BYTES), *map(_snapshot_bytes, self.state.pipelines.values())])

    def _floor(self) -> BlockStart:
        oldest = self._oldest(below=self._checkpoint.sequence)
        floor = self._checkpoints[oldest[0]] if oldest else self._checkpoint
        while (first := next(iter(self._checkpoints))) < floor.sequence:
            del self._checkpoints[first]
        return floor

    def _commit(self, era: Era) -> Commit:
        return Commit(
            self.identity,
            self.offset,
            self.copied,
            self.commands,
            self.head.commit.written,
            self._floor(),
            self._checkpoint,
            era,
            list(map(summary_of, self.state.pipelines.values())),
            newest=self.newest,
            merge=self.merge,
            width=self.width,
            declarer=self.declarer,
        )

    def _write(self, commit: Commit) -> list[bytes]:
        for streams in self.state.pipelines.values() if self._opening else ():
            streams.save_time()
        body = encode_entries([*self._opening, *self.state.journal.entries])
        # The last commit may be another release's, with fields that this one does not know.
        stands_alone = bool(self._opening) or not self._has_written
        self._opening, self.state.journal.entries, self._has_written = [], [], True
        commit = replace(commit, written=commit.written + len(body))
        records, self.head = frame(self.head, body, commit, stands_alone=stands_alone)
        self.log_end += len(records) + 1  # The transaction's marker takes an offset too.
        return records


def _snapshot_bytes(streams: Streams) -> int:
    """Of one stream, on average."""
    return streams.table.row_bytes + streams.labels.earlier_bytes // max(len(streams), 1)


def _size(entry: Learned | Heard | ClockInput) -> int:
    columns = (each for each in astuple(entry) if isinstance(each, np.ndarray | bytes | str))
    return sum(each.nbytes if isinstance(each, np.ndarray) else len(each) for each in columns)
