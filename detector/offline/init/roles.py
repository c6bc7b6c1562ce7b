"""Which fields are the time, the key and the counters, and which measure nothing."""

import math
import re
from collections import Counter
from itertools import pairwise

from detector.offline.init.fields import TIME_WORDS, Field, rows_of

ENOUGH = 20
"""Fewer observations than this prove nothing, and names decide."""

LABEL_MAPS = ("tags", "labels")
ENTITIES = (
    *("host", "hostname", "instance", "device", "sensor", "machine", "server", "node", "pod", "container", "meter"),
    *("merchant", "account", "customer", "user", "store", "station", "site", "service", "symbol", "series", "key"),
)
ID_WORDS = frozenset({"id", "uuid", "guid", "pid"})
NOT_MEASURES = frozenset({"index", "idx", "offset", "partition", "seq", "sequence", "version", "port", "zip", "code"})
CALENDAR = frozenset({"year", "month", "day", "weekday", "hour", "minute", "date", "time", "timestamp", "ts"})
VERDICTS = frozenset({"label", "anomaly", "outlier", "target", "class", "changepoint", "fraud", "fault", "incident"})
# What shippers say about the measurement, not about the thing measured.
METADATA = ("@metadata", "agent", "ecs", "metricset")
COUNTER_NAME = re.compile(
    r".* (total|counter)$|(?=.*\b(bytes|packets|err|errors|drop|dropped)\b).*\b(in|out|recv|sent|rx|tx|read|write)\b"
)


def choose_timestamp(fields: list[Field]) -> Field | None:
    def rank(field: Field) -> tuple[int, int]:
        known = [TIME_WORDS.index(word) for word in field.own_words if word in TIME_WORDS]
        return min(known, default=len(TIME_WORDS)), len(field.steps)

    return min((field for field in fields if field.is_time and field.is_complete), key=rank, default=None)


def why_no_measure(field: Field) -> str | None:
    """Why a field makes a bad feature, if it does."""
    words, name = field.own_words, " ".join(field.own_words)
    if field.is_time:
        return "a time"
    if name in CALENDAR:
        return "named like a time, but neither a date nor an epoch number"
    if len(field.steps) > 1 and (field.steps[0] in METADATA or field.path == "event.duration"):
        return "metadata"
    if not field.is_numeric:
        return "text; `categories: [a, b]` makes a feature of it"
    if words[-1] in ID_WORDS or name in NOT_MEASURES or name in ENTITIES or words[-1] == "code":
        return "an identifier"
    if _is_tag(field):
        return "a tag"
    if name.removeprefix("is ") in VERDICTS and len(field.distinct) <= 2:
        return f"a verdict; try `detector backtest --label {field.path}`"
    if len(field.finite) >= ENOUGH and all(after - before == 1 for before, after in pairwise(field.finite)):
        return "a row number"
    return None


def choose_key(fields: list[Field], measures: list[Field], timestamp: Field | None) -> tuple[list[str], list[Field]]:
    """The key's paths, and the fields they cover."""
    if tags := [field for field in fields if _is_tag(field)]:
        return [str(tags[0].steps[0])], tags
    count = len(fields[0].values)
    candidates = [
        field
        for field in fields
        if field.is_complete and not field.is_time and all(field is not measure for measure in measures)
        if count < ENOUGH or len(field.distinct) <= count / 2
    ]
    named = [(rank, i) for i, field in enumerate(candidates) if (rank := _entity_rank(field)) is not None]
    key = [candidates[min(named)[1]]] if named else []
    # The `name` beside the measures says which disk or interface they are of.
    parents = {measure.steps[:depth] for measure in measures for depth in range(2, len(measure.steps))}
    key += [field for field in candidates if field.steps[-1] == "name" and field.steps[:-1] in parents - _parents(key)]
    if timestamp and count >= ENOUGH and (clashes := _clashes([timestamp, *key])) > count / 10:
        # Several events at each instant come from several things.
        telling = [field for field in candidates if _clashes([timestamp, *key, field]) <= clashes / 10]
        key += sorted(telling, key=lambda field: len(field.distinct))[:1]
    return [field.path for field in key], key


def is_counter(field: Field, key: list[Field]) -> bool:
    moves: Counter[str] = Counter()
    latest: dict[tuple[str, ...], float] = {}
    for stream, number in zip(rows_of(key, len(field.values)), field.numbers, strict=True):
        if number is not None and math.isfinite(number):
            before, latest[stream] = latest.get(stream, number), number
            if number != before:
                moves["rise" if number > before else "reset" if 0 <= number < before / 2 else "fall"] += 1
    if moves["fall"] or min(field.finite) < 0:
        return False
    if moves.total() >= ENOUGH:
        return moves["reset"] <= moves.total() / 20
    return COUNTER_NAME.match(" ".join(field.words)) is not None and moves["reset"] <= 1


def _is_tag(field: Field) -> bool:
    return len(field.steps) == 2 and field.steps[0] in LABEL_MAPS and isinstance(field.steps[1], str)


def _entity_rank(field: Field) -> int | None:
    words = field.words
    subject = words[-2] if len(words) > 1 and words[-1] in (*ID_WORDS, "name") else words[-1]
    if subject in ENTITIES:
        return ENTITIES.index(subject)
    return len(ENTITIES) if words[-1] in ID_WORDS and len(field.distinct) <= len(field.values) / 2 else None


def _parents(fields: list[Field]) -> set[tuple[str | int, ...]]:
    return {field.steps[:-1] for field in fields}


def _clashes(fields: list[Field]) -> int:
    rows = rows_of(fields, 0)
    return len(rows) - len(set(rows))
