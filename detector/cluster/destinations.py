"""What the topics that a deployment writes will accept, and making records so."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Final

import msgspec

from connectors.errors import UnknownTopicError
from connectors.interface import Broker
from detector.cluster.outbox import Outbox
from detector.cluster.topics import Topics
from detector.decoding.columns import longest_of
from detector.records.dead_letters import own_letters
from detector.records.write import Write
from detector.settings.limits import MAX_KEY_BYTES

logger = logging.getLogger(__name__)

# What Kafka adds around a message that is alone in its batch.
FRAMING_BYTES: Final = 256
# For a cluster that does not tell a topic's limit.
USUAL_LIMIT: Final = 1_000_000


def limit_of(broker: Broker, config: Mapping[str, str]) -> int:
    """The most bytes that a message may have in a topic with these settings."""
    return min(int(config.get("max.message.bytes", USUAL_LIMIT)), broker.max_message_bytes) - FRAMING_BYTES


def is_compacted(config: Mapping[str, str]) -> bool:
    return "compact" in config.get("cleanup.policy", "")


class Destinations:
    """The written topics' settings, as of the last `refresh`."""

    def __init__(self, broker: Broker, topics: Topics) -> None:
        self._broker, self._topics = broker, topics
        self._output, self._incidents, self._dead_letters = topics.outputs
        self.limits = dict.fromkeys(topics.written, limit_of(broker, {}))
        """The most bytes that a message may have in each."""
        self._compacted: dict[str, bool] = {}

    def refresh(self) -> None:
        for name in self._topics.written:
            with suppress(UnknownTopicError):
                config = self._broker.topic_config(name)
                self.limits[name], self._compacted[name] = limit_of(self._broker, config), is_compacted(config)

    def fit(self, outbox: Outbox) -> None:
        """Leave nothing that its topic would refuse, and so stop the partition for good."""
        writes = [part for write in outbox.writes for part in self._without_oversized(write, outbox)]
        outbox.writes = [
            write._replace(keys=[key or b"" for key in write.keys]) if self._compacted.get(write.topic) else write
            for write in writes
        ]

    def _without_oversized(self, write: Write, outbox: Outbox) -> Iterator[Write]:
        """An incident goes out without its details, and what is still too large becomes a dead letter."""
        topic, limit = write.topic, self.limits.get(write.topic, 0)
        values: list[bytes] = write.values  # type: ignore[assignment]
        if topic not in (self._output, self._incidents) or longest_of(values) + MAX_KEY_BYTES <= limit:
            yield write
            return
        kept, refused = [], []
        for key, value in zip(write.keys, values, strict=True):
            room = limit - len(key or b"")
            shown = _without_details(value) if topic == self._incidents and len(value) > room else value
            if len(shown) <= room:
                kept.append((key, shown))
            else:
                refused.append((key, value))
        if kept:
            yield write._replace(keys=[key for key, _ in kept], values=[value for _, value in kept])
        if refused:
            error = f"the record is over the limit of {limit:,} bytes in topic {topic}"
            logger.warning("%d records become dead letters: %s.", len(refused), error)
            outbox.counts.dead_letters["unwritable"] += len(refused)
            yield own_letters(self._dead_letters, refused, "unwritable", error, self.limits[self._dead_letters])


def _without_details(incident: bytes) -> bytes:
    record = msgspec.json.decode(incident)
    emptied = {"labels": {}, "truncated": True} | ({"why": []} if "why" in record else {})
    return msgspec.json.encode(record | emptied)
