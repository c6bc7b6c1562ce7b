"""Keeping what a session makes of its events, with their labels, and what other thresholds would have made."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.decoding.events import Events, Key
from detector.offline.backtest.history import History, Recorder
from detector.offline.backtest.incidents import IncidentLog
from detector.offline.session import Scored, Session
from detector.scoring import Scorer
from detector.settings import PipelineSettings
from detector.settings.pipeline import Threshold
from detector.streams.runner import StreamRunner
from detector.streams.streams import Streams


class Rerun:
    """A pipeline at another false alarm rate. It runs in full, since a threshold can change what is learned."""

    def __init__(self, pipeline: PipelineSettings, threshold: Threshold) -> None:
        self.runner = StreamRunner(Streams(Scorer(pipeline.model_copy(update={"threshold": threshold}))))
        self.log = IncidentLog()

    def take(self, events: Events | None) -> None:
        for batch in self.runner.score(None if events is None else replace(events, readings=None)):
            self.log.add(batch)


class Recording:
    def __init__(self, session: Session, rates: Sequence[float] = (), *, labelled: bool, bands: bool) -> None:
        self._session, self._rates, self._labelled = session, rates, labelled
        pipelines = session.settings.pipelines
        self._recorders = {pipeline.name: Recorder(pipeline, bands=bands) for pipeline in pipelines}
        thresholds = [Threshold(kind="false_alarm_rate", level=rate) for rate in rates]
        self._reruns = [
            {each.level: Rerun(pipeline, each) for each in thresholds if each != pipeline.threshold}
            for pipeline in pipelines
        ]
        self._marked: set[int] = set()
        """The positions of the labelled events."""
        self._marked_windows: dict[str, set[tuple[Key, int]]] = {pipeline.name: set() for pipeline in pipelines}
        for runner in session.runners:
            runner.streams.scorer.bands |= bands

    def add(self, scored: Scored) -> None:
        if stretch := scored.stretch:
            labels = stretch.labels
            for pipeline, runner, events, reruns in zip(
                self._session.settings.pipelines, self._session.runners, stretch.events, self._reruns, strict=True
            ):
                self._mark(pipeline, events.select(np.flatnonzero(labels[events.positions - stretch.first])))
                for rerun in reruns.values():
                    rerun.runner.latest = runner.latest
                    rerun.take(events)
        for batch in scored.pipelines:
            self._recorders[batch.pipeline.name].add(batch, self._labels(batch.pipeline, batch.events))

    def histories(self) -> list[History]:
        histories = []
        for recorder, runner, reruns in zip(self._recorders.values(), self._session.runners, self._reruns, strict=True):
            for rerun in reruns.values():
                rerun.take(None)
            logs = {rate: reruns[rate].log if rate in reruns else recorder.log for rate in self._rates}
            histories.append(recorder.finish(logs, self._labelled, runner.streams.table.row_bytes))
        return histories

    def _mark(self, pipeline: PipelineSettings, marked: Events) -> None:
        if pipeline.window is None:
            self._marked.update(marked.positions.tolist())
            return
        length = round(1000 * pipeline.window.every)
        starts = marked.timestamps // length * length
        self._marked_windows[pipeline.name].update(zip(marked.keys, starts.tolist(), strict=True))

    def _labels(self, pipeline: PipelineSettings, events: Events) -> NDArray[np.bool_]:
        """A window is labelled if one of its events is. A mark is let go once it is used."""
        marks: set[Any] = self._marked if events.windows is None else self._marked_windows[pipeline.name]
        if not marks:
            return np.zeros(len(events), bool)
        windows = () if events.windows is None else zip(events.keys, events.windows[:, 0].tolist(), strict=True)
        names = list(windows) or events.positions.tolist()
        labels = np.fromiter(map(marks.__contains__, names), bool, len(names))
        marks.difference_update(names)
        return labels
