"""Packs events into envelopes, one for each partition of the repartition topic that some of their keys belong to."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import count
from typing import Any

import numpy as np

from connectors.messages import Messages
from connectors.murmur2 import murmur2
from detector.cluster.envelope import RECORD_BYTES, Columns, Copies, Envelope, pack
from detector.cluster.outbox import Outbox
from detector.decoding.columns import pick
from detector.decoding.decoder import Decoder
from detector.decoding.events import Events, Key
from detector.decoding.identity import NO_INDEX, PARTITION_BITS
from detector.decoding.parts import Indexes, Parts, share_out
from detector.records.write import Write
from detector.settings import PipelineSettings
from detector.streams.entries import Ints, no_ints
from detector.worker.progress import timeline_of


class Router:
    """One pipeline's repartition topic, and which key goes where in it."""

    def __init__(self, pipeline: PipelineSettings, decoder: Decoder, topic: str, partitions: int, limit: int) -> None:
        self.settings, self.decoder, self.timeline = pipeline, decoder, timeline_of(pipeline)
        self._topic, self.partitions, self._limit = topic, partitions, min(limit, RECORD_BYTES)
        self.digest = int.from_bytes(blake2b(f"{partitions} {pipeline.model_dump_json()}".encode()).digest()[:7])
        self._place = lru_cache(maxsize=1 << 17)(lambda key: murmur2(key or b"") % partitions)

    def partitions_of(self, keys: Sequence[Key]) -> Ints:
        return self._routes_of(keys)[0]

    def send(
        self,
        events: Events,
        messages: Messages,
        indexes: Sequence[Indexes] | None,
        outbox: Outbox,
        lags: Mapping[Key, int] | None = None,
        **notes: Any,
    ) -> int:
        """Gives the bytes sent. `indexes` are for messages that came in envelopes. `notes` are the envelopes' own."""
        targets, namesakes = self._routes_of(events.keys)
        if indexes is None:
            parts = self.decoder.divide(self.settings.name, messages, events, targets)
        else:
            parts = share_out(messages.values, indexes, events.positions, events.ids.items, targets)
        pairs = targets << PARTITION_BITS | events.ids.origins % (1 << PARTITION_BITS)
        of_events, nbytes = _groups(pairs), 0
        of_parts = of_events if len(parts.firsts) == len(events) else _groups(pairs[parts.firsts])
        for rows, part_rows in zip(of_events, of_parts, strict=True):
            target, source = divmod(int(pairs[rows[0]]), 1 << PARTITION_BITS)
            positions = events.positions[parts.firsts[part_rows]]
            packed = pack(_copies(messages, positions, parts, part_rows))
            columns = self._columns(events, rows, namesakes[rows], positions)
            columns.lags = [lags.get(key, 0) for key in columns.keys] if lags else None
            envelope = Envelope(messages.topic or "", source, messages.offsets[positions], packed, columns, **notes)
            records = envelope.records(self._limit)
            outbox.writes.append(Write(self._topic, [None] * len(records), records, target))
            nbytes += sum(map(len, records))
        return nbytes

    def _routes_of(self, keys: Sequence[Key]) -> tuple[Ints, Ints]:
        """Each event's partition, and the first event that has its key."""
        firsts: dict[Key, int] = {}
        namesakes = np.fromiter(map(firsts.setdefault, keys, count()), np.int64, len(keys))
        places = np.empty(len(keys), np.int64)
        places[list(firsts.values())] = list(map(self._place, firsts))
        return places[namesakes], namesakes

    def _columns(self, events: Events, rows: Ints, namesakes: Ints, positions: Ints) -> Columns:
        """Of the events in these rows, whose messages are at these positions."""
        firsts, key_numbers = np.unique(namesakes, return_inverse=True)
        items = events.ids.items[rows]
        are_whole = (items == NO_INDEX).all()
        fields, labels = (
            None if each is None else pick(each, rows.tolist()) for each in (events.fields, events.labels)
        )
        return Columns(
            self.digest,
            no_ints() if are_whole else positions.searchsorted(events.positions[rows]),
            no_ints() if are_whole else items,
            pick(events.keys, firsts.tolist()),
            key_numbers,
            events.timestamps[rows],
            events.values.take(rows, axis=0),
            fields,
            labels,
        )


def _groups(labels: Ints) -> list[Ints]:
    """The rows that have each label, in order."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else []


def _copies(messages: Messages, positions: Ints, parts: Parts, rows: Ints) -> Copies:
    chosen = rows.tolist()
    return Copies.of(messages, positions, pick(parts.values, chosen), pick(parts.indexes, chosen))
