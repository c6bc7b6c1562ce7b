"""The envelope in which events travel to the partition of their `key`: decoded, and with their messages and origin."""

import struct
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Raw, Struct
from numpy.typing import NDArray

from connectors.messages import NO_TIMESTAMP, Headers, Messages, no_headers
from detector.decoding.columns import Column, concatenated, lengths_of, pick
from detector.decoding.events import Events, Key
from detector.decoding.identity import NO_INDEX, EventIds, origin_of
from detector.decoding.parts import ELSEWHERE, Indexes, share_out
from detector.errors import UnsafeError
from detector.statelog.codec import decoder_of, encode
from detector.statelog.commit import MergeState
from detector.streams.entries import Floats, Ints

VERSION: Final = 2
RECORD_BYTES: Final = 256_000
# An envelope is cut into records that each begin with this: version, origin, the part's number, the number of parts.
_HEADER: Final = struct.Struct("<BqII")

Point = tuple[int, int]
"""A place in the merged order: a time, and for equal times an origin."""
BEGINNING: Final[Point] = NO_TIMESTAMP, 0
ENDING: Final[Point] = sys.maxsize, 0

# The first release sent one message at a time: 1, its topic, partition, offset, timestamp, key, value and headers.
_Single = tuple[Literal[1], str, int, int, int, bytes | None, bytes | None, tuple[tuple[str, bytes | None], ...]]


class Copies(Struct, array_like=True):
    """Messages, or parts of them. They are read only for a dead letter, or when the config has changed."""

    timestamps: Ints
    keys: list[bytes | None]
    values: list[bytes | None]
    headers: list[list[tuple[str, bytes | None]]] | None
    indexes: list[list[int] | None] | None = None
    """For each message that holds several events, which of them belong here. See `decoding.parts`."""

    @classmethod
    def of(cls, messages: Messages, which: Ints, values: list[bytes | None], indexes: list[Any]) -> "Copies":
        chosen = which.tolist()
        headers = None if messages.headers is no_headers else [list(messages.headers(each)) for each in chosen]
        keys = pick(messages.keys, chosen)
        return cls(messages.timestamps[which], keys, values, headers, indexes if any(indexes) else None)

    def named(self) -> tuple[Ints, Ints]:
        """Each event's message, and its index in that."""
        if not self.indexes:
            return np.arange(len(self.values)), np.full(len(self.values), NO_INDEX)
        items = [[index for index in each if index != ELSEWHERE] if each else [NO_INDEX] for each in self.indexes]
        return np.repeat(np.arange(len(items)), lengths_of(items)), np.array(concatenated(items), np.int64)


class Columns(Struct, array_like=True):
    """The same events, as the first stage decoded them."""

    digest: int
    """Of the settings that decoded them and chose their partition."""
    positions: Ints
    items: Ints
    """Both are empty where each message is one event."""
    keys: list[Key]
    """Each key once,"""
    key_numbers: Ints
    """and which of them each event has."""
    timestamps: Ints
    values: Floats
    fields: list[bytes] | None
    labels: list[bytes] | None
    lags: list[int] | None = None
    """How far each key's clock is behind, if any is."""


class Envelope(Struct, array_like=True):
    """Events of one input partition, for one partition of the repartition topic."""

    topic: str
    partition: int
    offsets: Ints
    packed: Raw
    """The `Copies` of the messages at those offsets."""
    columns: Columns | None = None
    horizon: Point = BEGINNING
    """Every input partition has sent all its events up to here."""
    mark: int = NO_TIMESTAMP
    mark_from: int = 0
    """This input partition's events below this offset count as no later than `mark`, whatever they say."""
    newest: int = NO_TIMESTAMP
    """The highest Kafka timestamp that this input partition has had."""
    era: int = 0
    """If a rollback sent it again: the era that it is for. It means nothing unless that era begins."""

    @property
    def origin(self) -> int:
        return origin_of(self.topic, self.partition)

    def copies(self) -> Copies:
        return _decode_copies(self.packed)  # type: ignore[no-any-return]

    def events(self) -> Events:
        """From its `columns`."""
        columns = self.columns
        assert columns
        count = len(columns.timestamps)
        positions = columns.positions if len(columns.items) else np.arange(count)
        items = columns.items if len(columns.items) else np.full(count, NO_INDEX)
        ids = EventIds(np.full(count, self.origin), self.offsets[positions], items)
        keys, values = Column(columns.keys, columns.key_numbers).values(), columns.values.reshape(count, -1)
        return Events(positions, ids, keys, columns.timestamps, values, columns.fields, columns.labels)

    def sent_times(self) -> Ints:
        """Its `columns`' timestamps, with slow clocks put right."""
        columns = self.columns
        assert columns
        return columns.timestamps + np.array(columns.lags)[columns.key_numbers] if columns.lags else columns.timestamps

    def only(self, chosen: Ints) -> "Envelope":
        """With some of the events that its copies name."""
        (positions, items), (messages, _, indexes) = self.copies().named(), unpack([self])
        parts = share_out(messages.values, indexes, positions[chosen], items[chosen], np.zeros_like(chosen))
        which = positions[chosen][parts.firsts]
        packed = pack(Copies.of(messages, which, parts.values, parts.indexes))
        return Envelope(self.topic, self.partition, self.offsets[which], packed, newest=self.newest)

    def records(self, limit: int) -> list[bytes]:
        """Its bytes, in records of at most `limit`."""
        body, size = encode(self), limit - _HEADER.size
        starts = range(0, len(body), size)
        return [
            _HEADER.pack(VERSION, self.origin, n, len(starts)) + body[at : at + size] for n, at in enumerate(starts)
        ]


def pack(copies: Copies) -> Raw:
    return Raw(encode(copies))


def unpack(envelopes: Sequence[Envelope]) -> tuple[Messages, Ints, list[Indexes]]:
    """The messages of envelopes from one topic, with their origins and the indexes of their events."""
    copies = [each.copies() for each in envelopes]
    headers: list[Headers] = []
    for each in copies if any(each.headers for each in copies) else ():
        headers += each.headers or [()] * len(each.values)
    messages = Messages(
        envelopes[0].topic,
        None,
        np.concatenate([each.offsets for each in envelopes]),
        np.concatenate([each.timestamps for each in copies]),
        concatenated(each.keys for each in copies),
        concatenated(each.values for each in copies),
        headers.__getitem__ if headers else no_headers,
    )
    origins = np.repeat([each.origin for each in envelopes], [len(each.offsets) for each in envelopes])
    return messages, origins, concatenated(each.indexes or [None] * len(each.values) for each in copies)


def still_held(state: MergeState, held: Mapping[int, bytes | None], first: int, count: int) -> NDArray[np.bool_]:
    """Which of an envelope's events a commit had yet to take. `held` is the state's list as a mapping."""
    bits = held.get(first, None if first >= state.read_to else b"")
    return (
        np.ones(count, bool)
        if bits is None
        else np.unpackbits(np.frombuffer(bits + bytes(1), np.uint8), count=count) > 0
    )


class Opened(NamedTuple):
    """An envelope, with the offsets of its first and last records."""

    first: int
    last: int
    envelope: Envelope


Unfinished = dict[int, tuple[int, tuple[bytes, ...]]]
"""By origin, the first offset and the parts of an envelope whose last record is still to come."""

_decode, _decode_copies = decoder_of(Envelope), decoder_of(Copies)
_decode_single = msgspec.msgpack.Decoder(_Single).decode


def open_envelopes(records: Messages, unfinished: Unfinished) -> Iterator[Opened]:
    """The envelopes that end in these records. The rest of one that began before them all is passed over."""
    for offset, value in zip(records.offsets.tolist(), records.values, strict=True):
        try:
            if not value or value[0] != VERSION:
                yield Opened(offset, offset, _from_single(value or b""))
                continue
            _, origin, part, parts = _HEADER.unpack_from(value)
            first, before = (offset, ()) if part == 0 else unfinished.pop(origin, (offset, ()))
            if part == len(before) == parts - 1:
                yield Opened(first, offset, _decode(b"".join([*before, memoryview(value)[_HEADER.size :]])))
            elif part == len(before):
                unfinished[origin] = first, (*before, value[_HEADER.size :])
        except (msgspec.DecodeError, struct.error, ValueError) as error:
            raise UnsafeError(
                f"{records.topic}[{records.partition}] holds a record that this release did not write, at offset "
                f"{offset} ({error}). Run the release that wrote it, or move the group's offset past it."
            ) from None


def _from_single(record: bytes) -> Envelope:
    _, topic, partition, offset, timestamp, key, value, headers = _decode_single(record)
    copies = Copies(np.array([timestamp]), [key], [value], [list(headers)])
    return Envelope(topic, partition, np.array([offset]), pack(copies), newest=timestamp)
