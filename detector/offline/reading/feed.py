"""Sources as each pipeline's events in time order, with an account of all that gave none."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import groupby
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO

import numpy as np
from numpy.typing import NDArray

from detector.decoding.events import Events, Rejection
from detector.decoding.identity import EventId, EventIds
from detector.engine.fields import IntMatrix
from detector.errors import ConfigError, DetectorError
from detector.offline.reading.ending import Ending, Spans
from detector.offline.reading.reader import LABEL, LINE, TIME, OnRejected, Reader, Reading
from detector.offline.reading.sorting import RUN_BYTES, Part, Sorter, gathered
from detector.offline.reading.source import Opener
from detector.offline.reading.tally import Rejected
from detector.settings import Settings
from detector.settings.paths import parse_path
from detector.streams.clock import rules_of


@dataclass(slots=True)
class Stretch:
    """Events that follow one another in time. Their `positions` give their order across all pipelines."""

    events: list[Events]
    """One for each pipeline, in the config's order."""
    first: int
    """The lowest position. They count on from one stretch to the next."""
    ids: EventIds
    notes: IntMatrix
    """Like `ids`, in the order of the positions."""

    @property
    def labels(self) -> NDArray[np.bool_]:
        """In the order of the positions, whether the event is a known anomaly."""
        return self.notes[:, LABEL].astype(bool)


class Feed:
    """Iterating it reads all the sources, and then gives their events in stretches."""

    def __init__(self, settings: Settings, opener: Opener, reading: Reading, *others: Opener) -> None:
        for option, text in (("--key", reading.key), ("--label", reading.label)):
            try:
                if text is not None and parse_path(text).source != "payload":
                    raise ValueError("expected a field of the events")
            except ValueError as error:
                raise ConfigError(f"{option}: {error}") from None
        self.settings, self._reading, self._others = settings, reading, others
        self.readers = [Reader(settings, opener, reading, 0)]
        """Each source is opened when its turn comes."""
        self.source, self.tally = self.readers[0].source, self.readers[0].tally
        """The first source's tally also counts what is scored."""
        self.on_rejected: OnRejected | None = None
        """Is given the rejected events, with their text."""
        self.on_read: Callable[[], object] = lambda: None
        self.endings = [Ending()] * len(settings.pipelines)
        """Each pipeline's, from the first sorted stretch on."""
        self._texts: IO[bytes]
        self._last: Stretch
        self._recalled: dict[tuple[int, int], bytes] = {}
        self._undecided: dict[int, tuple[Reader, int, EventId, bytes]] = {}

    @property
    def share_done(self) -> float | None:
        """Reading is the first half, and scoring the second."""
        if (read := self.readers[-1].source.share_read()) is None:
            return None
        read = (len(self.readers) - 1 + read) / (1 + len(self._others))
        return read * (1 + self.tally.given / max(sum(each.tally.taken for each in self.readers), 1)) / 2

    def __iter__(self) -> Iterator[Stretch]:
        with ExitStack() as stack:
            self._texts, spill = (stack.enter_context(SpooledTemporaryFile(RUN_BYTES)) for _ in range(2))
            sorter = Sorter(spill)
            spans = {i: Spans() for i, pipeline in enumerate(self.settings.pipelines) if rules_of(pipeline)}
            try:
                for reader in self._opened():
                    read = reader.read(self._texts, self.on_rejected)
                    for parts in read if reader.is_sorted or reader.source.is_pipe else gathered(read):
                        self.on_read()
                        if reader.is_sorted:
                            sorter.add(parts)
                            for i, each in spans.items():
                                each.add(parts[i].events)
                        else:
                            yield self._stretch(parts, LINE)
                            self._texts.truncate(0)
                for i, each in spans.items():
                    self.endings[i] = each.ending(sorter.events_of(i))
                    self.tally.fast |= self.endings[i].fast
                yield from (self._stretch(parts, TIME) for parts in sorter)
            except OSError as error:
                advice = "Sorting needs room there, or name another folder in TMPDIR."
                raise DetectorError(f"cannot write in {gettempdir()}: {error.strerror}. {advice}") from error

    def _opened(self) -> Iterator[Reader]:
        yield self.readers[0]
        for number, opener in enumerate(self._others, 1):
            self.readers.append(Reader(self.settings, opener, self._reading, number))
            yield self.readers[-1]

    def close(self) -> None:
        """Log each source's notes, and fail if nothing came of one."""
        records, in_windows = self.tally.records, self.tally.in_windows
        for tally in (reader.tally for reader in self.readers):
            if self._others:
                tally.records, tally.in_windows = (
                    (records, in_windows) if tally.taken else (dict.fromkeys(records, 0), 0)
                )
            tally.close(with_name=bool(self._others))

    def reject(self, rejections: list[tuple[str, Rejection]], undecided: Iterable[int] = ()) -> None:
        """Account for events that pipelines refused. They are of the last stretch, or were named as `undecided`."""
        rejected = []
        for pipeline, (position, reason, error, *_) in sorted(rejections, key=lambda each: each[1].position):
            reader, line, event, text = self._recall(position)
            rejected.append((reader, Rejected(line, event, pipeline, reason, error, text)))
        self._undecided = {position: self._recall(position) for position in undecided}
        for reader, some in groupby(rejected, lambda each: each[0]):
            reader.account([each for _, each in some], self.on_rejected)

    def place(self, position: int) -> str:
        reader, line, event, _ = self._recall(position)
        return reader.tally.place(line, event)

    def _recall(self, position: int) -> tuple[Reader, int, EventId, bytes]:
        if position in self._undecided:
            return self._undecided[position]
        _, line, _, start, end, source = self._last.notes[position - self._last.first].tolist()
        if (start, end) not in self._recalled:  # The events of one message share it.
            self._texts.seek(start)
            self._recalled[start, end] = self._texts.read(end - start)
        return self.readers[source], line, self._last.ids.one(position - self._last.first), self._recalled[start, end]

    def _stretch(self, parts: list[Part], by: int) -> Stretch:
        ids, notes, first = parts[0].events.ids, parts[0].notes, self.tally.given
        positions = np.arange(sum(len(part.notes) for part in parts))
        if len(parts) > 1:
            ids, notes = (
                EventIds.join([part.events.ids for part in parts]),
                np.concatenate([part.notes for part in parts]),
            )
            order = np.lexsort((*ids[::-1], notes[:, by]))
            ids, notes, positions = ids.at(order), notes[order], order.argsort()
        own = np.split(first + positions, np.cumsum([len(part.notes) for part in parts[:-1]], dtype=int))
        events = [replace(part.events, positions=each) for part, each in zip(parts, own, strict=True)]
        self.tally.given += len(positions)
        self._last, self._recalled = Stretch(events, first, ids, notes), {}
        return self._last
