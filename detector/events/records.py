"""Results as JSON: scored records, and the records of incidents."""

import io
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from msgspec import Raw, Struct

from connectors.messages import NO_TIMESTAMP
from detector.alerting.incident import NEW_BASELINE, OPENED, RECOVERED
from detector.engine import Instance
from detector.events.keys import key_text
from detector.events.record_text import MOST_FIXED_BYTES, RecordText, as_array
from detector.fields import IntVector
from detector.scoring.results import (
    FROM_FILE,
    NO_INCIDENT,
    PARTITION_BITS,
    RESULT,
    WARMING,
    Results,
    Sources,
    origin_of,
)

if TYPE_CHECKING:
    from detector.scoring import Scorer

MOST_REASONS = 10
LEAST_SHARE = 0.01
RESOLUTIONS = {RECOVERED: "recovered", NEW_BASELINE: "new_baseline"}


class Reason(Struct, gc=False):
    feature: str
    value: float
    expected: float
    share: float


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


def _with_member(record: bytes, name: bytes, value: bytes | Raw) -> bytes:
    return b'%b,"%b":%b}' % (record[:-1], name, value)


class RecordEncoder:
    def __init__(self, scorer: "Scorer", input_topics: Iterable[str] = ()) -> None:
        self._scorer = scorer
        self._topics = {origin_of(topic, 0) >> PARTITION_BITS: topic for topic in input_topics}
        encoder = msgspec.json.Encoder()
        self._encode, self._encode_lines = encoder.encode, encoder.encode_lines
        self._head = as_array(b'{"pipeline":%b,"key":' % self._encode(scorer.name))
        self._text = Instance(RecordText())
        self._write = self._text.kernel("write")
        zero = np.zeros(1, np.int64)
        self._common_part(np.zeros(1, RESULT), [None], zero, zero, zero)  # compiles now, not inside a consumer group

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
        records = self._common_part(table, keys, timestamps, origins, offsets)
        if fields:
            records = list(map(_with_member, records, repeat(b"fields"), fields))
        members = np.flatnonzero((table["incident_offset"] != NO_INCIDENT) & (table["incident_change"] <= OPENED))
        for i, opening in zip(
            members.tolist(), table[members][["incident_origin", "incident_offset"]].tolist(), strict=True
        ):
            records[i] = _with_member(records[i], b"incident", self._encode(self._incident_id(*opening)))
        if len(anomalies := np.flatnonzero(table["anomaly"])):
            for i, reasons in zip(anomalies.tolist(), self._reasons(results, table["detail"][anomalies]), strict=True):
                records[i] = _with_member(records[i], b"why", self._encode(reasons))
        return indexes, records

    def _common_part(
        self, table: Any, keys: Sequence[bytes | None], timestamps: IntVector, origins: IntVector, offsets: IntVector
    ) -> list[bytes]:
        if (origins == origins[0]).all():
            distinct, place_of = origins[:1], np.zeros(len(table), np.int64)
        else:
            distinct, place_of = np.unique(origins, return_inverse=True)
        places = list(map(self._place_text, distinct.tolist()))
        key_lines = self._encode_lines(_key_texts(keys))
        # msgspec writes NaN, which both are while warming, as null.
        number_lines = self._encode_lines(np.column_stack((table["score"], table["threshold"])).ravel().tolist())
        each = len(self._head) + max(map(len, places)) + MOST_FIXED_BYTES
        out = np.empty(len(table) * each + len(key_lines) + len(number_lines), np.uint8)
        lengths = np.empty(len(table), np.int64)
        size = self._write(
            self._head,
            as_array(key_lines),
            np.array(timestamps, np.int64),
            as_array(b"".join(places)),
            np.cumsum([0, *map(len, places)]),
            place_of,
            np.array(offsets, np.int64),
            table,
            as_array(number_lines),
            out,
            lengths,
        )
        return list(map(io.BytesIO(out[:size].data).read, lengths.tolist()))

    def incidents(
        self, results: Results, keys: Sequence[bytes | None], timestamps: IntVector, sources: Sources
    ) -> tuple[IntVector, list[bytes]]:
        """The events that opened or resolved an incident, and the records that say so."""
        indexes, encoded = np.flatnonzero(results.table["incident_change"]), []
        for i, time in zip(indexes.tolist(), timestamps[indexes].tolist(), strict=True):
            result = results.table[i]
            change = int(result["incident_change"])
            record = IncidentRecord(
                self._incident_id(int(result["incident_origin"]), int(result["incident_offset"])),
                "opened" if change == OPENED else "resolved",
                self._scorer.name,
                key_text(keys[i]),
                None if time == NO_TIMESTAMP else time,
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

    def _place_text(self, origin: int) -> bytes:
        topic, partition = map(self._encode, self._place(origin))
        return b',"topic":%b,"partition":%b,"offset":' % (topic, partition)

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
