"""librdkafka's properties for each kind of client: our defaults, then the user's, then what the guarantee needs."""

from collections.abc import Mapping

Properties = Mapping[str, str | int | float | bool]

ASSIGNOR = "cooperative-sticky"

_COMMON_DEFAULTS: Properties = {
    "client.id": "stream-detector",
    # A new client waits half of this between its first two connections. Failures double it, up to the next setting.
    "reconnect.backoff.ms": 20,
    "reconnect.backoff.max.ms": 2000,
    # A transaction that follows another at once is often told to wait for its markers.
    "retry.backoff.ms": 20,
    # A connection that hangs is otherwise given 30 s before anyone hears of it.
    "socket.connection.setup.timeout.ms": 10_000,
    "socket.keepalive.enable": True,
    # Added partitions are noticed this soon.
    "topic.metadata.refresh.interval.ms": 5000,
}
_READER_DEFAULTS: Properties = {
    # At the default of a second, the fetcher sleeps while its queue runs dry.
    "fetch.queue.backoff.ms": 10,
    # A started partition, and the news that one has ended, wait for the fetch in flight.
    "fetch.wait.max.ms": 100,
    "fetch.error.backoff.ms": 100,
    "heartbeat.interval.ms": 1000,
    "session.timeout.ms": 15_000,
}
_READER_REQUIRED: Properties = {
    "auto.offset.reset": "error",
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "isolation.level": "read_committed",
    "partition.assignment.strategy": ASSIGNOR,
}
_PRODUCER_DEFAULTS: Properties = {
    "batch.size": 1_000_000,
    # Every transaction ends with a flush, so lingering only makes fuller requests.
    "linger.ms": 20,
    # Each topic's own limit decides.
    "message.max.bytes": 100_000_000,
    "queue.buffering.max.messages": 1_000_000,
    "transaction.timeout.ms": 12_000,
}


def for_admin(user: Properties) -> Properties:
    # A deleted topic must not come back with the broker's default retention.
    return {**_COMMON_DEFAULTS, **user, "allow.auto.create.topics": False}


def for_reader(user: Properties, group: str) -> Properties:
    return {**_READER_DEFAULTS, **for_admin(user), **_READER_REQUIRED, "group.id": group}


def for_member(user: Properties, group: str, name: str | None) -> Properties:
    return {**for_reader(user, group), **({"group.instance.id": name} if name else {})}


def for_seeker(user: Properties, group: str) -> Properties:
    return {**for_reader(user, group), "fetch.wait.max.ms": 5}


def producer_setting(user: Properties, name: str) -> int:
    return int(user.get(name, _PRODUCER_DEFAULTS[name]))


def for_producer(user: Properties, transactional_id: str, batch_bytes: int | None, timeout: float | None) -> Properties:
    required = {"partitioner": "murmur2_random", "transactional.id": transactional_id}
    properties = {**_PRODUCER_DEFAULTS, **for_admin(user), **required}
    if batch_bytes:
        properties["batch.size"] = min(batch_bytes, int(properties["batch.size"]))
    if timeout:
        properties["transaction.timeout.ms"] = round(1000 * timeout)
    return properties
