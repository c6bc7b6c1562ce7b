"""An offset's metadata: the commit that goes with it, and how far its partition has come in event time."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Final, NamedTuple
from zlib import crc32

from connectors.interface import Offset
from detector.statelog.framing import Head

_COMMIT: Final = re.compile(r"detector:([0-9a-f]+):([0-9]+)(?: |$)")
_MARK: Final = re.compile(r" ([0-9a-f]+)=(-?[0-9]+),(-?[0-9]+)")
_ROUTES: Final = re.compile(r" ([+~])(-?[0-9]+)=([0-9a-f]+)")
# With these and the limits on a config, it all fits in the 4,096 bytes that a broker allows by default.
ROUTE_DIGITS, MOST_LAPSES = 6, 8


class Mark(NamedTuple):
    """How far an input partition has been repartitioned, in event time."""

    reached: int
    """If the partition is in time order, no event that is still to come is older."""
    newest: int
    """Its newest event that was not far ahead of the others."""


class Lapse(NamedTuple):
    """Until when an input partition's events passed a pipeline by, under a config that did not repartition it."""

    until: int = 0
    is_kafka_time: bool = False
    """No event has come since, to give the pipeline's own time."""


@dataclass(slots=True)
class Marks:
    """What an input partition tells the merges."""

    times: dict[str, Mark] = field(default_factory=dict)
    """By timeline: pipelines that read the same timestamp share one."""
    routes: dict[str, Lapse] = field(default_factory=dict)
    """The pipelines that it repartitions, by `route_of`, with their last lapses."""


def route_of(pipeline: str) -> str:
    return f"{crc32(pipeline.encode()):08x}"[:ROUTE_DIGITS]


def noted(offset: int, head: Head, marks: Marks | None = None) -> Offset:
    marks, by_lapse = marks or Marks(), defaultdict[Lapse, str](str)
    latest = sorted(set(marks.routes.values()))[-MOST_LAPSES:]
    for route in (route_of(each.name) for each in head.commit.pipelines if each.repartitions):
        by_lapse[marks.routes[route] if marks.routes.get(route) in latest else Lapse()] += route
    times = "".join(f" {timeline}={mark.reached},{mark.newest}" for timeline, mark in marks.times.items())
    routes = "".join(f" {'~' if lapse.is_kafka_time else '+'}{lapse.until}={some}" for lapse, some in by_lapse.items())
    return Offset(offset, f"detector:{head.commit.identity.log_id}:{head.sequence}{times}{routes}")


def commit_of(offset: Offset | None) -> tuple[str, int] | None:
    """The log's id and the block's sequence number, unless someone else has moved the offset."""
    found = _COMMIT.match(offset.metadata) if offset else None
    return (found[1], int(found[2])) if found else None


def marks_of(offset: Offset | None) -> Marks:
    text = offset.metadata if offset else ""
    times = {timeline: Mark(int(reached), int(newest)) for timeline, reached, newest in _MARK.findall(text)}
    routes = {
        routes[at : at + ROUTE_DIGITS]: Lapse(int(until), kind == "~")
        for kind, until, routes in _ROUTES.findall(text)
        for at in range(0, len(routes), ROUTE_DIGITS)
    }
    return Marks(times, routes)
