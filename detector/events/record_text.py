"""Lay out the part of a scored record that every event has. It costs a third of building an object for each.

msgspec writes whatever needs escaping or rounding, a column at a time with a line for each value.
"""

from typing import Final

import numpy as np
from numpy.typing import NDArray

from connectors.messages import NO_TIMESTAMP
from detector.engine.addresses import address_of, copy_bytes
from detector.fields import Bytes, Component, IntVector
from detector.scoring.results import SCORED


def as_array(text: bytes | bytearray) -> Bytes:
    return np.frombuffer(text, np.uint8)


NEWLINE: Final = ord("\n")
ZERO: Final = ord("0")
MINUS: Final = ord("-")
NULL = as_array(b"null")
TIMESTAMP = as_array(b',"timestamp":')
SEEN = as_array(b',"seen":')
STATUS_SCORED = as_array(b',"status":"scored","score":')
STATUS_WARMING = as_array(b',"status":"warming","score":')
THRESHOLD = as_array(b',"threshold":')
ANOMALY = as_array(b',"anomaly":true')
NO_ANOMALY = as_array(b',"anomaly":false')
FIELDS = as_array(b',"fields":')
END = as_array(b"}")
POWERS_OF_TEN = 10 ** np.arange(19, dtype=np.uint64)
TEN = np.uint64(10)
MOST_FIXED_BYTES: Final = 3 * 20 + sum(map(len, (TIMESTAMP, SEEN, STATUS_WARMING, THRESHOLD, NO_ANOMALY, FIELDS, END)))


def put(out: Bytes, end: int, text: Bytes) -> int:
    copy_bytes(address_of(out) + end, address_of(text), len(text))
    return end + len(text)


def put_line(out: Bytes, end: int, lines: Bytes, position: int) -> tuple[int, int]:
    while lines[np.uint64(position)] != NEWLINE:
        out[np.uint64(end)] = lines[np.uint64(position)]
        end, position = end + 1, position + 1
    return end, position + 1


def put_integer(out: Bytes, end: int, value: int) -> int:
    if value < 0:
        out[end] = MINUS
        end += 1
    rest, digits = np.uint64(abs(value)), 1
    while digits < len(POWERS_OF_TEN) and rest >= POWERS_OF_TEN[digits]:
        digits += 1
    for place in range(end + digits - 1, end - 1, -1):
        out[np.uint64(place)] = np.uint8(rest % TEN) + ZERO
        rest //= TEN
    return end + digits


def put_entry(out: Bytes, end: int, lines: Bytes, starts: IntVector, entry: int) -> int:
    return put(out, end, lines[starts[entry] : starts[entry + 1] - 1])


class RecordText(Component):
    def write(
        self,
        head: Bytes,
        keys: Bytes,
        timestamps: IntVector,
        offsets: IntVector,
        results: NDArray[np.void],
        scores: Bytes,
        fields: Bytes,
        shared: Bytes,
        shared_starts: IntVector,
        place_of: IntVector,
        threshold_of: IntVector,
        out: Bytes,
        lengths: IntVector,
    ) -> int:
        """`shared` has the lines that many events use: thresholds, and places, from `topic` up to the offset."""
        end = key = score = field = 0
        for i in range(len(results)):
            start, result = end, results[i]
            end, key = put_line(out, put(out, end, head), keys, key)
            end = put(out, end, TIMESTAMP)
            end = put(out, end, NULL) if timestamps[i] == NO_TIMESTAMP else put_integer(out, end, timestamps[i])
            end = put_integer(out, put_entry(out, end, shared, shared_starts, place_of[i]), offsets[i])
            end = put_integer(out, put(out, end, SEEN), result["seen"])
            end = put(out, end, STATUS_SCORED) if result["outcome"] == SCORED else put(out, end, STATUS_WARMING)
            end, score = put_line(out, end, scores, score)
            end = put_entry(out, put(out, end, THRESHOLD), shared, shared_starts, threshold_of[i])
            end = put(out, end, ANOMALY) if result["anomaly"] else put(out, end, NO_ANOMALY)
            if len(fields):
                end, field = put_line(out, put(out, end, FIELDS), fields, field)
            end = put(out, end, END)
            lengths[i] = end - start
        return end
