"""Client properties: which a config may set, and keeping their values out of sight."""

import re
from typing import Any

from pydantic import GetCoreSchemaHandler
from pydantic_core import core_schema

from detector.settings.problems import Problem, Problems, Unspeakable, nearest

_OFFSETS = "offsets are committed only inside the worker's transaction"
_DELIVERY = "transactions need every record acknowledged by all replicas, once and in order"
_MEMBERSHIP = "the worker relies on its own way of handing partitions over"
REFUSED = {
    "group.id": "the consumer group is the config's `name`",
    "transactional.id": "each worker derives its own; set $DETECTOR_INSTANCE to make it stable",
    "isolation.level": "aborted records must never be learned",
    "auto.offset.reset": "use input.start",
    "partitioner": "streams and their state are placed with murmur2",
    "enable.partition.eof": "a restore uses it to find the end of the state log",
    "allow.auto.create.topics": "the state log must be created with the right settings",
    "delivery.report.only.error": "the worker decides how deliveries are confirmed",
    **dict.fromkeys(["enable.auto.commit", "auto.commit.enable", "auto.commit.interval.ms"], _OFFSETS),
    **dict.fromkeys(["enable.auto.offset.store", "offset.store.method", "offset.store.path"], _OFFSETS),
    **dict.fromkeys(["enable.idempotence", "acks", "request.required.acks", "queuing.strategy"], _DELIVERY),
    **dict.fromkeys(["retries", "message.send.max.retries", "enable.gapless.guarantee"], _DELIVERY),
    **dict.fromkeys(["max.in.flight", "max.in.flight.requests.per.connection"], _DELIVERY),
    **dict.fromkeys(["partition.assignment.strategy", "group.protocol", "group.protocol.type"], _MEMBERSHIP),
    **dict.fromkeys(["group.instance.id", "group.remote.assignor"], _MEMBERSHIP),
}
_FROM_JAVA = {
    "sasl.jaas.config": "sasl.username and sasl.password",
    "ssl.truststore.location": "ssl.ca.location, with a PEM file",
    "ssl.truststore.password": "ssl.ca.location, with a PEM file",
    "max.request.size": "message.max.bytes",
}
# Only for suggestions: librdkafka itself says what is valid.
_COMMON = """
    bootstrap.servers client.id client.rack security.protocol sasl.mechanism sasl.username sasl.password
    sasl.oauthbearer.method sasl.oauthbearer.client.id sasl.oauthbearer.client.secret sasl.oauthbearer.scope
    sasl.oauthbearer.token.endpoint.url ssl.ca.location ssl.ca.pem ssl.certificate.location ssl.certificate.pem
    ssl.key.location ssl.key.pem ssl.key.password ssl.keystore.location ssl.keystore.password
    ssl.endpoint.identification.algorithm session.timeout.ms heartbeat.interval.ms transaction.timeout.ms
    max.poll.interval.ms compression.type linger.ms batch.size message.max.bytes fetch.max.bytes debug
"""
_LAST = "~end"


class Properties(dict[str, str]):
    """A client's properties. Any value may be a secret, so none is printed or serialised."""

    def __repr__(self) -> str:
        return repr(self._masked())

    def _masked(self) -> dict[str, str]:
        return dict.fromkeys(self, "***")

    @classmethod
    def _read(cls, given: Any) -> "Properties":
        if not isinstance(given, dict):
            raise ValueError("expected a mapping of properties, one `name: value` to a line")
        properties = cls()
        for name, value in given.items():
            # Such a name is often half of a password that a comma or a missing space cut off.
            if value is None or not re.fullmatch(r"[A-Za-z0-9._-]+", name):
                raise Problem(
                    (Unspeakable(name),), "expected `name: value`. Quote a value that holds , # or other punctuation."
                )
            if isinstance(value, dict):
                properties |= {f"{name}.{rest}": entry for rest, entry in cls._read(value).items()}
            elif isinstance(value, list):
                properties[name] = ",".join(map(str, value))
            else:
                properties[name] = str(value).lower() if isinstance(value, bool) else str(value)
        return properties

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(
            cls._read,
            json_schema_input_schema=core_schema.dict_schema(),
            serialization=core_schema.plain_serializer_function_ser_schema(cls._masked),
        )


def check_kafka(properties: Properties) -> Properties:
    faults = [Problem((name,), fault) for name, value in properties.items() if (fault := _fault(name, value))]
    if faults:
        raise Problems(faults)
    if not (properties.get("bootstrap.servers") or properties.get("metadata.broker.list")):
        raise ValueError("bootstrap.servers is required, as in `bootstrap.servers: localhost:9092`")
    return properties


def _fault(name: str, value: str) -> str | None:
    if reason := REFUSED.get(name.removeprefix("topic.")):
        return f'"{name}" cannot be set, since exactly-once depends on it: {reason}. Remove it.'
    if name in _FROM_JAVA:
        return f'"{name}" belongs to Java clients. Use {_FROM_JAVA[name]}.'
    complaint = _ask_librdkafka(name, value)
    if complaint is None:
        return None
    if "No such configuration property" in complaint:
        match = nearest(name, _COMMON.split())
        advice = f'Did you mean "{match}"?' if match else "librdkafka's CONFIGURATION.md lists them."
        return f'unknown property "{name}". {advice}'
    # The complaint itself can quote the value.
    allowed = re.search(r"outside allowed range (\S+)", complaint)
    advice = f"The range is {allowed[1]}." if allowed else "Its CONFIGURATION.md says what it takes."
    return f'librdkafka does not accept this value of "{name}". {advice}'


def _ask_librdkafka(name: str, value: str) -> str | None:
    from confluent_kafka import KafkaException, Producer

    try:
        # Properties are set in order, and the last is never valid, so no client is started.
        Producer({name: value, _LAST: ""})
    except (KafkaException, TypeError, ValueError, AttributeError) as error:
        return None if _LAST in str(error) else str(error)
    return None
