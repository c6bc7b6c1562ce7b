"""What `alert.labels` read from the last event in each window."""

import numpy as np

from detector.decoding.events import Events, Key
from detector.streams.entries import Ints


class WindowLabels(dict[Key, dict[int, bytes]]):
    """By key and window number, from each stream's last closed window that had an event.

    A stream's latest labels would not do: how many later events come before a window closes depends on ticks.
    """

    def note(self, events: Events, added: Ints, rows: Ints, every: int) -> None:
        """`added` are the events that joined a window, and `rows` has each event's stream."""
        assert events.labels is not None
        numbers = events.timestamps // every
        order = added[np.lexsort((numbers[added], rows[added]))]
        lasts = order[(np.diff(rows[order], append=-1) != 0) | (np.diff(numbers[order], append=0) != 0)]
        for last, number in zip(lasts.tolist(), numbers[lasts].tolist(), strict=True):
            self.setdefault(events.keys[last], {})[number] = events.labels[last]

    def close(self, key: Key, number: int) -> bytes | None:
        """An empty window has the labels of the one before."""
        windows = self.get(key, {})
        if not (closed := sorted(each for each in windows if each <= number)):
            return None
        for older in closed[:-1]:
            del windows[older]
        return windows[closed[-1]]
