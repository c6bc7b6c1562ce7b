"""Journal rows that a restore has read and has yet to learn.

A share holds only a few events of each stream. Learning many shares at once loads each stream's row from memory
once for all of them, so that the cost of an event does not grow with the number of streams.
"""

from typing import Final

import numpy as np

from detector.errors import DetectorError
from detector.fields import Matrix
from detector.scoring.results import FAILED, Results, Sources
from detector.streams.pipeline_streams import PipelineStreams
from detector.streams.table import Ints

EVENTS_PER_STREAM: Final = 16
# These bound the memory that it takes, and the time for which the worker's loop does not turn.
MOST_EVENTS: Final = 200_000
MOST_VALUES: Final = 2_000_000


class Backlog:
    """Learn it before anything else changes or moves the streams' rows."""

    def __init__(self, streams: PipelineStreams) -> None:
        self._streams = streams
        self._parts: list[tuple[Ints, Matrix, Ints, Ints, Ints]] = []
        self._count = 0

    @property
    def is_due(self) -> bool:
        scorer = self._streams.scorer
        enough = min(EVENTS_PER_STREAM * len(self._streams), MOST_EVENTS, MOST_VALUES // len(scorer.feature_names))
        return self._count >= enough or not scorer.regroups

    def add(self, rows: Ints, values: Matrix, timestamps: Ints, sources: Sources) -> None:
        self._parts.append((self._streams.addresses[rows], values, timestamps, *sources))
        self._count += len(rows)

    def learn(self, explain: bool = False) -> Results | None:
        if not self._parts:
            return None
        addresses, values, timestamps, origins, offsets = map(np.concatenate, zip(*self._parts, strict=True))
        self._parts, self._count = [], 0
        scorer = self._streams.scorer
        results = scorer.process(addresses, values, timestamps, Sources(origins, offsets), explain)
        if len(failed := np.flatnonzero(results.outcomes == FAILED)):
            error = scorer.rejection(results, int(failed[0]))[1]
            raise DetectorError(f'a step of pipeline "{scorer.name}" failed on an event that it once learned: {error}')
        return results
