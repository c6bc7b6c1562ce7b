"""The last events that an input partition sent to be repartitioned. They show how far its time has come."""

from typing import Final, NamedTuple

import numpy as np

from detector.decoding.events import Events
from detector.streams.clock import hash_keys
from detector.streams.entries import ClockInput, Ints, no_ints

TAIL: Final = 512


class Tail(NamedTuple):
    """At most `TAIL` events, in the order of their offsets."""

    offsets: Ints = no_ints()
    timestamps: Ints = no_ints()
    key_hashes: Ints = no_ints()

    @staticmethod
    def of(events: Events) -> "Tail":
        return Tail(events.log_offsets[-TAIL:], events.timestamps[-TAIL:], hash_keys(events.keys[-TAIL:]))

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self)

    def entry(self, pipeline: str) -> ClockInput:
        return ClockInput(pipeline, *self, is_routed=True)

    def followed_by(self, entry: ClockInput) -> "Tail":
        """The entry replaces whatever it overlaps, since a checkpoint repeats the whole tail."""
        kept, new = self.offsets.searchsorted(entry.offsets[0]), (entry.offsets, entry.timestamps, entry.key_hashes)
        return Tail(*(np.append(old[:kept], more)[-TAIL:] for old, more in zip(self, new, strict=True)))

    def latest_times(self) -> list[int]:
        """Of each key, sorted."""
        return sorted(dict(zip(self.key_hashes.tolist(), self.timestamps.tolist(), strict=True)).values())
