"""One configured pipeline, for any number of streams whose rows the caller keeps."""

import fnmatch
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from detector.decoding.events import Events, Key
from detector.decoding.keys import key_text
from detector.engine import operations
from detector.engine.addresses import address_of, bytes_at
from detector.engine.chain import STATE
from detector.engine.execution import Instance, plain
from detector.engine.fields import Cube, IntVector, Matrix
from detector.engine.layout import Layout, new_context
from detector.engine.mistakes import one_line
from detector.errors import DetectorError
from detector.scoring.alerting.threshold import Threshold
from detector.scoring.expectation import BAND_COLUMNS
from detector.scoring.explanation import REASON_COLUMNS
from detector.scoring.kernel import StreamKernel
from detector.scoring.policy import policy_of
from detector.scoring.results import FAILED, RESULT, Results
from detector.scoring.row import RowLayout, section_starts
from detector.settings import PipelineSettings
from detector.step.base import Step
from detector.step.wiring import Wiring


class Scorer:
    """A pipeline, compiled. It holds no stream, so all partitions share it."""

    def __init__(self, settings: PipelineSettings, bands: bool = False) -> None:
        self.settings, self.name = settings, settings.name
        self.bands = bands
        """Results carry each event's bands. No state depends on it."""
        self.feature_names = names = settings.column_names
        steps = settings.starting_steps()
        self._wiring = wiring = Wiring(steps, names)
        self.revisions = {"stream": StreamKernel.revision, "threshold": Threshold.revision}
        self.revisions |= {f"{i}:{step.yaml_name}": step.revision for i, step in enumerate(steps)}

        # The kernel's size does not depend on where the steps lie, so a first plan can measure it.
        wiring.compile([0] * len(steps))
        kernel = StreamKernel(policy_of(settings), wiring)
        wiring.compile(section_starts([Layout(kernel, names), *wiring.layouts])[1:-1])
        self._kernel = Instance(kernel, names)
        self._process, self._count_scoring = self._kernel.kernel("process"), self._kernel.kernel("count_scoring")

        self.row = RowLayout([self._kernel.layout, *wiring.layouts])
        cold_row = self.row.join([layout.blank for layout in [self._kernel.layout, *wiring.layouts]])
        started = [step._state_for(layout) for step, layout in zip(steps, wiring.layouts, strict=True)]
        self.blank_row = self.row.join([self._kernel.layout.blank, *started])
        if settings.start_snapshot is not None:
            self.stream(address_of(self.blank_row)).start_trained()
        self._templates = np.stack([self.blank_row, cold_row])
        globs = "|".join(map(fnmatch.translate, settings.alert.mute))
        self._muted = re.compile(globs).match if globs else None

    def process(self, addresses: IntVector, events: Events, explain: bool = True) -> Results:
        """Score and learn events in order, each in the row at its address. `explain` asks for reasons and bands."""
        are_windows = events.windows is not None
        return self.process_columns(addresses, events.values, events.timestamps, explain, events.intervals, are_windows)

    def process_columns(
        self,
        addresses: IntVector,
        values: Matrix,
        timestamps: IntVector,
        explain: bool = True,
        intervals: Cube | None = None,
        are_windows: bool = False,
    ) -> Results:
        count, width = len(addresses), len(self.feature_names)
        fit = values.shape == (count, width) and (intervals is None or intervals.shape == (count, width, 2))
        if not fit or len(timestamps) != count:
            raise ValueError(f"{count} events of {width} features came with columns of other sizes")
        intervals = np.empty((count, 0, 2)) if intervals is None else plain(intervals, np.float64)
        columns = plain(addresses, np.int64), plain(values, np.float64), intervals, plain(timestamps, np.int64)
        table, why = np.empty(count, RESULT), np.empty((count if explain else 0, width, REASON_COLUMNS))
        bands = np.empty((count, width if explain and self.bands else 0, BAND_COLUMNS))
        explained = self._process(*columns, are_windows, self._templates, np.empty(count, np.int64), table, bands, why)
        return Results(table, why[:explained].copy(), bands if bands.shape[1] else None)

    def rejection(self, results: Results, index: int) -> tuple[str, str]:
        """The reason and error for a REJECTED or FAILED event. A resource error is raised instead."""
        status = int(results.table["detail"][index])
        if operations.verdict_of(status) == operations.BAD_INPUT:
            return "overflow", f'the change in feature "{self.feature_names[operations.feature_of(status)]}" overflows'
        failure = self.failure(results, index)
        if results.table["outcome"][index] != FAILED:
            return "step_rejected", str(failure)
        if not isinstance(failure, Exception):
            raise failure
        if isinstance(failure, MemoryError | OSError):
            raise DetectorError(f'a step of pipeline "{self.name}" lacks a resource: {one_line(failure)}') from failure
        return "step_failed", one_line(failure)

    def failure(self, results: Results, index: int) -> BaseException:
        """What a step raised. It is given only once."""
        return self._wiring.failure(int(results.table["detail"][index]))

    def stream(self, address: int) -> StreamKernel:
        """The row at an address, with its fields as attributes."""
        stream: StreamKernel = self._kernel.layout.view(bytes_at(address, self.row.nbytes), self._kernel.context)
        return stream

    def mark_muted(self, addresses: Sequence[int] | IntVector, keys: Sequence[Key]) -> None:
        """Tell new or adopted rows whether their keys are muted."""
        if self._muted is not None:
            self._set_muted(addresses, keys)

    def _set_muted(self, addresses: Sequence[int] | IntVector, keys: Sequence[Key]) -> None:
        [place] = (field.offset for field in self.row.stored[0].fields if field.name == "incidents.muted")
        for address, key in zip(addresses, keys, strict=True):
            bytes_at(address + place, 1)[0] = bool(self._muted and self._muted(key_text(key) or ""))

    def adopt(self, addresses: IntVector, keys: Sequence[Key], threshold_kind: str) -> None:
        """Take on rows from other settings of the same steps. A threshold of another kind starts afresh."""
        recalibrates = threshold_kind != self.settings.threshold.kind
        threshold = self._kernel.layout.places["threshold"]
        for address in addresses.tolist() if recalibrates else ():
            threshold.within(bytes_at(address, self.row.nbytes))[:] = threshold.within(self.blank_row)
        self._set_muted(addresses, keys)

    def describe(self, address: int) -> dict[str, Any]:
        stream = self.stream(address)
        stream.expectation.read_calendar(stream, scored=False)
        known = np.flatnonzero(stream.baseline.counts > 0).tolist()
        has_threshold = stream.scoring and not stream.uses_model_threshold and stream.threshold.ready()
        with np.errstate(all="ignore"):
            threshold = float(stream.threshold.current()) if has_threshold else None
            baseline = {self.feature_names[j]: float(stream.excursion.old_level(stream, j)) for j in known}
        model = self.describe_model(address) if stream.model_remembers and stream.scoring else None
        if model:
            expected = enumerate(model["features"][name]["expected"] for name in self.feature_names)
            baseline = {
                self.feature_names[j]: float(stream.features.for_people(j, x)) for j, x in expected if x is not None
            }
        return {
            "status": "scored" if stream.scoring else "warming",
            "seen": int(stream.seen),
            "learned": int(stream.events_learned),
            "frozen": bool(stream.frozen),
            "frozen_until": int(stream.frozen_until)
            if stream.frozen_until and not stream.order.newest >= stream.frozen_until
            else None,
            "muted": bool(stream.incidents.muted),
            "incident_open": bool(stream.incidents.is_open),
            "threshold": threshold,
            "baseline": baseline,
        }

    def describe_model(self, address: int, threshold: float | None = None) -> dict[str, Any] | None:
        """What the model's own `describe` says, in the units that it sees, if it has one."""
        layout, start = self._wiring.layouts[-1], int(self._wiring.plan[-1, STATE])
        model = layout.view(bytes_at(address + start, layout.nbytes), new_context())
        if not hasattr(model, "describe"):
            return None
        described: dict[str, Any] = model.describe() if threshold is None else model.describe(threshold)
        return described

    def steps_at(self, address: int) -> list[Step]:
        """A copy of a stream's steps."""
        steps = self.settings.starting_steps()
        for step, layout, start in zip(steps, self._wiring.layouts, self._wiring.plan[:, STATE].tolist(), strict=True):
            step.bind(layout.names)
            step._own_state()[:] = bytes_at(address + start, layout.nbytes)
        return steps

    def count_scoring(self, addresses: IntVector) -> int:
        """How many of these streams are past their warm-up."""
        return int(self._count_scoring(plain(addresses, np.int64)))
