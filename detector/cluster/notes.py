"""An offset's metadata: the commit that goes with it, and how far its partition has come in event time."""

import re
from dataclasses import dataclass, field
from typing import Final, NamedTuple
from zlib import crc32

from connectors.interface import Offset
from detector.statelog.framing import Head

_COMMIT: Final = re.compile(r"detector:([0-9a-f]+):([0-9]+)(?: |$)")
_MARK: Final = re.compile(r" ([0-9a-f]+)=(-?[0-9]+),(-?[0-9]+)")
_ROUTE: Final = re.compile(r" \+([0-9a-f]+)=(-?[0-9]+)")


class Mark(NamedTuple):
    """How far an input partition has been repartitioned, in event time."""

    reached: int
    """If the partition is in time order, no event that is still to come is older."""
    newest: int
    """Its newest event that was not far ahead of the others."""


@dataclass(slots=True)
class Marks:
    """What an input partition tells the merges."""

    times: dict[str, Mark] = field(default_factory=dict)
    """By timeline: pipelines that read the same timestamp share one."""
    lapses: dict[str, int] = field(default_factory=dict)
    """For each pipeline that it repartitions, by `route_of`: until when other partitions were seen not to, or 0."""


def route_of(pipeline: str) -> str:
    return f"{crc32(pipeline.encode()):x}"


def noted(offset: int, head: Head, marks: Marks | None = None) -> Offset:
    marks, routes = marks or Marks(), (route_of(each.name) for each in head.commit.pipelines if each.repartitions)
    times = "".join(f" {timeline}={mark.reached},{mark.newest}" for timeline, mark in marks.times.items())
    lapses = "".join(f" +{route}={marks.lapses.get(route, 0)}" for route in routes)
    return Offset(offset, f"detector:{head.commit.identity.log_id}:{head.sequence}{times}{lapses}")


def commit_of(offset: Offset | None) -> tuple[str, int] | None:
    """The log's id and the block's sequence number, unless someone else has moved the offset."""
    found = _COMMIT.match(offset.metadata) if offset else None
    return (found[1], int(found[2])) if found else None


def marks_of(offset: Offset | None) -> Marks:
    text = offset.metadata if offset else ""
    times = {timeline: Mark(int(reached), int(newest)) for timeline, reached, newest in _MARK.findall(text)}
    return Marks(times, {route: int(until) for route, until in _ROUTE.findall(text)})
