"""Events put in time order through a temporary file, so that memory does not grow with their number."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple

import msgspec
import numpy as np

from detector.decoding.events import Events
from detector.decoding.identity import EventIds, Which
from detector.engine.fields import IntMatrix, IntVector

RUN_BYTES = 1 << 24
"""So much is sorted at a time."""
BLOCK_BYTES = 1 << 17
MOST_RUNS = 32
"""So many are merged at once, with a block of each in memory."""
STRETCH_BYTES = 1 << 20
MOST_GATHERED = 32
LIST_ENTRY_BYTES = 48

Rank = tuple[int, ...]


class Part(NamedTuple):
    """Some events of one pipeline, and a row of numbers that goes with each. The first is the time to sort by."""

    events: Events
    notes: IntMatrix

    @property
    def order_columns(self) -> tuple[IntVector, ...]:
        """Equal times go by partition and offset, as in the worker. In a file, that makes the sort stable."""
        return self.notes[:, 0], *self.events.ids

    @property
    def nbytes(self) -> int:
        events = self.events
        lists = (column for column in (events.keys, events.fields, events.labels) if column)
        texts = sum(sum(map(len, filter(None, column[::8]))) * 8 + LIST_ENTRY_BYTES * len(column) for column in lists)
        return texts + self.notes.nbytes + events.values.nbytes + 5 * events.timestamps.nbytes

    def rank(self, i: int) -> Rank:
        return tuple(int(column[i]) for column in self.order_columns)

    def select(self, which: Which) -> "Part":
        return Part(self.events.select(which), self.notes[which])

    def sorted(self) -> "Part":
        is_tied = np.ones(max(len(self.events) - 1, 0), bool)
        for column in self.order_columns:
            if (is_tied & (column[1:] < column[:-1])).any():
                return self.select(np.lexsort(self.order_columns[::-1]))
            is_tied &= column[1:] == column[:-1]
        return self

    @staticmethod
    def join(parts: Sequence["Part"]) -> "Part":
        parts = [part for part in parts if len(part.events)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        return Part(Events.join([part.events for part in parts]), np.concatenate([part.notes for part in parts]))


def gathered(batches: Iterable[list[Part]]) -> Iterator[list[Part]]:
    """Batches joined to the size of a sorted stretch. A stream's state then serves more events while it is in cache."""
    waiting: list[list[Part]] = []
    size, failure = 0, None
    try:
        for parts in batches:
            waiting.append(parts)
            size += sum(part.nbytes for part in parts)
            if size >= 2 * STRETCH_BYTES or len(waiting) == MOST_GATHERED:
                yield list(map(Part.join, zip(*waiting, strict=True)))
                waiting, size = [], 0
    except Exception as error:  # What came before a damaged place is still scored.
        failure = error
    if waiting:
        yield list(map(Part.join, zip(*waiting, strict=True)))
    if failure:
        raise failure


class Block(NamedTuple):
    """Sorted events of one pipeline, in the temporary file."""

    first: Rank
    pipeline: int
    start: int
    size: int


class Sorter:
    """Takes a part for each pipeline at a time, and then gives them back so, each stretch wholly before the next."""

    def __init__(self, spill: IO[bytes]) -> None:
        self._spill = spill
        self._waiting: list[list[Part]] = []
        self._waiting_bytes = 0
        self._empty: list[Part] = []
        self._levels: list[list[list[Block]]] = [[]]
        """Runs, by how often they have been merged."""
        self._in_order: list[Block] = []
        self._last: dict[int, Rank] = {}

    def add(self, parts: list[Part]) -> None:
        self._empty = self._empty or [part.select(np.empty(0, np.int64)) for part in parts]
        self._waiting.append(parts)
        self._waiting_bytes += sum(part.nbytes for part in parts)
        if self._waiting_bytes >= RUN_BYTES:
            self._write_run()

    def __iter__(self) -> Iterator[list[Part]]:
        self._write_run()
        return self._merged([self._in_order, *(run for level in self._levels for run in level)])

    def events_of(self, pipeline: int) -> Iterator[Events]:
        for parts in self:
            yield parts[pipeline].events

    def _write_run(self) -> None:
        run: list[Block] = []
        for pipeline, pieces in enumerate(zip(*self._waiting, strict=True)):
            part = Part.join(pieces).sorted()
            if not len(part.events):
                continue
            # All that goes on where the last left off is one run, so a sorted file is never merged.
            if part.rank(0) >= self._last.get(pipeline, ()):
                self._in_order += self._write(pipeline, part, 2 * STRETCH_BYTES)
                self._last[pipeline] = part.rank(-1)
            else:
                run += self._write(pipeline, part, BLOCK_BYTES)
        self._waiting, self._waiting_bytes = [], 0
        for level in self._levels if run else ():
            level.append(run)
            if len(level) < MOST_RUNS:
                return
            merged = (entry for parts in self._merged(level) for entry in enumerate(parts))
            run = [block for pipeline, part in merged for block in self._write(pipeline, part, BLOCK_BYTES)]
            level.clear()
        self._levels += [[run]] if run else []

    def _merged(self, runs: list[list[Block]]) -> Iterator[list[Part]]:
        """Blocks are read by their first events. All that comes before the next block's can be let go."""
        blocks = sorted(block for run in runs for block in run)
        held, unsorted = [[part] for part in self._empty], 0
        for block, following in zip(blocks, [*blocks[1:], None], strict=False):
            held[block.pipeline].append(self._read(block))
            unsorted += block.size
            # What is held back is sorted again, so as much must be new.
            if following and unsorted < max(STRETCH_BYTES, len(runs) * BLOCK_BYTES // 2):
                continue
            parts = [Part.join(pieces).sorted() for pieces in held]
            counts = [len(part.events) for part in parts]
            if following:
                counts = [
                    bisect_left(range(n), following.first, key=part.rank) for part, n in zip(parts, counts, strict=True)
                ]
            held, unsorted = [[part.select(slice(n, None))] for part, n in zip(parts, counts, strict=True)], 0
            yield [part.select(slice(n)) for part, n in zip(parts, counts, strict=True)]

    def _write(self, pipeline: int, part: Part, block_bytes: int) -> list[Block]:
        blocks, count = [], len(part.events)
        step = max(count * block_bytes // max(part.nbytes, 1), 1)
        for start in range(0, count, step):
            events, notes = piece = part.select(slice(start, start + step))
            arrays = [
                np.ascontiguousarray(each).data for each in (notes, events.values, events.timestamps, *events.ids)
            ]
            data = msgspec.msgpack.encode((events.keys, events.fields, events.labels, *arrays))
            blocks.append(Block(piece.rank(0), pipeline, self._spill.seek(0, 2), self._spill.write(data)))
        return blocks

    def _read(self, block: Block) -> Part:
        self._spill.seek(block.start)
        keys, fields, labels, notes, values, *vectors = _decode_block(self._spill.read(block.size))
        times, *ids = (np.frombuffer(vector, np.int64) for vector in vectors)
        rows, count = np.frombuffer(values).reshape(len(keys), -1), len(keys)
        events = Events(np.arange(count), EventIds(*ids), keys, times, rows, fields, labels)
        return Part(events, np.frombuffer(notes, np.int64).reshape(count, -1))


# Arrays over a bytearray can be written to, and numba would compile again for one that cannot.
_decode_block = msgspec.msgpack.Decoder(
    tuple[
        list[bytes | None],
        list[bytes] | None,
        list[bytes] | None,
        bytearray,
        bytearray,
        bytearray,
        bytearray,
        bytearray,
        bytearray,
    ]
).decode
