"""What the state log says. Structs are stored as MessagePack arrays, so a field's place is part of the format."""

from typing import Any, Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from connectors.messages import NO_TIMESTAMP

Action = Literal["reset", "freeze", "unfreeze"]


def pack(column: NDArray[Any]) -> bytes:
    """A column of numbers as little-endian bytes."""
    return column.astype(column.dtype.newbyteorder("<"), copy=False).tobytes()


def integers(column: bytes) -> NDArray[np.int64]:
    return np.frombuffer(column, "<i8").astype(np.int64)


def floats(column: bytes) -> NDArray[np.float64]:
    return np.frombuffer(column, "<f8").astype(np.float64)


class Declaration(Struct, array_like=True, frozen=True):
    """All that is needed to build a pipeline again."""

    name: str
    version: int
    fingerprint: str
    settings: str
    start_from: bytes | None
    layout: str
    revisions: str


class Checkpoint(Struct, array_like=True, tag=0):
    """The pipelines from here on. It opens its share, and a restore may begin with it."""

    pipelines: list[Declaration]


class Births(Struct, array_like=True, tag=1):
    pipeline: str
    ids: bytes
    keys: list[bytes | None]
    offsets: bytes


class Rows(Struct, array_like=True, tag=2):
    """The events that changed their streams, in order."""

    pipeline: str
    ids: bytes
    offsets: bytes
    timestamps: bytes
    values: bytes
    origins: bytes
    """One for all, unless the pipeline is repartitioned."""
    source_offsets: bytes
    """Empty where they equal `offsets`."""
    times: bytes
    """The event clock at each row. Empty without `idle_ttl`."""
    fields: bytes | None
    """What `include` copied, separated by zero bytes."""


class Snapshots(Struct, array_like=True, tag=3):
    """Whole streams, as they are at the end of the share."""

    pipeline: str
    ids: bytes
    keys: list[bytes | None]
    active: bytes
    states: bytes


class Evictions(Struct, array_like=True, tag=4):
    pipeline: str
    ids: bytes
    offset: int


class Steered(Struct, array_like=True, tag=5):
    """An operator's command took effect, before any row of the share."""

    pipeline: str
    id: int
    action: Action


class Ticks(Struct, array_like=True, tag=6):
    """What the event clock was told, rejected events included. Only a rewind into the middle of a share needs it."""

    pipeline: str
    offsets: bytes
    timestamps: bytes
    speakers: bytes


StreamEntry = Births | Rows | Snapshots | Evictions | Steered | Ticks
Entry = Checkpoint | StreamEntry


class Place(Struct, array_like=True, frozen=True):
    """Where a share begins."""

    sequence: int
    offset: int
    """In the state topic: at or before its first record."""
    written: int
    """Bytes of entries before it."""


class Era(Struct, array_like=True, frozen=True):
    """A stretch of the log in which input offsets only rise. Each rewind starts one."""

    id: int
    """The sequence number of its first share."""
    learned_to: int
    """It began with the models as they were at this input offset,"""
    resumed_at: int
    """and went on from this one."""


class ClockState(Struct, array_like=True, frozen=True):
    started: int = NO_TIMESTAMP
    now: int = NO_TIMESTAMP
    previous: int = NO_TIMESTAMP
    speaker: int = -1
    lead: int = 0
    doubted: int = 0


class PipelineMark(Struct, array_like=True, frozen=True):
    name: str
    version: int
    fingerprint: str
    repartitions: bool
    streams: int
    nbytes: int
    clock: ClockState
    failures: int
    """Events in a row on which a step broke."""


class Identity(Struct, array_like=True, frozen=True):
    """Fixed when a log is begun."""

    log_id: str
    group: str
    topic_id: str
    partitions: int
    first_offset: int


class Commit(Struct, array_like=True, frozen=True):
    """Ends a partition's share of a transaction."""

    identity: Identity
    offset: int
    """The next input offset."""
    copied: int
    """Input below this offset has been repartitioned. A rollback leaves it alone."""
    commands: int
    """The next offset in the command topic."""
    written: int
    floor: Place
    """A restore begins here."""
    checkpoint: Place
    era: Era
    pipelines: list[PipelineMark]
    staging: int = 0
    """The id of the era that this share prepares. Its entries count only once a commit of that era follows."""
    newest: int = NO_TIMESTAMP
    """The highest Kafka timestamp of all the input ever read. A rollback leaves it alone."""
