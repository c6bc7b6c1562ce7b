"""Rejected messages, kept as they came, with the cause in their headers."""

from collections.abc import Sequence
from functools import cache
from typing import Final

import msgspec

from connectors.messages import Headers, Messages
from detector.decoding.events import Events, Rejection
from detector.decoding.identity import NO_INDEX, PARTITION_BITS
from detector.decoding.keys import key_text
from detector.engine.fields import IntVector
from detector.records.write import Write, headers_size

LONGEST_ERROR: Final = 1000
LONGEST_REPEATED_KEY: Final = 256
_TRUNCATED: Final = "detector.truncated", b"true"


def dead_letters(
    topic: str,
    pipeline: str,
    rejections: Sequence[Rejection],
    messages: Messages,
    origins: IntVector,
    limit: int,
) -> Write:
    """`rejections` are in order, `origins` are the messages', and `limit` is the most bytes that a letter may have.

    Of one message's letters the first holds the message, and the others say which that is.
    """
    common = ("detector.pipeline", pipeline.encode()), ("detector.topic", (messages.topic or "").encode())
    # Nearly every letter is far below the limit, and need not be measured exactly.
    roomy = limit - LONGEST_ERROR - headers_size(common) - 400
    keys, values, headers, partitions = [], [], [], (origins % (1 << PARTITION_BITS)).tolist()
    holder, offsets = None, messages.offsets.tolist()

    @cache
    def shared(reason: str, error: str, partition: int) -> Headers:
        cause = ("detector.reason", reason.encode()), ("detector.error", _shortened(error))
        return *cause, *common, ("detector.partition", b"%d" % partition)

    for rejection in rejections:
        position, reason, error, item = rejection
        added = [*shared(reason, error, partitions[position]), ("detector.offset", b"%d" % offsets[position])]
        if item != NO_INDEX:
            added.append(("detector.index", b"%d" % item))
        key, value, own = messages.keys[position], messages.values[position], messages.headers(position)
        if holder and holder.position == position:
            # An empty value, since a null would be a tombstone.
            key, value, own = key and key[:LONGEST_REPEATED_KEY], b"", ()
            added = [*added, ("detector.value_in", b"%d" % holder.item)]
        else:
            holder = rejection
        size = len(key or b"") + len(value or b"") + (headers_size(own) if own else 0)
        if size > roomy and size + headers_size(added) > limit:
            added = [*added, _TRUNCATED]
            key, value, own = _cut(key, value, own, limit - headers_size(added))
        keys.append(key)
        values.append(value)
        headers.append([*own, *added] if own else added)
    return Write(topic, keys, values, headers=headers)


def window_text(window: Events) -> bytes:
    """What a window's letter holds, since it has no message."""
    assert window.windows is not None
    described = dict(zip(("start", "end", "events"), window.windows[0].tolist(), strict=True))
    key, values = key_text(window.keys[0]), window.values[0].tolist()
    return msgspec.json.encode({"key": key, "window": described, "values": values})


def own_letters(
    topic: str, records: Sequence[tuple[bytes | None, bytes]], reason: str, error: str, limit: int, pipeline: str = ""
) -> Write:
    """Letters with no place in the input: a refused window, or records that their topic would not take."""
    added = [("detector.reason", reason.encode()), ("detector.error", _shortened(error))]
    added += [("detector.pipeline", pipeline.encode())] if pipeline else []
    letters = []
    for key, value in records:
        if len(key or b"") + len(value) + headers_size(added) <= limit:
            letters.append((key, value, added))
        else:
            headers = [*added, _TRUNCATED]
            letters.append((*_cut(key, value, (), limit - headers_size(headers))[:2], headers))  # type: ignore[arg-type]
    keys, values, all_headers = zip(*letters, strict=True)
    return Write(topic, keys, values, headers=all_headers)


def _shortened(error: str) -> bytes:
    text = error.encode(errors="replace")
    return text if len(text) <= LONGEST_ERROR else text[:LONGEST_ERROR].decode(errors="ignore").encode()


def _cut(key: bytes | None, value: bytes | None, own: Headers, room: int) -> tuple[bytes | None, bytes | None, Headers]:
    """The value gives way first. The key and the headers do only if they would take over a quarter each."""
    room = max(room, 0)
    key = key and key[: room // 4]
    own = own if headers_size(own) <= room // 4 else ()
    return key, value and value[: room - len(key or b"") - headers_size(own)], own
