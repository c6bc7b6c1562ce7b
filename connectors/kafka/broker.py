"""A Kafka cluster's topics, offsets and groups."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partialmethod
from typing import Any

import confluent_kafka
from confluent_kafka import (
    OFFSET_INVALID,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec, ResourceType  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewPartitions, NewTopic

from connectors.clock import SYSTEM_CLOCK
from connectors.errors import RetriableError, UnknownTopicError
from connectors.interface import Consumer, Feature, Member, Offset, Partition, Producer, Reader, Topic
from connectors.kafka.classifier import CALL_TIMEOUT, ErrorClassifier
from connectors.kafka.consumer import KafkaConsumer, KafkaReader
from connectors.kafka.features import Offers
from connectors.kafka.login import with_login
from connectors.kafka.producer import KafkaProducer
from connectors.kafka.properties import (
    ASSIGNOR,
    Properties,
    for_admin,
    for_member,
    for_producer,
    for_reader,
    for_seeker,
    producer_setting,
)

_POLL_INTERVAL = 0.05
# In time-outs. librdkafka's own comes first, where there is one, since its error says more.
_PATIENCE = 1.5
# Room for the framing of a record and of its batch.
_MESSAGE_OVERHEAD = 128
# librdkafka aborts the process if it finds a group's coordinator after the request for it has timed out.
# So those requests get the longest time-out that it allows, and we give them up ourselves.
_COORDINATOR_TIMEOUT = 3600.0


class KafkaBroker:
    """A `Broker` for Apache Kafka. It takes librdkafka properties, and connects on first use."""

    clock = SYSTEM_CLOCK

    def __init__(self, properties: Properties) -> None:
        self._properties = with_login(properties)
        self._classifier = ErrorClassifier(properties)
        self._admin = self._connect()
        self._offset_readers: dict[tuple[str, bool], Any] = {}
        self.max_message_bytes = producer_setting(properties, "message.max.bytes") - _MESSAGE_OVERHEAD
        self.transaction_timeout = producer_setting(properties, "transaction.timeout.ms") / 1000

    def consumer(self, group: str, topics: Sequence[str], name: str | None = None) -> Consumer:
        return KafkaConsumer(for_member(self._properties, group, name), self._classifier, topics)

    def reader(self, group: str, *, seeks_often: bool = False) -> Reader:
        return KafkaReader((for_seeker if seeks_often else for_reader)(self._properties, group), self._classifier)

    def producer(self, transactional_id: str, batch_bytes: int | None = None, timeout: float | None = None) -> Producer:
        return KafkaProducer(for_producer(self._properties, transactional_id, batch_bytes, timeout), self._classifier)

    def missing_features(self) -> list[Feature]:
        offers, properties = Offers(), {**for_admin(self._properties), "debug": "feature", "log_level": 7}
        admin = self._classifier.create(AdminClient, properties, logger=offers)
        with self._classifier.doing("ask what the brokers offer"):
            try:
                admin.describe_cluster(request_timeout=CALL_TIMEOUT).result()
            finally:
                admin.poll(0)
        return offers.missing

    def topics(self, names: Collection[str]) -> dict[str, Topic]:
        found = {}
        request = TopicCollection(sorted(set(names)))
        futures = self._admin.describe_topics(request, request_timeout=CALL_TIMEOUT) if names else {}
        for name, future in futures.items():
            with suppress(UnknownTopicError):
                topic = self._await(future, f"describe topic {name}", topic=f"Describe on topic {name}")
                found[name] = Topic(name, str(topic.topic_id), len(topic.partitions))
        return found

    def topic_names(self) -> set[str]:
        with self._classifier.doing("list the topics"):
            return set(self._admin.list_topics(timeout=CALL_TIMEOUT).topics)

    def create_topic(self, name: str, partitions: int, config: Mapping[str, str] | None = None) -> None:
        # Asking first lets a user without the right to create topics have them made beforehand.
        if not self.topics([name]):
            self._request_topic(name, partitions, config or {})
            self._await_leaders(name, 1)

    def rehearse_creation(self, name: str, partitions: int, config: Mapping[str, str]) -> None:
        self._request_topic(name, partitions, config, validate_only=True)

    def grow_topic(self, name: str, partitions: int) -> None:
        topic = self.topics([name]).get(name)
        if topic is None or topic.partitions < partitions:
            future = self._ask(self._admin.create_partitions, NewPartitions(name, partitions))
            self._await(future, f"grow topic {name}", KafkaError.INVALID_PARTITIONS, topic=f"Alter on topic {name}")
            self._await_leaders(name, partitions)

    def topic_config(self, name: str) -> dict[str, str]:
        future = self._ask(self._admin.describe_configs, ConfigResource(ResourceType.TOPIC, name))
        entries = self._await(future, f"read the settings of topic {name}", topic=f"DescribeConfigs on topic {name}")
        return {setting: entry.value for setting, entry in entries.items() if entry.value is not None}

    def delete_topic(self, name: str) -> None:
        future = self._ask(self._admin.delete_topics, name)
        self._await(future, f"delete topic {name}", KafkaError.UNKNOWN_TOPIC_OR_PART, topic=f"Delete on topic {name}")
        self._until(lambda: not self.topics([name]), f"topic {name} is still being deleted")

    def start_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._list_offsets(dict.fromkeys(partitions, OffsetSpec.earliest()))  # type: ignore[no-untyped-call]

    def end_offsets(self, partitions: Collection[Partition], *, stable: bool = False) -> dict[Partition, int]:
        return self._list_offsets(dict.fromkeys(partitions, OffsetSpec.latest()), stable)  # type: ignore[no-untyped-call]

    def offsets_for_times(self, times: Mapping[Partition, int]) -> dict[Partition, int | None]:
        # Negative times are codes for other questions.
        specs = {partition: OffsetSpec.for_timestamp(max(time, 0)) for partition, time in times.items()}
        return {partition: None if offset < 0 else offset for partition, offset in self._list_offsets(specs).items()}

    def delete_records(self, before: Mapping[Partition, int]) -> None:
        places = [TopicPartition(*partition, offset) for partition, offset in before.items()]
        futures = self._admin.delete_records(places, request_timeout=CALL_TIMEOUT) if places else {}
        for place, future in futures.items():
            self._await(future, f"trim {_partition(place)}", topic=f"Delete on topic {place.topic}")

    def committed(
        self, group: str, partitions: Collection[Partition], *, stable: bool = True
    ) -> dict[Partition, Offset | None]:
        if not partitions:
            return {}
        # A consumer follows the coordinator from broker to broker. The admin client can hang or crash on the way.
        if (group, stable) not in self._offset_readers:
            isolation = {} if stable else {"isolation.level": "read_uncommitted"}
            properties = {**for_reader(self._properties, group), **isolation}
            self._offset_readers[group, stable] = self._classifier.create(confluent_kafka.Consumer, properties)
        client, action = self._offset_readers[group, stable], f"read the offsets of group {group}"
        with self._classifier.doing(action, group=f"Describe on group {group}"):
            try:
                places = client.committed([TopicPartition(*partition) for partition in partitions], CALL_TIMEOUT)
            finally:
                client.consume(100, 0)
        self._check_places(places, action, group, "Describe")
        return {_partition(at): Offset(at.offset, _metadata(at)) if at.offset >= 0 else None for at in places}

    def set_offsets(self, group: str, offsets: Mapping[Partition, Offset]) -> None:
        if offsets:
            places = [TopicPartition(*partition, *offset) for partition, offset in offsets.items()]
            request = ConsumerGroupTopicPartitions(group, places)
            future = self._ask_coordinator(self._admin.alter_consumer_group_offsets, request)
            action = f"set the offsets of group {group}"
            answer = self._await(future, action, group=f"Read on group {group}")
            self._check_places(answer.topic_partitions, action, group, "Read")

    def group_members(self, group: str) -> list[Member]:
        found = self._describe_group(group, "Describe")
        return [
            # A group names no assignor while it rebalances.
            Member(
                each.member_id,
                each.host.lstrip("/"),
                each.group_instance_id,
                found.partition_assignor in (ASSIGNOR, "", None),
                frozenset(map(_partition, each.assignment.topic_partitions if each.assignment else ())),
            )
            for each in (found.members if found else ())
        ]

    def delete_group(self, group: str) -> None:
        future = self._ask_coordinator(self._admin.delete_consumer_groups, group)
        self._await(future, f"delete group {group}", KafkaError.GROUP_ID_NOT_FOUND, group=f"Delete on group {group}")

    def close(self) -> None:
        self._admin = None
        while self._offset_readers:
            self._offset_readers.popitem()[1].close()

    def _connect(self) -> Any:
        return self._classifier.create(AdminClient, for_admin(self._properties))

    def _request_topic(self, name: str, partitions: int, config: Mapping[str, str], **options: object) -> None:
        future = self._ask(self._admin.create_topics, NewTopic(name, partitions, config=dict(config)), **options)
        self._await(future, f"create topic {name}", KafkaError.TOPIC_ALREADY_EXISTS, topic=f"Create on topic {name}")

    def _describe_group(self, group: str, operation: str, **options: object) -> Any:
        """None if there is no such group. If it is hidden, the error asks for `operation`."""
        future = self._ask_coordinator(self._admin.describe_consumer_groups, group, **options)
        permission = f"{operation} on group {group}"
        return self._await(future, f"describe group {group}", KafkaError.GROUP_ID_NOT_FOUND, group=permission)

    def _list_offsets(self, specs: Mapping[Partition, object], stable: bool = False) -> dict[Partition, int]:
        request = {TopicPartition(*partition): spec for partition, spec in specs.items()}
        level = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
        futures = (
            self._admin.list_offsets(request, isolation_level=level, request_timeout=CALL_TIMEOUT) if specs else {}
        )
        offsets = {}
        for place, future in futures.items():
            partition, permission = _partition(place), f"Describe on topic {place.topic}"
            try:
                offsets[partition] = self._await(future, f"list the offsets of {partition}", topic=permission).offset
            except RetriableError:
                # "No leaders" is also all that librdkafka says of a topic that is missing or hidden.
                error = future.exception() if future.done() else None  # It may have succeeded since the time-out.
                if error and error.args[0].code() == KafkaError._NOENT and not self._exists(partition):
                    raise UnknownTopicError(f"partition {partition} does not exist") from None
                raise
            # When the leader does not answer, librdkafka reports success with this in place of an offset.
            if offsets[partition] == OFFSET_INVALID:
                silence = KafkaError(KafkaError._TIMED_OUT, "its leader did not answer")
                raise self._classifier.classify(silence, f"list the offsets of {partition}")
        return offsets

    def _exists(self, partition: Partition) -> bool:
        return any(partition.partition < topic.partitions for topic in self.topics([partition.topic]).values())

    def _await_leaders(self, name: str, at_least: int) -> None:
        """The controller answers before the brokers have heard."""

        def has_leaders() -> bool:
            topic = self.topics([name]).get(name)
            if topic is None or topic.partitions < at_least:
                return False
            return bool(self.end_offsets([Partition(name, index) for index in range(topic.partitions)]))

        self._until(has_leaders, f"topic {name} has no leaders yet")

    def _until(self, condition: Callable[[], bool], message: str) -> None:
        deadline = time.monotonic() + CALL_TIMEOUT
        while time.monotonic() < deadline:
            with suppress(RetriableError, UnknownTopicError):
                if condition():
                    return
            time.sleep(_POLL_INTERVAL)
        raise RetriableError(message)

    def _ask(self, call: Callable[..., Mapping[object, Future[Any]]], item: object, **options: object) -> Future[Any]:
        (future,) = call([item], **{"request_timeout": CALL_TIMEOUT, **options}).values()
        return future

    _ask_coordinator = partialmethod(_ask, request_timeout=_COORDINATOR_TIMEOUT)

    def _await(self, future: Future[Any], action: str, harmless: int | None = None, **permissions: str) -> Any:
        """The answer, or None after the harmless error."""
        # Only the client that was asked reports on its connections, and it must outlive its request.
        admin = self._admin
        with self._classifier.doing(action, **permissions):
            admin.poll(0)
            # Counted in short waits, so that a pause of this whole process is not taken for a time-out.
            for _ in range(round(_PATIENCE * CALL_TIMEOUT / _POLL_INTERVAL)):
                if wait([future], _POLL_INTERVAL).done:
                    break
                admin.poll(0)
                self._classifier.check_credentials()
            error = future.exception() if future.done() else KafkaException(KafkaError(KafkaError._TIMED_OUT))
            code = error.args[0].code() if isinstance(error, KafkaException) else KafkaError.NO_ERROR
            if code in (KafkaError._TIMED_OUT, KafkaError.NOT_COORDINATOR, KafkaError.COORDINATOR_NOT_AVAILABLE):
                # librdkafka goes on asking a broker that is no longer the coordinator, for as long as it is asked to.
                self._admin = self._connect()
            if error and code != harmless:
                # A traceback must not keep a client alive whose request has been given up.
                del admin
                raise error
            return None if error else future.result()

    def _check_places(self, places: Iterable[TopicPartition], action: str, group: str, operation: str) -> None:
        for place in places:
            if place.error:
                on_group, on_topic = f"{operation} on group {group}", f"{operation} on topic {place.topic}"
                raise self._classifier.classify(place.error, action, group=on_group, topic=on_topic)


def _partition(place: TopicPartition) -> Partition:
    return Partition(place.topic, place.partition)


def _metadata(place: TopicPartition) -> str:
    try:
        return place.metadata or ""
    except UnicodeDecodeError:
        # The client reads on past the end of a note with no zero byte. Ours have one, so this is another program's.
        return ""
