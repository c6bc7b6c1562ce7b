"""Parts of a pipeline's events."""

import numpy as np
from numpy.typing import NDArray

from detector.events.batch import Events, Rejection
from detector.events.columns import pick


def select(events: Events, indexes: NDArray[np.int64]) -> Events:
    """Some of the events, with nothing rejected or skipped."""
    chosen = indexes.tolist()
    fields = None if events.fields is None else pick(events.fields, chosen)
    return Events(
        events.positions[indexes], pick(events.keys, chosen), events.timestamps[indexes], events.values[indexes], fields
    )


def exclude(events: Events, unwanted: NDArray[np.bool_], reason: str, error: str) -> Events:
    """The same events, with the unwanted ones among the rejected."""
    if not unwanted.any():
        return events
    rest = select(events, np.flatnonzero(~unwanted))
    rest.rejected = events.rejected + [Rejection(each, reason, error) for each in events.positions[unwanted].tolist()]
    rest.skipped = events.skipped
    return rest
