"""Entries: the changes that streams go through. The state log stores each as an array, so add fields only at the end.

`offsets` are the events' `log_offsets`, and let a rollback cut an entry at any event.
"""

from typing import Final, Literal

import numpy as np
from msgspec import Struct, field

from detector.decoding.events import Key
from detector.scoring.batch import Incident
from detector.streams.labels import Spans

Action = Literal["reset", "freeze", "unfreeze", "accept"]

# The log's codec reads a column by the type that is written here.
Ints = np.ndarray[tuple[int, ...], np.dtype[np.int64]]
Floats = np.ndarray[tuple[int, ...], np.dtype[np.float64]]

FIELD_SEPARATOR: Final = b"\0"


def no_ints() -> Ints:
    return np.empty(0, np.int64)


class Births(Struct, array_like=True, tag=1):
    """New streams, which have learned nothing."""

    pipeline: str
    ids: Ints
    keys: list[Key]
    offsets: Ints


class Learned(Struct, array_like=True, tag=2):
    """The events that changed their streams, in order."""

    pipeline: str
    ids: Ints
    offsets: Ints
    timestamps: Ints
    values: Floats
    origins: Ints
    """One for all, unless the pipeline is repartitioned."""
    source_offsets: Ints
    """Empty where they equal `offsets`."""
    times: Ints
    """Only in format 1, which had no `Heard`."""
    fields: bytes | None
    """What `include` copied, separated by zero bytes."""
    items: Ints = field(default_factory=no_ints)
    """Each event's index in its message. Empty where no message held several."""
    labels: bytes | None = None
    """What `alert.labels` read, separated by zero bytes."""
    open_from: Ints = field(default_factory=no_ints)
    """With `window`: before each event, every stream's windows below this number closed."""


class Snapshots(Struct, array_like=True, tag=3):
    """Whole streams, as they are at the end of the block."""

    pipeline: str
    ids: Ints
    keys: list[Key]
    active: Ints
    states: bytes
    incidents: list[Incident | None] | None = None
    """None in format 1, where the rows hold them."""
    heard: Ints = field(default_factory=no_ints)
    latest: Ints = field(default_factory=no_ints)
    labels: list[bytes | None] = field(default_factory=list)
    learned_until: Ints = field(default_factory=no_ints)
    earlier_labels: list[Spans] = field(default_factory=list)


class Evictions(Struct, array_like=True, tag=4):
    """Streams that ended."""

    pipeline: str
    ids: Ints
    offset: int


class CommandApplied(Struct, array_like=True, tag=5):
    """An operator's command took effect, before any event of the block."""

    pipeline: str
    id: int
    action: Action
    until: int = 0
    """The event time at which a freeze ends, if it does."""


class ClockInput(Struct, array_like=True, tag=6):
    """What the event clock was told: events, rejected ones too, and ticks."""

    pipeline: str
    offsets: Ints
    timestamps: Ints
    key_hashes: Ints
    is_routed: bool = False
    """The events went on to a repartition topic, so they join the input partition's `Tail` instead."""


class IncidentChanges(Struct, array_like=True, tag=7):
    """The openings, and as None the resolutions, that were published. Other arithmetic would not find them again."""

    pipeline: str
    offsets: Ints
    keys: list[Key]
    incidents: list[Incident | None]


class OpenIncidents(Struct, array_like=True, tag=8):
    """These incidents are open and no others, whatever the rows say."""

    pipeline: str
    keys: list[Key]
    incidents: list[Incident]


class Heard(Struct, array_like=True, tag=9):
    """Events that reached their streams, learned or not. Each column is empty unless a setting needs it."""

    pipeline: str
    offsets: Ints
    ids: Ints
    active: Ints
    """For `idle_ttl`: the clock without its gaps."""
    heard: Ints
    """For `silent_for`: the time from which silence counts,"""
    latest: Ints
    """and the event's own."""


class Silences(Struct, array_like=True, tag=10):
    """Streams that fell silent, or that spoke again."""

    pipeline: str
    offsets: Ints
    ids: Ints
    begin: bool


class WindowsClosed(Struct, array_like=True, tag=11):
    """Every stream's windows below this number closed, with no event to say so."""

    pipeline: str
    offset: int
    open_from: int
    ids: Ints = field(default_factory=no_ints)
    """If there are any, only these streams' windows closed."""


class ClockSaved(Struct, array_like=True, tag=12):
    """The event clock, as it is at the end of the block."""

    pipeline: str
    state: Ints


class Seeded(Struct, array_like=True, tag=13):
    """New streams, which start as their seeds."""

    pipeline: str
    offsets: Ints
    streams: Snapshots


Entry = (
    Births
    | Learned
    | Snapshots
    | Evictions
    | CommandApplied
    | ClockInput
    | IncidentChanges
    | OpenIncidents
    | Heard
    | Silences
    | WindowsClosed
    | ClockSaved
    | Seeded
)


class Journal:
    """One partition's entries since its last commit."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.checkpoint = 0
        """The sequence number of the latest checkpoint, which is the base of whatever is born or saved now."""
