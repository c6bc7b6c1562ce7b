"""What `alert.labels` read from each stream's events, for its silences and its windows."""

from collections.abc import Iterable
from typing import Final

from detector.decoding.events import Key

NO_LABELS: Final = b"{}"
LATE: Final = 1 << 62
"""In place of a window's number, for an event that joined none."""

Spans = list[tuple[int, bytes]]
"""In rising order: a window's number, and the labels of the windows below it, back to the span before."""


class Labels:
    """A window has those of the last event that came for it, or for an earlier one.

    The stream's latest would not do, since ticks decide how many later events come before a window closes.
    """

    def __init__(self) -> None:
        self.latest: dict[Key, bytes] = {}
        self._earlier: dict[Key, Spans] = {}
        """Only for streams whose labels have changed since their oldest open window."""
        self.earlier_bytes = 0

    def earlier(self, key: Key) -> Spans:
        return self._earlier.get(key, [])

    def note(self, events: Iterable[tuple[Key, bytes, int]]) -> None:
        """Each event's key, labels and window."""
        latest, earlier = self.latest, self._earlier
        for key, labels, number in events:
            if labels != latest.get(key, NO_LABELS) or (key in earlier and number < earlier[key][-1][0]):
                spans = [*self.earlier(key), (LATE, latest.get(key, NO_LABELS))]
                at = next(i for i, (below, _) in enumerate(spans) if below >= number)
                self.put(key, labels, spans[:at] + [(number, spans[at][1])] * (spans[at][1] != labels))

    def close(self, key: Key, number: int) -> bytes:
        """A window's labels. Those of earlier ones are forgotten."""
        if (spans := self.earlier(key)) and spans[0][0] <= number:
            self.put(key, self.latest[key], spans := [span for span in spans if span[0] > number])
        return spans[0][1] if spans else self.latest.get(key, NO_LABELS)

    def put(self, key: Key, latest: bytes | None, earlier: Spans) -> None:
        """None forgets the stream."""
        self.earlier_bytes += _size(earlier) - _size(self._earlier.pop(key, []))
        if earlier:
            self._earlier[key] = earlier
        if latest:
            self.latest[key] = latest
        else:
            self.latest.pop(key, None)


def _size(spans: Spans) -> int:
    return sum(len(labels) for _, labels in spans)
