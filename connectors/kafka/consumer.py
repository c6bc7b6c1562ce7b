"""Kafka's `Reader`, which is in no group, and its `Consumer`, which is a member of one."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import filterfalse
from typing import Any, Literal

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from connectors.errors import DeniedError, FatalError, FencedError
from connectors.interface import Fetched, Membership, Partition, Rebalance, Unreadable
from connectors.kafka import membership
from connectors.kafka.classifier import CLIENT_ERRORS, ErrorClassifier
from connectors.kafka.columns import Columns, runs_of
from connectors.kafka.properties import Properties
from connectors.kafka.unreadable import BatchSearch
from connectors.messages import SLICE

_METADATA_TIMEOUT = 1.0
_LEAVING_SECONDS, _LEAVING_WAIT = 5.0, 0.005
# A call gathers no more once it holds this much, however few messages that is.
_ENOUGH_BYTES = 64 << 20
_UNREADABLE = {
    KafkaError._BAD_COMPRESSION: "the batch is damaged, or expands to more than receive.message.max.bytes",
    KafkaError._BAD_MSG: "the batch is damaged",
    KafkaError._NOT_IMPLEMENTED: "the batch has an unknown format or compression",
}
# The fetcher recovers from these by itself. From the others it would skip messages, or ask again for ever.
_RECOVERABLE = {KafkaError._MAX_POLL_EXCEEDED, KafkaError._UNKNOWN_PARTITION, KafkaError.UNKNOWN_TOPIC_ID}

logger = logging.getLogger("connectors.kafka")


class KafkaReader:
    def __init__(self, properties: Properties, classifier: ErrorClassifier) -> None:
        self._group = str(properties["group.id"])
        self._classifier = classifier
        self._client = classifier.create(confluent_kafka.Consumer, properties)
        self._assigned: set[Partition] = set()
        self._started: dict[Partition, int] = {}
        """With the offset that each was started at."""
        self._searches: dict[Partition, BatchSearch] = {}
        self._rebalances: list[Rebalance] = []
        self._topics: set[str] = set()

    def start(self, partition: Partition, offset: int) -> None:
        self._topics.add(partition.topic)
        self._searches.pop(partition, None)
        self._seek(partition, offset)
        self._started[partition] = offset

    def stop(self, partition: Partition) -> None:
        self._forget([partition])
        with self._classifier.doing(f"stop reading {partition}"):
            self._unassign(partition)

    def consume(self, limit: int, timeout: float) -> Fetched:
        self._classifier.check_credentials()
        columns, notices = self._receive(limit, time.monotonic() + timeout)
        fetched = Fetched(rebalances=self._rebalances)
        self._rebalances = []
        failures: dict[Partition, Message] = {}
        for notice in notices:
            self._handle_notice(notice, fetched, failures)
        for partition, column in columns.items():
            if partition in self._started:
                batch = column.messages(partition)
                fetched.batches.append(batch)
                fetched.positions[partition] = max(fetched.positions.get(partition, 0), int(batch.offsets[-1]) + 1)
        for partition in {*failures, *self._searches}:
            self._pass_unreadable(partition, failures.get(partition), fetched)
        self._forget(fetched.out_of_range)
        return fetched

    def known_end(self, partition: Partition) -> int | None:
        _, end = self._client.get_watermark_offsets(TopicPartition(*partition), cached=True)
        return end if end >= 0 else None

    def close(self) -> None:
        with self._classifier.doing("close a consumer"):
            self._client.close()

    def _receive(self, limit: int, deadline: float) -> tuple[dict[Partition, Columns], list[Message]]:
        columns: dict[Partition, Columns] = defaultdict(Columns)
        notices: list[Message] = []
        nbytes = 0
        for done in range(0, limit, SLICE):
            wanted = min(limit - done, SLICE)
            with self._classifier.doing("consume"):
                received = self._client.consume(wanted, max(deadline - time.monotonic(), 0.0))
            nbytes += sum(map(len, received))
            is_last = len(received) < wanted or bool(self._rebalances) or nbytes >= _ENOUGH_BYTES
            if any(map(Message.error, received)):
                notices += filter(Message.error, received)
                received = list(filterfalse(Message.error, received))
            for partition, run in runs_of(received, self._topics):
                columns[partition].extend(run)
            if is_last:
                break
        return columns, notices

    def _pass_unreadable(self, partition: Partition, failure: Any, fetched: Fetched) -> None:
        """Take one step towards the end of a bad batch. Nothing from its first offset on is delivered meanwhile."""
        search, is_out = self._searches.get(partition), partition in fetched.out_of_range
        if search is None:
            first = max(failure.offset(), self._started[partition])
            search = BatchSearch(failure.offset(), first, _UNREADABLE[failure.error().code()], first - 1)
        elif failure is not None or is_out or partition in fetched.positions:
            search.tell(failed_again=failure is not None and failure.offset() == search.base)
        else:
            return
        for batch in [each for each in fetched.batches if (each.topic, each.partition) == partition]:
            fetched.batches[:] = [each for each in fetched.batches if each is not batch]
            if before := batch.part(0, int(batch.offsets.searchsorted(search.first))):
                fetched.batches.append(before)
        fetched.out_of_range[:] = [each for each in fetched.out_of_range if each != partition]
        fetched.positions[partition] = search.first
        if not search.is_done:
            self._searches[partition] = search
            self._seek(partition, search.probe)
            return
        if offsets := range(search.first, search.inside + 1):
            fetched.unreadable.append(Unreadable(partition, offsets, search.cause))
            logger.error("Skipping %s.", fetched.unreadable[-1])
        fetched.positions[partition] = offsets.stop
        self.start(partition, offsets.stop)

    def _seek(self, partition: Partition, offset: int) -> None:
        with self._classifier.doing(f"start reading {partition}"):
            self._unassign(partition)
            self._client.incremental_assign([TopicPartition(*partition, offset)])
        self._assigned.add(partition)

    def _forget(self, partitions: Iterable[Partition]) -> None:
        for partition in partitions:
            self._started.pop(partition, None)
            self._searches.pop(partition, None)

    def _unassign(self, partition: Partition) -> None:
        if partition in self._assigned:
            self._assigned.remove(partition)
            self._client.incremental_unassign([TopicPartition(*partition)])

    def _handle_notice(self, notice: Any, fetched: Fetched, failures: dict[Partition, Message]) -> None:
        error, partition = notice.error(), Partition(notice.topic(), notice.partition())
        if error.code() == KafkaError._PARTITION_EOF:
            if partition in self._started:
                fetched.positions[partition] = notice.offset()
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            if partition in self._started:
                fetched.out_of_range.append(partition)
        elif error.code() in _UNREADABLE and notice.offset() is not None and notice.offset() >= 0:
            if partition in self._started:
                failures.setdefault(partition, notice)
        else:
            source = f"topic {partition.topic}" if partition.topic else f"group {self._group}"
            failure = self._classifier.classify(
                error, f"read from {source}", topic=f"Read on {source}", group=f"Read on group {self._group}"
            )
            if isinstance(failure, DeniedError) or (
                isinstance(failure, FatalError) and error.code() not in _RECOVERABLE
            ):
                raise failure
            logger.warning("%s", failure)
            if error.code() == KafkaError._UNKNOWN_PARTITION:
                # The topic may have grown since this client last asked.
                with suppress(*CLIENT_ERRORS):
                    self._client.list_topics(partition.topic, _METADATA_TIMEOUT)


class KafkaConsumer(KafkaReader):
    def __init__(self, properties: Properties, classifier: ErrorClassifier, topics: Sequence[str]) -> None:
        super().__init__(properties, classifier)
        self._properties, self._subscription = properties, list(topics)
        self._topics.update(topics)
        self._subscribe()

    def stop(self, partition: Partition) -> None:
        if partition in self._started:
            self._forget([partition])
            with self._classifier.doing(f"stop reading {partition}"):
                self._client.pause([TopicPartition(*partition)])

    def membership(self) -> Membership:
        with self._classifier.doing("read the group's metadata"):
            return membership.decode(self._client.consumer_group_metadata())

    def close(self) -> None:
        # Closing alone leaves the group only by way of a revocation, and never if the member has a name.
        with suppress(*CLIENT_ERRORS, RuntimeError):
            deadline = time.monotonic() + _LEAVING_SECONDS
            # The broker already counts a member whose join it has yet to answer.
            while not self._client.memberid() and time.monotonic() < deadline:
                self._client.consume(SLICE, _LEAVING_WAIT)
            self._client.unsubscribe()
            self._client.consume(SLICE, 0)
            while self._client.memberid() and time.monotonic() < deadline:
                self._client.consume(SLICE, _LEAVING_WAIT)
        super().close()

    def _subscribe(self) -> None:
        with self._classifier.doing(f"subscribe to {', '.join(self._subscription)}"):
            self._client.subscribe(
                self._subscription,
                on_assign=partial(self._on_rebalance, "assigned"),
                on_revoke=partial(self._on_rebalance, "revoked"),
                on_lost=partial(self._on_rebalance, "lost"),
            )

    def _handle_notice(self, notice: Any, fetched: Fetched, failures: dict[Partition, Message]) -> None:
        try:
            super()._handle_notice(notice, fetched, failures)
        except FencedError:
            # A namesake replaces a member that has an id. One whose session timed out has none.
            if self._client.memberid():
                raise
            self._join_again()
            fetched.rebalances += self._rebalances
            self._rebalances = []

    def _join_again(self) -> None:
        logger.warning("Joining group %s with a new client, since the session timed out.", self._group)
        with suppress(*CLIENT_ERRORS):
            self._client.close()
        self._on_rebalance("lost", None, [TopicPartition(*partition) for partition in self._assigned])
        self._client = self._classifier.create(confluent_kafka.Consumer, self._properties)
        self._subscribe()

    def _seek(self, partition: Partition, offset: int) -> None:
        if partition not in self._assigned:
            raise FatalError(f"Could not start reading {partition}: it is not assigned to this consumer")
        place = TopicPartition(*partition, offset)
        with self._classifier.doing(f"start reading {partition}"):
            try:
                self._client.seek(place)
            except KafkaException as error:
                if error.args[0].code() != KafkaError._STATE:
                    raise
                # Once out of range, a partition refuses `seek` until it is assigned again.
                super()._seek(partition, offset)
            self._client.resume([place])

    def _on_rebalance(
        self, kind: Literal["assigned", "revoked", "lost"], client: Any, places: list[TopicPartition]
    ) -> None:
        partitions = sorted(Partition(place.topic, place.partition) for place in places)
        self._forget(partitions)
        if kind == "assigned":
            # Any absolute offset will do. A logical one is looked up, and the late answer can undo a `seek`.
            client.incremental_assign([TopicPartition(*partition, 0) for partition in partitions])
            client.pause(places)
            self._assigned.update(partitions)
        else:
            self._assigned.difference_update(partitions)
        if partitions:
            self._rebalances.append(Rebalance(kind, partitions))
