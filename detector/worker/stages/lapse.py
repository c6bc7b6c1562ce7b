"""In a rollout that adds a pipeline with `key`, the older workers send that pipeline nothing. The newer ones say so."""

import logging

from connectors.clock import Clock
from connectors.interface import Partition
from detector.cluster.notes import Mark, Marks, route_of
from detector.settings import PipelineSettings
from detector.streams.clock import rules_of
from detector.worker.progress import Snapshot, timeline_of

logger = logging.getLogger(__name__)


class Lapse:
    """Notes in one input partition's marks until when other partitions' events have passed a pipeline by."""

    def __init__(self, pipeline: PipelineSettings, marks: Marks, clock: Clock) -> None:
        self._pipeline, self._marks, self._clock = pipeline, marks, clock
        self._route, self._timeline = route_of(pipeline.name), timeline_of(pipeline)
        self._snapshot: Snapshot | None = None
        self._passed_by: dict[Partition, int] = {}
        self._mark: Mark | None = None
        self._marked_at = 0.0

    def follow(self, snapshot: Snapshot | None) -> bool:
        """Whether there is news to commit."""
        if (mark := self._marks.times.get(self._timeline)) != self._mark:
            self._mark, self._marked_at = mark, self._clock.monotonic()
        if not snapshot or snapshot is self._snapshot:
            return False
        self._snapshot = snapshot
        before, self._passed_by = self._passed_by, snapshot.passing_by(self._pipeline)
        if not mark or all(offset <= before.get(at, offset) for at, offset in self._passed_by.items()):
            return False
        # This partition may be quiet while the others have all the events.
        now = mark.newest + round(1000 * (self._clock.monotonic() - self._marked_at))
        until, rules = self._marks.lapses.get(self._route), rules_of(self._pipeline)
        assert rules
        if not until:
            name = self._pipeline.name
            logger.warning('Other workers send pipeline "%s" no events. It pages nobody until they stop.', name)
        elif now + rules[1] // 2 <= until:
            return False
        self._marks.lapses[self._route] = now + rules[1]
        return True
