"""Cutting a sample into kinds of event, each of which gets a pipeline."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from glob import escape as escape_glob

from connectors.files.options import Format
from detector.offline.init.fields import Field, as_number, fields_of
from detector.offline.init.roles import ENOUGH, why_no_measure
from detector.offline.init.sample import Event, Sample

MAX_GROUPS = 20
# So few missing values are damaged events, and no sign of another kind.
STRAY_SHARE = 0.002
KIND_PATHS = ("name", "measurement", "metric", "metric_name", "event.dataset", "type", "event_type", "kind")
PROMETHEUS_COUNTERS = ["*_total", "*_count", "*_sum", "*_bucket"]
CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"


@dataclass(slots=True)
class Group:
    name: str
    events: list[Event]
    about: str = ""
    where: dict[str, list[str]] = field(default_factory=dict)
    unless: dict[str, list[str]] = field(default_factory=dict)
    counters: bool | None = None
    """Whether its measures are counters, if the kind of event says so."""
    metric: str | None = None
    """The path that names the metric, where each event holds just one."""


def split(sample: Sample) -> list[Group]:
    events = [_without_schema(event) for event in sample.events]
    if changes := _change_events(events):
        return [changes]
    fields = fields_of(events, in_table=sample.format is Format.CSV)
    measures = [field for field in fields if not why_no_measure(field)]
    texts = [field for field in fields if field.is_complete and not field.is_numeric and not field.is_time]
    kinds = sorted(
        (field for field in texts if field.path in KIND_PATHS), key=lambda field: KIND_PATHS.index(field.path)
    )
    if kinds and [measure.path for measure in measures] == ["value"]:
        return _by_metric(events, kinds[0].path)
    kind = _telling_kind(kinds + texts if len(events) >= ENOUGH else kinds, measures)
    if kind is None and kinds and any(measure.steps[0] == "fields" for measure in measures):
        kind = kinds[0]  # Telegraf: the topic may hold other measurements than the sample does.
    if kind is None:
        return [Group("events", events)]
    groups = sorted(_by_value(events, kind).items(), key=lambda entry: -len(entry[1]))
    return [Group(value, members, where={kind.path: [escape_glob(value)]}) for value, members in groups]


def decimal_scales(sample: Sample) -> dict[str, int]:
    """By field name, the scales that a Kafka Connect schema declares."""
    scales = {}
    pending = [sample.documents[0].get("schema")]
    while pending:
        if isinstance(schema := pending.pop(), dict):
            pending += schema["fields"] if isinstance(schema.get("fields"), list) else []
            if schema.get("name") == CONNECT_DECIMAL and isinstance(parameters := schema.get("parameters"), dict):
                scales[str(schema.get("field"))] = int(as_number(parameters.get("scale")) or 0)
    return scales


def _without_schema(event: Event) -> Event:
    if "schema.type" not in event:
        return event
    return {path: value for path, value in event.items() if not path.startswith("schema.")}


def _change_events(events: list[Event]) -> Group | None:
    """Debezium's envelope. Of its fields only the new row and the time of the change matter."""
    for root in ("", "payload."):
        if f"{root}op" in events[0] and f"{root}source.connector" in events[0]:
            kept = re.compile(rf"{root}(after[.\[]|source\.ts_ms$)")
            rows = [{path: value for path, value in event.items() if kept.match(path)} for event in events]
            changes = [(event.get(f"{root}op"), row) for event, row in zip(events, rows, strict=True)]
            operation = next((op for op in "cur" if any(op == seen for seen, _ in changes)), "c")
            about = "Debezium's op is c for inserts, u for updates, d for deletes and r for the first snapshot."
            name = str(events[0].get(f"{root}source.table", "rows"))
            return Group(name, [row for op, row in changes if op == operation], about, {f"{root}op": [operation]})
    return None


def _by_metric(events: list[Event], path: str) -> list[Group]:
    counters: list[Event] = []
    gauges: list[Event] = []
    for event in events:
        counts = any(fnmatchcase(str(event.get(path)), pattern) for pattern in PROMETHEUS_COUNTERS)
        (counters if counts else gauges).append(event)
    if not counters:
        return [Group("metrics", events, metric=path)]
    condition = {path: PROMETHEUS_COUNTERS}
    return [
        Group("gauges", gauges, unless=condition, counters=False, metric=path),
        Group("counters", counters, "Prometheus names its counters so.", condition, counters=True, metric=path),
    ]


def _telling_kind(candidates: list[Field], measures: list[Field]) -> Field | None:
    """The field that best says which measures an event has, if events differ in that."""
    shapes = [{measure.path for measure in measures if measure.values[i] is not None} for i in _positions(measures)]

    def gaps(kinds: list[str | None]) -> int:
        """Measures that events lack, and others of their kind have."""
        known: defaultdict[str | None, set[str]] = defaultdict(set)
        for kind, shape in zip(kinds, shapes, strict=True):
            known[kind] |= shape
        return sum(len(known[kind] - shape) for kind, shape in zip(kinds, shapes, strict=True) if kind and shape)

    def tells(field: Field) -> bool:
        kinds = [None if value is None else f"is {value}" for value in field.values]
        unexplained = gaps([kind and "any" for kind in kinds])
        is_plausible = field.path in KIND_PATHS or (
            len(field.distinct) <= MAX_GROUPS and unexplained > STRAY_SHARE * len(kinds) * len(measures)
        )
        return is_plausible and unexplained > 0 and gaps(kinds) <= unexplained / 5

    return next(filter(tells, candidates), None) if shapes else None


def _positions(fields: list[Field]) -> range:
    return range(len(fields[0].values) if fields else 0)


def _by_value(events: list[Event], kind: Field) -> dict[str, list[Event]]:
    groups = defaultdict(list)
    for event, value in zip(events, kind.values, strict=True):
        if value is not None:
            groups[str(value)].append(event)
    return groups
