"""Streams to seeds and back, and the records in which seeds are stored."""

import struct
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Final

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from connectors.messages import NO_TIMESTAMP
from detector.decoding.events import Key
from detector.engine.layout import aligned_zeros
from detector.scoring.batch import Incident
from detector.seeds.notes import RECORD_BYTES, in_lots, key_size
from detector.statelog.commit import LoggedPipeline
from detector.streams.entries import Ints, Snapshots
from detector.streams.labels import Spans
from detector.streams.row import StoredStream
from detector.streams.streams import SILENT, UNBORN, Streams

_HEADER: Final = struct.Struct("<qII")  # the bundle, the part's number, the number of parts
ALWAYS: Final = 1 << 62


class Seed(Struct, array_like=True, gc=False):
    """One stream, outside any partition. By default it has no incident, and nobody has been watching its key."""

    key: Key
    row: bytes
    learned_until: int = NO_TIMESTAMP
    """Its events up to this time are skipped."""
    windows_until: int = NO_TIMESTAMP
    """Its windows go on if the partition's first event is no later than this. Otherwise the gap was not watched."""
    incident: Incident | None = None
    heard: int = UNBORN
    latest: int = NO_TIMESTAMP
    labels: bytes | None = None
    earlier_labels: Spans = []


class Bundle(Struct, array_like=True):
    """Seeds of one pipeline."""

    pipeline: LoggedPipeline
    seeds: list[Seed]


def whole_seeds(saved: Snapshots) -> Iterator[Seed]:
    """For streams that go straight on elsewhere."""
    columns = saved.incidents or [], saved.heard.tolist(), saved.latest.tolist()
    for seed, incident, heard, latest in zip(bare_seeds(saved), *columns, strict=True):
        yield replace(seed, windows_until=ALWAYS, incident=incident, heard=heard, latest=latest)


def bare_seeds(saved: Snapshots) -> Iterator[Seed]:
    """Only what the streams have learned, and their labels."""
    size = len(saved.states) // max(len(saved.keys), 1)
    until = saved.learned_until.tolist() or [NO_TIMESTAMP] * len(saved.keys)
    labels, earlier = saved.labels or [None] * len(saved.keys), saved.earlier_labels or [[]] * len(saved.keys)
    for i, key in enumerate(saved.keys):
        yield Seed(key, saved.states[i * size : (i + 1) * size], until[i], labels=labels[i], earlier_labels=earlier[i])


def snapshots_of(streams: Streams, rows: Ints) -> Iterator[Snapshots]:
    """A few at a time."""
    step = max(RECORD_BYTES // streams.table.row_bytes, 1)
    return (streams.snapshot(rows[start : start + step]) for start in range(0, len(rows), step))


def bundle_up(pipeline: LoggedPipeline, seeds: Iterable[Seed]) -> Iterator[tuple[int, list[Key], list[bytes]]]:
    """Each bundle's id, keys and records."""
    pipeline = replace(pipeline, start_from=None)
    for lot in in_lots(seeds, lambda seed: len(seed.row) + key_size(seed.key)):
        bundle, body = uuid.uuid4().int >> 65, msgspec.msgpack.encode(Bundle(pipeline, lot))
        starts = range(0, len(body), 2 * RECORD_BYTES)
        records = [_HEADER.pack(bundle, n, len(starts)) + body[at : at + starts.step] for n, at in enumerate(starts)]
        yield bundle, [seed.key for seed in lot], records


def bundle_of(record: bytes) -> int:
    return int(_HEADER.unpack_from(record)[0])


def open_bundle(records: Sequence[bytes]) -> Bundle | None:
    """None until its last record is there."""
    if len(records) < _HEADER.unpack_from(records[0])[2]:
        return None
    return msgspec.msgpack.decode(b"".join(memoryview(each)[_HEADER.size :] for each in records), type=Bundle)


def carried_over(bundle: Bundle, seeds: list[Seed], threshold_kind: str, streams: Streams) -> list[Seed]:
    """With rows for these streams' settings and this release."""
    scorer, layout, width = streams.scorer, bundle.pipeline.layout, streams.table.row_bytes
    assert not isinstance(layout, str)
    stored = np.frombuffer(b"".join(seed.row for seed in seeds), np.uint8).reshape(len(seeds), -1)
    rows = aligned_zeros(len(seeds) * width).reshape(len(seeds), width)
    rows[:] = streams.row.carry_over(StoredStream(layout, bundle.pipeline.windows), stored)
    scorer.adopt(rows.ctypes.data + width * np.arange(len(seeds)), [seed.key for seed in seeds], threshold_kind)
    scorer.row.stored[0].within(rows)["incidents.muted"][[seed.heard == SILENT for seed in seeds]] = True
    return [replace(seed, row=row.tobytes()) for seed, row in zip(seeds, rows, strict=True)]


def as_snapshots(seeds: Sequence[Seed], streams: Streams) -> Snapshots:
    """New streams. None expires before its first event."""
    blank, split = streams.row.blank.tobytes(), streams.row.windows_at
    began = streams.clock.earliest if streams.clock else NO_TIMESTAMP
    rows = (seed.row if seed.windows_until >= began else seed.row[:split] + blank[split:] for seed in seeds)
    heard, latest, until = np.array([(seed.heard, seed.latest, seed.learned_until) for seed in seeds], np.int64).T
    return Snapshots(
        streams.name,
        streams.next_id + np.arange(len(seeds)),
        [seed.key for seed in seeds],
        np.full(len(seeds), UNBORN),
        b"".join(rows),
        [seed.incident for seed in seeds],
        heard,
        latest,
        [seed.labels for seed in seeds],
        until,
        [seed.earlier_labels for seed in seeds],
    )
