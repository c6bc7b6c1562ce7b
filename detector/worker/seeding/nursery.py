"""Bears one pipeline's streams in one partition from their seeds."""

import logging
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Final

import numpy as np
from msgspec.structs import replace

from connectors.interface import Partition
from detector.cluster.outbox import Outbox
from detector.decoding.events import Events, Key
from detector.scoring.batch import IncidentChange
from detector.seeds.bundles import ALWAYS, Bundle, Seed, as_snapshots, carried_over
from detector.seeds.catalogue import Shelf
from detector.seeds.notes import Taken, in_lots, key_size
from detector.statelog.pipelines import Scorers, settings_in
from detector.streams.commands import obey
from detector.streams.entries import Seeded
from detector.streams.planner import Budget
from detector.streams.streams import Streams
from detector.streams.table import ABSENT
from detector.worker.seeding.watch import Clearance, Watch

logger = logging.getLogger(__name__)

MOST_BYTES: Final = 4 << 20
"""Of seeds that one partition logs in a transaction."""


class Nursery:
    """A new key's event waits until the notes have been read, the key is this partition's, and its seed has come."""

    def __init__(self, streams: Streams, here: Partition, watch: Watch, scorers: Scorers, budget: Budget) -> None:
        self._streams, self._here, self._watch, self._scorers, self._budget = streams, here, watch, scorers, budget
        self.is_ours: Callable[[str, Key], bool | None] = lambda pipeline, key: True
        """Whether a key belongs to this partition. None while that is open."""
        self.is_waiting = self.is_stalled = False
        """One of the events last offered must wait, and the very first."""
        self._clearance = Clearance(watch)
        self._seeds: dict[Key, tuple[Shelf, Seed | None]] = {}
        """Those that were asked for, and are None until they come."""
        self._taken: set[tuple[Shelf, Key]] = set()
        self._shelves_seen, self._first_view = 0, 0
        self._replacing: dict[Key, None] = {}
        self._has_warned = False

    @property
    def nbytes(self) -> int:
        return len(self._seeds) * self._streams.table.stream_bytes

    def ready(self, events: Events) -> int:
        """How many of the events need wait for nothing."""
        table, count = self._streams.table, len(events)
        self.is_waiting = self.is_stalled = False
        if table.has_all(events.keys):
            return count
        new = np.flatnonzero(table.find_all(events.keys) == ABSENT)
        if events.log_offsets[new[-1]] >= self._clearance.below:
            self._clearance.extend(int(events.log_offsets[-1]) + 1)
        count = int(new[events.log_offsets[new] >= self._clearance.below].min(initial=count))
        has_seeds = self._watch.topic.catalogue.has_seeds(self._streams.name, self._streams.scorer.settings.version)
        firsts, wanted = {events.keys[i]: i for i in reversed(new.tolist())}, defaultdict(list)
        seeded: list[int] = []
        room, unseeded = (self._streams.scorer.settings.streams.max or sys.maxsize) - len(table), 0
        for key, i in sorted(firsts.items(), key=lambda each: each[1]):
            is_ours = self.is_ours(self._streams.name, key)
            shelf = self._shelf_of(key) if has_seeds and is_ours else None
            if not shelf:
                self._seeds.pop(key, None)
                unseeded += 1
            elif 0 < room - len(seeded) <= unseeded and events.positions[i] != events.positions[0]:
                # Whether it fits under the cap depends on what becomes of the new keys before it.
                count = min(count, i)
                break
            elif self._seeds.get(key, (None,))[0] is not shelf and self._reserve(key, shelf):
                wanted[shelf].append(key)
            if is_ours is None or (key in self._seeds and self._seeds[key][1] is None):
                count = min(count, i)
            seeded += [i] * (key in self._seeds)
        self._wish(wanted)
        self.is_waiting = count < len(events)
        # A message is taken whole.
        self.is_stalled = self.is_waiting and events.positions[count] == events.positions[0]
        later = (i for i in seeded[self._at_a_time :] if events.positions[i] != events.positions[0])
        return min(count, next(later, count))

    def sow(self, events: Events, outbox: Outbox) -> None:
        """Before these events are learned."""
        if self._seeds and len(events):
            table, firsts = (
                self._streams.table,
                dict(zip(events.keys[::-1], events.log_offsets[::-1].tolist(), strict=True)),
            )
            keys = [key for key in dict.fromkeys(events.keys) if key in self._seeds and table.find(key) == ABSENT]
            self._bear({key: self._seeds.pop(key) for key in keys}, [firsts[key] for key in keys], outbox)

    def tend(self, position: int, outbox: Outbox) -> list[IncidentChange]:
        """Deal with seeds whose keys have streams already. Gives the incidents of those that are replaced."""
        streams, table = self._streams, self._streams.table
        # Before that view, a seed that the last owner used up may still seem new.
        self._first_view = self._first_view or self._watch.ask()
        if self._watch.view.number < self._first_view:
            return []
        self._take_up(self._new_shelves(), position, outbox)
        come = [key for key in self._replacing if key not in self._seeds or self._seeds[key][1]][: self._at_a_time]
        seeds = {key: self._seeds.pop(key) for key in come if key in self._seeds and table.find(key) != ABSENT}
        for key in come:
            del self._replacing[key]
        for key, (shelf, seed) in seeds.items():
            assert seed
            if streams.clock and streams.clock.now > seed.learned_until:
                # The open windows hold events that are later than the seed.
                split = streams.row.windows_at
                row = seed.row[:split] + table.state(table.find(key))[split:].tobytes()
                seed = replace(seed, labels=streams.labels.latest.get(key), earlier_labels=streams.labels.earlier(key))
                seeds[key] = shelf, replace(seed, row=row, windows_until=ALWAYS, heard=streams.clock.now)
        resolved = obey(streams, seeds, "reset")
        self._bear(seeds, [position] * len(seeds), outbox, is_replacing=True)
        return resolved

    @property
    def _at_a_time(self) -> int:
        return max(MOST_BYTES // self._streams.table.row_bytes, 1)

    def _shelf_of(self, key: Key) -> Shelf | None:
        settings = self._streams.scorer.settings
        shelf = self._watch.topic.catalogue.find(settings.name, settings.version, key, self._here)
        return None if (shelf, key) in self._taken else shelf

    def _reserve(self, key: Key, shelf: Shelf) -> bool:
        """A stream that only moves is established, and comes before the limits."""
        streams = self._streams
        under_cap = (streams.scorer.settings.streams.max or sys.maxsize) > len(streams) + len(self._seeds)
        if shelf.note.purpose != "moved" and not (under_cap and self._budget.memory >= streams.table.stream_bytes):
            return False
        self._seeds[key], self._budget.memory = (shelf, None), self._budget.memory - streams.table.stream_bytes
        return True

    def _new_shelves(self) -> list[Shelf]:
        shelves = self._watch.topic.catalogue.shelves
        new, self._shelves_seen = shelves[self._shelves_seen :], len(shelves)
        return [shelf for shelf in new if shelf.note.pipeline == self._streams.name]

    def _take_up(self, shelves: Iterable[Shelf], position: int, outbox: Outbox) -> None:
        unused, wanted = [], defaultdict(list)
        for shelf in shelves:
            for key in shelf.note.keys:
                if self._streams.table.find(key) == ABSENT or self._shelf_of(key) is not shelf:
                    continue
                purpose = shelf.note.purpose
                if purpose == "replacing" or (purpose == "moved" and self.is_ours(shelf.note.pipeline, key)):
                    self._seeds[key], self._replacing[key] = (shelf, None), None
                    wanted[shelf].append(key)
                elif purpose == "learned" or (purpose == "dormant" and shelf.is_from(self._here)):
                    unused.append((shelf, key, position))
        self._wish(wanted)
        self._use_up(unused, outbox)

    def _wish(self, wanted: dict[Shelf, list[Key]]) -> None:
        for shelf, keys in wanted.items():
            self._watch.wish(shelf.note, partial(self._receive, shelf, set(keys)))

    def _receive(self, shelf: Shelf, keys: set[Key], bundle: Bundle | None) -> None:
        streams, keys = self._streams, {key for key in keys if self._seeds.get(key, (None,))[0] is shelf}
        if not keys:
            return
        if bundle is None:
            fault = "the seed topic no longer holds them"
        elif not (fault := self._scorers.differences(bundle.pipeline, streams.scorer.settings)):
            seeds, kind = (
                [seed for seed in bundle.seeds if seed.key in keys],
                settings_in(bundle.pipeline).threshold.kind,
            )
            self._seeds |= {seed.key: (shelf, seed) for seed in carried_over(bundle, seeds, kind, streams)}
            return
        if not self._has_warned:
            logger.warning('Streams of "%s" in %s start without their seeds: %s.', streams.name, self._here, fault)
        self._has_warned = True
        self._taken.update((shelf, key) for key in keys)
        for key in keys:
            del self._seeds[key]

    def _bear(
        self,
        seeds: dict[Key, tuple[Shelf, Seed | None]],
        positions: list[int],
        outbox: Outbox,
        is_replacing: bool = False,
    ) -> None:
        """Each at its own position, so that a rollback to before it undoes the birth.

        That frees the seed again, but `learn --replace` is undone for good, like a command.
        """
        come = [(shelf, seed, at) for (shelf, seed), at in zip(seeds.values(), positions, strict=True) if seed]
        if come:
            born = as_snapshots([seed for _, seed, _ in come], self._streams)
            self._streams.change(Seeded(self._streams.name, np.array([at for _, _, at in come]), born))
            final = {shelf for shelf, _, _ in come if is_replacing and shelf.note.purpose == "replacing"}
            self._use_up([(shelf, seed.key, -1 if shelf in final else at) for shelf, seed, at in come], outbox)
            outbox.counts.seeded[self._streams.name] += len(come)

    def _use_up(self, seeds: list[tuple[Shelf, Key, int]], outbox: Outbox) -> None:
        self._taken.update((shelf, key) for shelf, key, _ in seeds)
        outbox.writes += self._watch.topic.say(
            Taken(*self._here, [(shelf.note.bundle, key, at) for shelf, key, at in lot])
            for lot in in_lots(seeds, lambda each: key_size(each[1]))
        )
