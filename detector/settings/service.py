"""The settings of a whole deployment."""

import os
import re
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, model_validator

from detector.errors import ConfigError
from detector.settings import limits
from detector.settings.deliver import Deliver
from detector.settings.kafka import Properties, check_kafka
from detector.settings.limits import DEFAULT_MESSAGE_BYTES
from detector.settings.paths import Steps
from detector.settings.pipeline import PipelineSettings
from detector.settings.problems import Origin, Problem
from detector.settings.values import Duration, Name, OneOrMore, Section, Size, moment_of, repeated

LISTEN_VARIABLE = "DETECTOR_HTTP_LISTEN"
_LONGEST_TOPIC = 249


def _start(given: Any) -> str:
    text = given.isoformat() if isinstance(given, date) else str(given)
    if text not in ("earliest", "latest"):
        try:
            moment_of(text, 0)
        except ValueError:
            raise ValueError(
                "expected earliest, latest, an age such as 14d, or an ISO 8601 time such as 2027-01-31T14:00:00Z"
            ) from None
    return text


class Input(Section):
    """Where events come from."""

    topics: OneOrMore[Name] = ()
    format: Literal["json", "influx", "otlp", "registry"] = "json"
    """JSON, InfluxDB line protocol, OTLP, or Avro, Protobuf and JSON Schema in Schema Registry framing."""
    schema_registry: Properties | None = None
    """For `format: registry`: url, and other properties of confluent-kafka's Schema Registry client."""
    start: Annotated[str, BeforeValidator(_start)] = "earliest"
    """Where to begin on the very first start: earliest, latest, an age such as 14d, or an ISO 8601 time."""
    max_message_size: Size = DEFAULT_MESSAGE_BYTES
    """A larger message becomes a dead letter unread."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if repeat := repeated(self.topics):
            raise Problem(("topics", repeat[0]), f'"{repeat[1]}" is listed twice')
        if self.schema_registry is not None:
            if self.format != "registry":
                raise Problem(("schema_registry",), "has no effect without `format: registry`")
            # The client splits at commas, and would quote a part that is no address.
            addresses = self.schema_registry.get("url", "").split(",")
            if not all(address.strip().startswith(("http://", "https://")) for address in addresses):
                advice = ". Commas part addresses, so write one in a password as %2C." * (len(addresses) > 1)
                raise Problem(
                    ("schema_registry", "url"), f"expected an address that starts with http:// or https://{advice}"
                )
        return self


class Output(Section):
    """Where results go. Missing topics are created."""

    topic: Name = ""
    emit: Literal["all", "anomalies"] = "all"
    """Which scored records to write."""
    bands: bool = False
    """Add each feature's value, expected value and band to every record, and the stream's labels."""
    dead_letter_topic: Name = ""
    """Default NAME.dead-letters."""
    incident_topic: Name = ""
    """Default NAME.incidents."""


class State(Section):
    """The learned state."""

    history: Duration = 86_400.0
    """How far back replay and rollback reach. Default 24h."""
    max_memory: Size | None = None
    """Past it, new keys become dead letters. Default: 70% of the memory limit, and less below 2 GiB."""


class Http(Section):
    """/metrics, /healthz and /readyz."""

    listen: str | None = Field(default_factory=lambda: os.environ.get(LISTEN_VARIABLE) or "127.0.0.1:9464")
    """HOST:PORT, or null for no server. Default $DETECTOR_HTTP_LISTEN, else 127.0.0.1:9464."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.listen is not None:
            match = re.fullmatch(r"(?:\[[0-9A-Za-z:.%]+\]|[\w.-]*):([0-9]{1,5})", self.listen)
            if not match or int(match[1]) > 65_535:
                source = "" if "listen" in self.model_fields_set else f" in ${LISTEN_VARIABLE}"
                raise Problem(("listen",), f"expected HOST:PORT{source}, such as 127.0.0.1:9464")
        return self


class Settings(Section):
    """A stream-detector config."""

    name: Name
    """The consumer group, and the prefix of the detector's own topics."""
    kafka: Annotated[Properties, AfterValidator(check_kafka)] = Field(default_factory=Properties)
    """librdkafka properties: bootstrap.servers, TLS, SASL and so on."""
    input: Input = Field(default_factory=Input)
    output: Output = Field(default_factory=Output)
    commit_interval: Annotated[Duration, Field(gt=0)] = 0.1
    """How long events are gathered into one transaction. Default 100ms."""
    state: State = Field(default_factory=State)
    http: Http = Field(default_factory=dict, validate_default=True)
    deliver: Deliver = Field(default_factory=Deliver, exclude=True)
    pipelines: tuple[PipelineSettings, ...] = Field(min_length=1, max_length=limits.MAX_PIPELINES)
    """An event goes to every pipeline that it matches."""
    retired: OneOrMore[Name] = ()
    """Names of removed pipelines, whose state may be dropped."""

    _origin: Origin = PrivateAttr(default_factory=Origin)

    @classmethod
    def expand(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        given = dict(given)
        if "schema_registry" in given and isinstance(given.get("input"), dict):
            given["input"] = {"schema_registry": given.pop("schema_registry")} | given["input"]
        name, output = given.get("name"), given.get("output") or {}
        if isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9._-]{1,200}", name) and isinstance(output, dict):
            defaults = {"dead_letter_topic": f"{name}.dead-letters", "incident_topic": f"{name}.incidents"}
            given["output"] = output | {key: topic for key, topic in defaults.items() if output.get(key) is None}
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = [pipeline.name for pipeline in self.pipelines]
        if repeat := repeated(names):
            raise Problem(("pipelines", repeat[0], "name"), f'another pipeline is already named "{repeat[1]}"')
        for position, name in enumerate(self.retired):
            if name in names:
                raise Problem(("retired", position), f'"{name}" is still a pipeline. Remove it here or there.')
        if len({each.timestamp for each in self.pipelines if each.repartitions}) > limits.MAX_TIMELINES:
            message = f"those with `key` may have at most {limits.MAX_TIMELINES} different `timestamp` settings"
            raise Problem(("pipelines",), message)
        self._check_topics()
        return self

    def _check_topics(self) -> None:
        repartitions = [f"{self.name}.{each.name}.repartition" for each in self.pipelines if each.repartitions]
        logs = [f"{self.name}.{topic}.state" for topic in (*self.input.topics, *repartitions)]
        own = [f"{self.name}.commands", *repartitions, *logs]
        if len(self.name) > 200 or max(map(len, own)) > _LONGEST_TOPIC:
            raise Problem(("name",), f"the detector's own topics would pass Kafka's {_LONGEST_TOPIC} characters")
        uses = dict.fromkeys(own, "one of the detector's own topics")
        for position, topic in enumerate(self.input.topics):
            if topic in uses:
                raise Problem(("input", "topics", position), f'"{topic}" is {uses[topic]}')
            uses[topic] = "also an input, so the worker would read what it writes"
        for setting in ("topic", "incident_topic", "dead_letter_topic"):
            if (topic := getattr(self.output, setting)) in uses:
                raise Problem(("output", setting), f'"{topic}" is {uses[topic]}. Choose another.')

    def error_at(self, place: Steps, message: str) -> ConfigError:
        """An error that gives the file and line of a setting, such as ("pipelines", 0, "key")."""
        return self._origin.error((place, message))

    def require_kafka(self, *, decodes: bool = True, writes: bool = True) -> None:
        """Refuse a config that has only what files need."""
        needs: list[tuple[Steps, object, str]] = [
            (("kafka",), self.kafka, "kafka: {bootstrap.servers: localhost:9092}"),
            (("input", "topics"), self.input.topics, "input: {topics: [metrics]}"),
        ]
        if writes:
            needs.append((("output", "topic"), self.output.topic, "output: {topic: metrics.scored}"))
        if decodes and self.input.format == "registry":
            example = "schema_registry: {url: http://localhost:8081}"
            needs.append((("input", "schema_registry"), self.input.schema_registry, example))
        if problems := [(place, f"is required, as in `{example}`") for place, value, example in needs if not value]:
            raise self._origin.error(*problems)

    def require_destination(self) -> None:
        """Refuse a config that gives `detector deliver` nothing to do, or nothing to do it with."""
        if not self.deliver.destinations:
            example = "deliver: {alertmanager: {url: http://localhost:9093}}"
            raise self.error_at(("deliver",), f"needs alertmanager, webhook or remote_write, as in `{example}`")
        if self.deliver.remote_write and not self.output.bands:
            message = "needs `output.bands: true`, which makes the workers put each value and band in their records"
            raise self.error_at(("deliver", "remote_write"), message)
        if self.deliver.remote_write and self.output.emit != "all":
            raise self.error_at(("deliver", "remote_write"), "charts every record, so it needs `output.emit: all`")

    def require_timestamps(self) -> None:
        """Refuse settings that need the time where events come from a file, which has no record timestamps."""
        message = "needs each event's time, which a file gives only through the pipeline's `timestamp: PATH`. Add it."
        problems = [
            (("pipelines", position, *place), message)
            for position, pipeline in enumerate(self.pipelines)
            if pipeline.timestamp is None
            for place in _uses_of_time(pipeline)
        ]
        if problems:
            raise self._origin.error(*problems)


def _uses_of_time(pipeline: PipelineSettings) -> list[Steps]:
    uses: dict[Steps, object] = {
        ("alert", "for"): pipeline.alert.for_.seconds,
        ("alert", "resolve_after"): pipeline.alert.resolve_after.seconds,
        ("adapt_after",): pipeline.adapt_after and pipeline.adapt_after.seconds,
        ("streams", "idle_ttl"): pipeline.streams.idle_ttl,
        ("alert", "silent_for"): pipeline.alert.silent_for,
        ("window",): pipeline.window,
    }
    uses |= {("features", feature.name, "as"): feature.as_ == "rate" for feature in pipeline.features}
    uses |= {("steps", position): step.needs_time for position, step in enumerate(pipeline.build_steps())}
    return [place for place, used in uses.items() if used]
