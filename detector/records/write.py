"""Messages that are ready to be produced."""

from collections.abc import Sequence
from typing import Final, NamedTuple

from connectors.messages import Headers

# A header's two lengths, as Kafka writes them.
HEADER_OVERHEAD: Final = 10


class Write(NamedTuple):
    """Messages for one topic, as columns."""

    topic: str
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    partition: int | None = None
    headers: Sequence[Headers] | None = None
    timestamps: Sequence[int] | None = None


def headers_size(headers: Headers) -> int:
    return sum(len(name.encode()) + len(value or b"") + HEADER_OVERHEAD for name, value in headers)
