"""A config's pipelines run over a feed: the worker's middle, with no Kafka and no state log."""

from collections.abc import Iterator
from dataclasses import dataclass

from detector.decoding.events import Events
from detector.errors import DetectorError
from detector.offline.reading.feed import Feed, Stretch
from detector.offline.reading.tally import Rejected
from detector.records.dead_letters import window_text
from detector.scoring import Scorer
from detector.scoring.batch import ScoredBatch
from detector.scoring.results import SKIPPED, WARMING
from detector.scoring.trial import try_custom_steps
from detector.streams.planner import StepFailed
from detector.streams.runner import StreamRunner
from detector.streams.streams import Streams

MOST_AT_ONCE = 1 << 16
"""Of one pipeline's windows. A gap in time can close millions."""


@dataclass(slots=True)
class Scored:
    """What the pipelines made of some events."""

    stretch: Stretch | None
    """The events, where they are new. A long gap's further windows, and the input's end, come with none."""
    pipelines: list[ScoredBatch]
    """At most one of each, in the config's order."""


class Session:
    """A feed and the streams that it makes. Iterating it scores the feed."""

    def __init__(self, feed: Feed) -> None:
        self.feed, self.settings, self.tally = feed, feed.settings, feed.tally
        bands = self.settings.output.bands
        for pipeline in self.settings.pipelines:
            try_custom_steps(pipeline)
        self.runners = [StreamRunner(Streams(Scorer(pipeline, bands))) for pipeline in self.settings.pipelines]

    def __iter__(self) -> Iterator[Scored]:
        for stretch in self.feed:
            for runner, ending in zip(self.runners, self.feed.endings, strict=True):
                runner.latest = ending.time
            yield from self._score(stretch)
        yield from self._score(None)

    def _score(self, stretch: Stretch | None) -> Iterator[Scored]:
        given: list[Events | None] = [*stretch.events] if stretch else [None] * len(self.runners)
        runs, rejected = list(map(StreamRunner.score, self.runners, given)), []
        while batches := list(filter(None, map(self._next, runs))):
            rejected += [(batch.pipeline.name, rejection) for batch in batches for rejection in batch.rejected]
            yield Scored(stretch, batches)
            stretch = None
        held = (runner.held.positions.tolist() for runner in self.runners if runner.held)
        self.feed.reject(rejected, [position for positions in held for position in positions])

    def _next(self, run: Iterator[ScoredBatch]) -> ScoredBatch | None:
        parts, size = [], 0
        try:
            for part in run:
                parts.append(part)
                if (size := size + len(part.events)) >= MOST_AT_ONCE:
                    break
        except StepFailed as error:
            raise DetectorError(f"{self.feed.place(int(error.event.positions[0]))}: {error}") from error
        if not parts:
            return None
        batch, tally = parts[0] if len(parts) == 1 else ScoredBatch.join(parts), self.tally
        tally.records[batch.pipeline.name] += int((batch.results.outcomes <= WARMING).sum())
        skipped = int((batch.results.outcomes == SKIPPED).sum())
        tally.skipped += batch.skipped + (0 if batch.pipeline.window else skipped)
        tally.skipped_windows += skipped if batch.pipeline.window else 0
        tally.in_windows, tally.late = tally.in_windows + batch.absorbed, tally.late + batch.late
        for window, reason, cause in batch.refused:
            tally.refuse_window(batch.pipeline.name, reason, cause)
            if self.feed.on_rejected:
                self.feed.on_rejected([Rejected(0, None, batch.pipeline.name, reason, cause, window_text(window))])
        return batch
