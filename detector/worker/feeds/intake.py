"""From a repartition topic's records to events in the pool, each once, however often the partition is restored."""

from collections.abc import Sequence
from itertools import groupby
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from connectors.messages import Messages
from detector.cluster.envelope import Opened, Unfinished, open_envelopes, still_held, unpack
from detector.cluster.outbox import Outbox
from detector.decoding.events import Events
from detector.decoding.identity import NO_INDEX
from detector.decoding.parts import Indexes
from detector.statelog.commit import MergeState
from detector.streams.entries import Ints
from detector.worker.feeds.pool import MESSAGE_BITS, Arrivals, Pool
from detector.worker.stages.router import Router
from detector.worker.stages.stage import Outlet

INDEX_BITS: Final = 24


class Redecoded(NamedTuple):
    """Envelopes of one topic that were packed under another config, and what this one makes of their messages."""

    envelopes: list[Opened]
    messages: Messages
    origins: Ints
    indexes: list[Indexes]
    events: Events


class Intake:
    """`restored` is the merge as it was last committed, and `offset` the first record that is read again."""

    def __init__(
        self, partition: int, router: Router, outlet: Outlet, pool: Pool, restored: MergeState, offset: int
    ) -> None:
        self._partition, self._router, self._outlet, self._pool = partition, router, outlet, pool
        self._restored = restored
        # An operator, or retention, may have moved the offset past some of them.
        self._restored_held = {first: bits for first, bits in restored.held if first >= offset}
        self._unfinished: Unfinished = {}

    def open(self, records: Messages, era: int, outbox: Outbox) -> list[Opened]:
        """Pool their events. Nothing changes until all is decoded, which may have to wait for the Schema Registry."""
        unfinished = self._unfinished.copy()
        opened = [each for each in open_envelopes(records, unfinished) if each.envelope.era in (0, era)]
        stale = (each for each in opened if not self._is_current(each))
        again = [self._decode(list(run)) for _, run in groupby(stale, lambda each: each.envelope.topic)]
        self._unfinished = unfinished
        parts = [self._as_sent(each) for each in opened if self._is_current(each)]
        self._pool.add(opened, parts + [self._as_decoded(each, outbox) for each in again])
        return opened

    def state(self, released: int, opened_to: int) -> MergeState:
        """What a restore needs to hold the same events again."""
        begun, read_to = {first for first, _ in self._unfinished.values()}, self._restored.read_to
        held = self._pool.held() + [(first, None) for first in begun if first >= read_to]
        held += [(first, bits) for first, bits in self._restored_held.items() if first >= opened_to or first in begun]
        return MergeState(released, max(opened_to, read_to), held)

    def _is_current(self, opened: Opened) -> bool:
        return opened.envelope.columns is not None and opened.envelope.columns.digest == self._router.digest

    def _undone(self, opened: Opened, count: int) -> NDArray[np.bool_]:
        return still_held(self._restored, self._restored_held, opened.first, count)

    def _as_sent(self, opened: Opened) -> Arrivals:
        events = opened.envelope.events()
        events.positions = events.positions + (opened.first << MESSAGE_BITS)
        undone = self._undone(opened, len(events))
        return Arrivals(events.without(~undone), np.flatnonzero(undone), opened.envelope.sent_times()[undone])

    def _decode(self, envelopes: list[Opened]) -> Redecoded:
        messages, origins, indexes = unpack([each.envelope for each in envelopes])
        [events] = self._router.decoder.decode(messages, origins, indexes).events
        return Redecoded(envelopes, messages, origins, indexes, events)

    def _as_decoded(self, run: Redecoded, outbox: Outbox) -> Arrivals:
        """An event may now be rejected or left out, or its key may belong to another partition."""
        events, pipeline, named = run.events, self._router.settings.name, _Named(run.envelopes)
        undone = np.concatenate(list(map(self._undone, run.envelopes, named.counts)))
        rejected = [each for each in events.rejected if undone[named.find(each.position, each.item)]]
        if rejected:
            self._outlet.reject(pipeline, rejected, run.messages, run.origins, outbox)
        numbers = named.find(events.positions, events.ids.items)
        is_here = self._router.partitions_of(events.keys) == self._partition
        kept, strays = np.flatnonzero(undone[numbers] & is_here), np.flatnonzero(undone[numbers] & ~is_here)
        newest = max(each.envelope.newest for each in run.envelopes)
        self._router.send(events.select(strays), run.messages, run.indexes, outbox, newest=newest)
        outbox.counts.events[pipeline, "skipped"] += max(int(undone.sum()) - len(rejected) - len(kept) - len(strays), 0)
        events = events.select(kept)
        events.positions = named.pool_positions[events.positions]
        return Arrivals(events, named.places[numbers[kept]], events.timestamps)


class _Named:
    """The events that some envelopes were sent for, numbered through all of them."""

    def __init__(self, envelopes: Sequence[Opened]) -> None:
        named = [each.envelope.copies().named() for each in envelopes]
        sizes = [len(each.envelope.offsets) for each in envelopes]
        self.counts = [len(items) for _, items in named]
        self.places = np.concatenate(list(map(np.arange, self.counts)))
        """Each event's number in its own envelope."""
        self.pool_positions = np.concatenate(
            [(each.first << MESSAGE_BITS) + np.arange(size) for each, size in zip(envelopes, sizes, strict=True)]
        )
        positions, items = map(np.concatenate, zip(*named, strict=True))
        self._codes = _code(positions + np.repeat(np.cumsum(sizes) - sizes, self.counts), items)

    def find(self, positions: Ints | int, items: Ints | int) -> Ints:
        """Their numbers. A message that is now read as a whole stands for its first event, and the other way round."""
        first_of_message = self._codes.searchsorted(_code(positions, NO_INDEX))
        return np.maximum(self._codes.searchsorted(_code(positions, items), "right") - 1, first_of_message)


def _code(positions: Ints | int, items: Ints | int) -> Ints:
    return np.asarray((positions << INDEX_BITS) + items - NO_INDEX)
