"""In a rollout that adds a pipeline with `key`, the older workers send it nothing. That is no collapse or silence."""

import logging
import sys

from connectors.interface import Partition
from detector.streams.streams import Streams
from detector.streams.votes import REMEMBERED
from detector.worker.progress import Snapshot

logger = logging.getLogger(__name__)


class Rollout:
    """Keeps a merge's streams in maintenance until the last input partition's lapse is over."""

    def __init__(self, streams: Streams, partition: Partition) -> None:
        self._streams, self._partition = streams, partition

    def follow(self, snapshot: Snapshot | None, kafka_time: int) -> bool:
        """Whether it is known yet. `kafka_time` is the highest that the merge has seen."""
        if snapshot is None:
            return False
        streams, settings = self._streams, self._streams.scorer.settings
        if None in (lapses := snapshot.lapses(settings)):
            if streams.excused_until != sys.maxsize:
                logger.info("%s pages nobody until all workers run its pipeline.", self._partition)
            streams.excused_until = sys.maxsize
            return True
        # Where old events are sent again, Kafka's time says nothing of theirs.
        event_time = snapshot.newest(settings) + REMEMBERED
        streams.excused_until = max(
            (
                each.until
                for each in lapses
                if each and not (each.is_kafka_time and event_time < each.until <= kafka_time)
            ),
            default=0,
        )
        return True
