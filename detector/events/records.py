"""Results as JSON: scored records, and the records of incidents."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from msgspec import Raw, Struct

from connectors.messages import NO_TIMESTAMP
from detector.events.keys import key_text
from detector.fields import IntVector
from detector.scoring.results import (
    FROM_FILE,
    NEW_BASELINE,
    NO_INCIDENT,
    OPENED,
    PARTITION_BITS,
    RECOVERED,
    WARMING,
    Results,
    Sources,
    origin_of,
)

if TYPE_CHECKING:
    from detector.scoring import Scorer

MOST_REASONS = 10
LEAST_SHARE = 0.01
STATUS = np.array(["scored", "warming"], object)
RESOLUTIONS = {RECOVERED: "recovered", NEW_BASELINE: "new_baseline"}


class Reason(Struct, gc=False):
    feature: str
    value: float
    expected: float
    share: float


class Record(Struct, omit_defaults=True, gc=False):
    pipeline: str
    key: str | None
    timestamp: int | None
    topic: str | None
    partition: int | None
    offset: int
    seen: int
    status: str
    score: float
    threshold: float
    """NaN while warming, like `score`; msgspec writes that as null."""
    anomaly: bool
    fields: Raw | None = None
    incident: str | None = None
    why: list[Reason] | None = None


class IncidentRecord(Struct, omit_defaults=True, gc=False):
    incident: str
    status: str
    pipeline: str
    key: str | None
    timestamp: int | None
    topic: str | None
    partition: int | None
    offset: int | None
    reason: str | None = None
    score: float | None = None
    threshold: float | None = None
    why: list[Reason] | None = None


def _key_texts(keys: Sequence[Any]) -> Iterable[str | None]:
    """`key_text` of each key, with no Python call for each where all are plain."""
    try:
        joined = b"\n".join(keys).decode()
    except (TypeError, UnicodeDecodeError):
        return map(key_text, keys)
    texts = joined.split("\n")
    return texts if len(texts) == len(keys) and "hex:" not in joined else map(key_text, keys)


def _times(timestamps: IntVector) -> list[Any]:
    absent = timestamps == NO_TIMESTAMP
    return (np.where(absent, np.array(None), timestamps) if absent.any() else timestamps).tolist()  # type: ignore[no-any-return]


class RecordEncoder:
    def __init__(self, scorer: "Scorer", input_topics: Iterable[str] = ()) -> None:
        self._scorer = scorer
        self._topics = {origin_of(topic, 0) >> PARTITION_BITS: topic for topic in input_topics}
        self._encode = msgspec.json.Encoder().encode

    def records(
        self,
        results: Results,
        keys: Sequence[bytes | None],
        timestamps: IntVector,
        sources: Sources,
        fields: Sequence[Raw] | None = None,
        only_anomalies: bool = False,
    ) -> tuple[IntVector, list[bytes]]:
        """The events that yield a record, and those records."""
        table, (origins, offsets) = results.table, sources
        emitted = table["outcome"] <= WARMING
        indexes = np.flatnonzero(emitted & table["anomaly"] if only_anomalies else emitted)
        if not len(indexes):
            return indexes, []
        if len(indexes) < len(table):
            table, timestamps, origins, offsets = (
                table[indexes],
                timestamps[indexes],
                origins[indexes],
                offsets[indexes],
            )
            chosen = indexes.tolist()
            keys = list(map(keys.__getitem__, chosen))
            fields = fields and list(map(fields.__getitem__, chosen))
        columns = [
            repeat(self._scorer.name),
            _key_texts(keys),
            _times(timestamps),
            *self._places(origins),
            offsets.tolist(),
            table["seen"].tolist(),
            STATUS[table["outcome"]].tolist(),
            *(table[name].tolist() for name in ("score", "threshold", "anomaly")),
            *([fields] if fields else []),
        ]
        in_incident = (table["incident_offset"] != NO_INCIDENT) & (table["incident_change"] <= OPENED)
        if not in_incident.any() and not table["anomaly"].any():
            return indexes, list(map(self._encode, map(Record, *columns)))
        records = list(map(Record, *columns))
        members = np.flatnonzero(in_incident)
        openings = zip(
            table["incident_origin"][members].tolist(), table["incident_offset"][members].tolist(), strict=True
        )
        for i, opening in zip(members.tolist(), openings, strict=True):
            records[i].incident = self._incident_id(*opening)
        anomalies = np.flatnonzero(table["anomaly"])
        for i, reasons in zip(anomalies.tolist(), self._reasons(results, table["detail"][anomalies]), strict=True):
            records[i].why = reasons
        return indexes, list(map(self._encode, records))

    def incidents(
        self, results: Results, keys: Sequence[bytes | None], timestamps: IntVector, sources: Sources
    ) -> tuple[IntVector, list[bytes]]:
        """The events that opened or resolved an incident, and the records that say so."""
        indexes, encoded = np.flatnonzero(results.table["incident_change"]), []
        for i, time in zip(indexes.tolist(), _times(timestamps[indexes]), strict=True):
            result = results.table[i]
            change = int(result["incident_change"])
            record = IncidentRecord(
                self._incident_id(int(result["incident_origin"]), int(result["incident_offset"])),
                "opened" if change == OPENED else "resolved",
                self._scorer.name,
                key_text(keys[i]),
                time,
                *self._place(int(sources.origins[i])),
                int(sources.offsets[i]),
                RESOLUTIONS.get(change),
            )
            if change == OPENED:
                record.score, record.threshold = float(result["score"]), float(result["threshold"])
                (record.why,) = self._reasons(results, np.array([result["detail"]]))
            encoded.append(self._encode(record))
        return indexes, encoded

    def closing(self, address: int, key: bytes | None, reason: str) -> bytes | None:
        """The `resolved` record for an incident that is open in a row, when no event resolves it."""
        opening = self._scorer.open_incident(address)
        if opening is None:
            return None
        incident, name = self._incident_id(*opening), self._scorer.name
        return self._encode(IncidentRecord(incident, "resolved", name, key_text(key), None, None, None, None, reason))

    def _place(self, origin: int) -> tuple[str | None, int | None]:
        if origin == FROM_FILE:
            return None, None
        digest, partition = divmod(origin, 1 << PARTITION_BITS)
        # An incident can outlive its topic's place in the config.
        return self._topics.get(digest) or f"{digest:08x}", partition

    def _places(self, origins: IntVector) -> list[Iterable[Any]]:
        if (origins == origins[0]).all():
            return [repeat(each) for each in self._place(int(origins[0]))]
        distinct, which = np.unique(origins, return_inverse=True)
        return np.array([self._place(origin) for origin in distinct.tolist()], object)[which].T.tolist()  # type: ignore[no-any-return]

    def _incident_id(self, origin: int, offset: int) -> str:
        if origin == FROM_FILE:
            return f"{self._scorer.name}/{offset}"
        topic, partition = self._place(origin)
        return f"{self._scorer.name}/{topic}/{partition}/{offset}"

    def _reasons(self, results: Results, entries: IntVector) -> list[list[Reason]]:
        why, names = results.why[entries], self._scorer.feature_names
        order = np.argsort(-why[:, :, 2], axis=1, kind="stable")[:, :MOST_REASONS]
        ranked = np.take_along_axis(why, order[:, :, None], axis=1)
        ranked[:, :, 2] = ranked[:, :, 2].round(4)
        counts = np.maximum((ranked[:, :, 2] >= LEAST_SHARE).sum(axis=1), 1)
        return [
            [Reason(names[j], *entry) for j, entry in zip(features[:count], rows, strict=False)]
            for features, rows, count in zip(order.tolist(), ranked.tolist(), counts.tolist(), strict=True)
        ]
