"""The last events that an input partition sent to be repartitioned. They show how far its time has come."""

from typing import Final, NamedTuple

import numpy as np

from detector.streams.entries import ClockInput, Ints, no_ints

TAIL: Final = 512


class Tail(NamedTuple):
    """At most `TAIL` events, in the order of their offsets."""

    offsets: Ints = no_ints()
    timestamps: Ints = no_ints()
    key_hashes: Ints = no_ints()

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self)

    def followed_by(self, entry: ClockInput) -> "Tail":
        """The entry replaces what it overlaps: a checkpoint repeats the whole tail, which may begin in mid-message."""
        first, new = entry.offsets[0], (entry.offsets, entry.timestamps, entry.key_hashes)
        repeated = entry.offsets.searchsorted(first, "right")
        kept = max(self.offsets.searchsorted(first), self.offsets.searchsorted(first, "right") - repeated)
        return Tail(*(np.append(old[:kept], more)[-TAIL:] for old, more in zip(self, new, strict=True)))

    def latest_times(self) -> list[int]:
        """Of each key, sorted."""
        return sorted(dict(zip(self.key_hashes.tolist(), self.timestamps.tolist(), strict=True)).values())
