"""What this client's user may do, asked without doing it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, TopicCollection
from confluent_kafka.cimpl import NewTopic

from connectors.errors import UnknownTopicError
from connectors.kafka.broker import KafkaBroker
from connectors.kafka.diagnosis import CALL_TIMEOUT


class TopicAccess(NamedTuple):
    partitions: int
    replicas: int
    operations: frozenset[str] | None
    """Spelled as in ACLs, such as DescribeConfigs. None if the broker does not say."""


class KafkaInspector(KafkaBroker):
    def count_brokers(self) -> int:
        cluster = self._await(self._admin.describe_cluster(request_timeout=CALL_TIMEOUT), "reach the cluster")
        return len(cluster.nodes)

    def topic_access(self, name: str, needed: Sequence[str]) -> TopicAccess | None:
        """None if there is no such topic. If it is hidden, the error asks for `needed`, which should imply Describe."""
        futures = self._admin.describe_topics(
            TopicCollection([name]), include_authorized_operations=True, request_timeout=CALL_TIMEOUT
        )
        try:
            topic = self._await(futures[name], f"describe topic {name}", topic=f"{', '.join(needed)} on topic {name}")
        except UnknownTopicError:
            return None
        replicas = min(len(partition.replicas) for partition in topic.partitions)
        return TopicAccess(len(topic.partitions), replicas, _operations(topic))

    def group_operations(self, group: str) -> frozenset[str] | None:
        future = self._ask(self._admin.describe_consumer_groups, group, include_authorized_operations=True)
        found = self._await(
            future, f"describe group {group}", KafkaError.GROUP_ID_NOT_FOUND, group=f"Read on group {group}"
        )
        return _operations(found) if found else None

    def rehearse_creation(self, name: str, partitions: int, config: Mapping[str, str]) -> None:
        """Raise what creating the topic would, and create nothing."""
        future = self._ask(
            self._admin.create_topics, NewTopic(name, partitions, config=dict(config)), validate_only=True
        )
        self._await(future, f"create topic {name}", KafkaError.TOPIC_ALREADY_EXISTS, topic=f"Create on topic {name}")


def _operations(description: Any) -> frozenset[str] | None:
    allowed = description.authorized_operations
    return frozenset(operation.name.title().replace("_", "") for operation in allowed) if allowed else None
