"""How far the whole group has come, asked of the broker between batches.

It tells a merge which events no input partition can precede any more, and a clock that its partition really is quiet.
"""

import logging
from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from statistics import median_low
from typing import Final, NamedTuple
from zlib import crc32

from connectors.errors import RetriableError, UnknownTopicError
from connectors.interface import Offset, Partition
from connectors.messages import NO_TIMESTAMP
from detector.cluster.deployment import Deployment
from detector.cluster.envelope import ENDING, Point
from detector.cluster.notes import Lapse, Mark, Marks, commit_of, marks_of, route_of
from detector.decoding.identity import origin_of
from detector.decoding.matching import Pattern
from detector.settings import PipelineSettings
from detector.streams.clock import SHORTEST_WAIT
from detector.streams.votes import REMEMBERED

logger = logging.getLogger(__name__)

OFTEN, NOW_AND_THEN, NEVER = 0.02, 1.0, float("inf")
"""Seconds between two looks."""
COUNT_PARTITIONS_EVERY: Final = 10.0
KEEPING_UP: Final = 1.0
"""A busy partition is never seen at its very end. It keeps up if it is read to where it ended so many seconds ago."""


def timeline_of(pipeline: PipelineSettings) -> str:
    """Equal for pipelines whose events take their time from the same place."""
    return f"{crc32(pipeline.timestamp.model_dump_json().encode() if pipeline.timestamp else b''):x}"


class Ends(NamedTuple):
    """Where the partitions ended at one moment."""

    at: float
    offsets: Mapping[Partition, int]


class Source(NamedTuple):
    """An input partition, as one pipeline's merge sees it."""

    origin: int
    mark: Mark | None
    is_idle: bool
    """Its owner has read it to its end."""
    keeps_up: bool


@dataclass(slots=True)
class Snapshot:
    """The group's offsets in the inputs, and then the partitions' ends, below which is all that they had sent."""

    number: int
    committed: Mapping[Partition, Offset | None]
    ends: Ends
    earlier_ends: Ends
    covered: Ends | None = None
    """The latest earlier ends that every input has been committed up to."""
    _sources: dict[str, list[Source]] = field(default_factory=dict)
    _marks: dict[Partition, Marks] = field(default_factory=dict)

    def has_reached(self, ends: Mapping[Partition, int]) -> bool:
        return all(offset and offset.offset >= ends.get(source, 0) for source, offset in self.committed.items())

    def sources(self, pipeline: PipelineSettings) -> list[Source]:
        if pipeline.name not in self._sources:
            timeline = timeline_of(pipeline)
            self._sources[pipeline.name] = [
                Source(
                    origin_of(*at),
                    self._marks_of(at).times.get(timeline),
                    bool(offset and offset.offset >= self.ends.offsets[at]),
                    bool(offset and offset.offset >= self.earlier_ends.offsets.get(at, self.ends.offsets[at])),
                )
                for at, offset in self._inputs_of(pipeline)
            ]
        return self._sources[pipeline.name]

    def lapses(self, pipeline: PipelineSettings) -> list[Lapse | None]:
        """Each input partition's. None for one that was last read under a config that does not repartition it."""
        route = route_of(pipeline.name)
        return [self._marks_of(at).routes.get(route) for at, offset in self._inputs_of(pipeline) if commit_of(offset)]

    def _marks_of(self, partition: Partition) -> Marks:
        if partition not in self._marks:
            self._marks[partition] = marks_of(self.committed[partition])
        return self._marks[partition]

    def _inputs_of(self, pipeline: PipelineSettings) -> list[tuple[Partition, Offset | None]]:
        topics = Pattern(pipeline.where.get("$topic", ["*"]))
        return [(at, offset) for at, offset in self.committed.items() if topics.matches(at.topic)]

    def is_live(self, pipeline: PipelineSettings) -> bool:
        return all(each.keeps_up for each in self.sources(pipeline))

    def has_fast_minority(self, pipeline: PipelineSettings, wall: int) -> bool:
        """Whether some input partitions have come past this present, and at least as many are really at it."""
        marked = [(each.mark.newest - wall, each.keeps_up) for each in self.sources(pipeline) if each.mark]
        present = sum(keeps_up and -REMEMBERED <= lead <= SHORTEST_WAIT for lead, keeps_up in marked)
        return 0 < sum(lead > SHORTEST_WAIT for lead, _ in marked) <= present

    def horizon(self, pipeline: PipelineSettings) -> Point:
        """The place of the slowest input partition that is not idle, or ENDING.

        One that keeps up holds back none that lag: what it has yet to send was produced after all that they have sent.
        """
        sources = self.sources(pipeline)
        busy = [each for each in sources if not each.keeps_up] or [each for each in sources if not each.is_idle]
        return min(((each.mark.reached if each.mark else NO_TIMESTAMP, each.origin) for each in busy), default=ENDING)

    def newest(self, pipeline: PipelineSettings, tolerance: int = 0) -> int:
        """The time that most input partitions have come to, or the newest that is at most `tolerance` beyond it."""
        times = [each.mark.newest for each in self.sources(pipeline) if each.mark] or [NO_TIMESTAMP]
        return max(time for time in times if time <= median_low(times) + tolerance)


class Progress:
    """`latest` is the last snapshot. With `final_ends`, the worker stops at these offsets of the inputs."""

    def __init__(self, deployment: Deployment, final_ends: Mapping[Partition, int] | None) -> None:
        self._client, self._topics, self.final_ends = deployment.client, deployment.topics, final_ends
        self.latest: Snapshot | None = None
        self._inputs: list[Partition] = []
        self._recent_ends: deque[Ends] = deque()
        self._uncovered: Ends | None = None
        self._looked_at = self._counted_at = -NEVER

    def look(self, interval: float, own: Mapping[Partition, Offset | None]) -> None:
        """Take a snapshot if the last is that old. `own` are this worker's partitions, as it last committed them."""
        now, broker = self._client.clock.monotonic(), self._client.broker
        if interval == NEVER or now - self._looked_at < interval:
            return
        self._looked_at = now
        try:
            self._count_inputs(now, own)
            committed = {source: own.get(source) for source in self._inputs}
            committed |= broker.committed(
                self._client.group, [at for at, offset in committed.items() if not offset], stable=False
            )
            ends = Ends(now, broker.end_offsets({*self._inputs, *own}))
        except (RetriableError, UnknownTopicError) as error:
            logger.debug("The group's progress is unknown for now: %s", error)
            return
        recent, latest = self._recent_ends, self.latest
        recent.append(ends)
        while len(recent) > 1 and now - recent[1].at >= KEEPING_UP:
            recent.popleft()
        number, covered = (latest.number + 1, latest.covered) if latest else (1, None)
        snapshot = Snapshot(number, committed, ends, recent[0], covered)
        for earlier in (self._uncovered or ends, ends):
            if snapshot.has_reached(earlier.offsets):
                snapshot.covered, self._uncovered = earlier, None
        self.latest, self._uncovered = snapshot, self._uncovered or ends

    def _count_inputs(self, now: float, own: Collection[Partition]) -> None:
        """Only a merge needs the other workers' partitions."""
        is_stale = any(each.topic in self._topics.inputs and each not in self._inputs for each in own)
        if self._topics.repartitions and (is_stale or now - self._counted_at >= COUNT_PARTITIONS_EVERY):
            found = self._client.broker.topics(self._topics.inputs)
            self._inputs = [
                Partition(name, index) for name, topic in found.items() for index in range(topic.partitions)
            ]
            self._counted_at = now
