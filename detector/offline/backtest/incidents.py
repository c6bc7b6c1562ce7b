"""A pipeline's incidents, gathered from their openings and resolutions."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from connectors.messages import NO_TIMESTAMP
from detector.decoding.events import Key
from detector.scoring.batch import IncidentChange, ScoredBatch
from detector.streams.clock import milliseconds

FIRST, LAST = -(2**63), 2**63 - 1

PLACE = np.dtype([("stream", "i8"), ("time", "i8"), ("offset", "i8")])
"""Rows that are ordered by stream and then by arrival are in this order too."""
INCIDENT = np.dtype([("opened", PLACE), ("closed", PLACE), ("is_silence", "?")])
"""A silence counts from its stream's last event. One that is still open closes at LAST."""

Moment = tuple[int, int]


class IncidentLog:
    def __init__(self) -> None:
        self._opened: list[tuple[Key, Moment, bool]] = []
        self._closed: list[Moment] = []
        self._open: dict[Key, int] = {}
        self._latest: dict[str, int] = {}
        """By an incident's id, the time of its latest record. An expiry has no time of its own."""

    @property
    def keys(self) -> list[Key]:
        return [key for key, _, _ in self._opened]

    def add(self, batch: ScoredBatch) -> None:
        if ttl := milliseconds(batch.pipeline.streams.idle_ttl):
            times = batch.events.timestamps[batch.results.table["in_incident"]].tolist()
            self._latest.update(zip((each.id for each in batch.incidents), times, strict=True))
        for change in batch.changes:
            if change.resolution is None:
                is_silence = change.incident.cause == "silence"
                self._open[change.key] = len(self._opened)
                self._opened.append(
                    (change.key, (change.last_seen, LAST) if is_silence else _moment(change, FIRST), is_silence)
                )
                self._closed.append((LAST, LAST))
            elif (number := self._open.pop(change.key, None)) is not None:
                _, (began, _), is_silence = self._opened[number]
                latest = self._latest.pop(change.incident.id, began)
                if change.event or change.timestamp != NO_TIMESTAMP:
                    self._closed[number] = _moment(change, LAST)
                else:
                    self._closed[number] = (began + ttl, FIRST) if is_silence else (max(began, latest), LAST)

    def table(self, streams: Mapping[Key, int]) -> NDArray[np.void]:
        """Of dtype INCIDENT, by stream and then by time."""
        rows = [
            ((streams[key], *opened), (streams[key], *closed), is_silence)
            for (key, opened, is_silence), closed in zip(self._opened, self._closed, strict=True)
            if key in streams
        ]
        return np.array(sorted(rows), INCIDENT)


def _moment(change: IncidentChange, offset_if_none: int) -> Moment:
    return change.timestamp, change.event.offset if change.event else offset_if_none
