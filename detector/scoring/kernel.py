"""The compiled loop of the worker: what each event does to its stream."""

import math
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from connectors.messages import NO_TIMESTAMP
from detector.engine.addresses import address_of, copy_bytes, moved_to, prefetch, prefetch_at, state_of
from detector.engine.chain import EVENT, Chain
from detector.engine.fields import (
    Bytes,
    Component,
    Cube,
    Fields,
    IntVector,
    Matrix,
    Vector,
    derived,
    learned,
    out_of_line,
    part,
    scratch,
)
from detector.engine.layout import CACHE_LINE
from detector.engine.operations import ACCEPT, ASK_THRESHOLD, BROKEN, DONE, NOT_READY, verdict_of
from detector.maths.random import INCREMENT
from detector.scoring.alerting.baseline import ESTABLISHED, Baseline
from detector.scoring.alerting.excursion import CALM, Excursion
from detector.scoring.alerting.incident import NEW_BASELINE, NO_CHANGE, OPENED, Incidents, Run
from detector.scoring.alerting.rules import Rules
from detector.scoring.alerting.standing import Standing
from detector.scoring.alerting.threshold import Threshold
from detector.scoring.earlier_fields import fill_from_revision_1
from detector.scoring.expectation import BAND_COLUMNS, Expectation
from detector.scoring.explanation import Explainer
from detector.scoring.features import Features
from detector.scoring.order import Order
from detector.scoring.policy import Policy
from detector.scoring.results import FAILED, NO_REASONS, REJECTED, SCORED, SKIPPED, UNREACHED, WARMING
from detector.step.typical import typical_ranges

THRESHOLD_HEAD: Final = 2 * CACHE_LINE
BUCKET_BITS: Final = 12
BUCKETS: Final = 1 << BUCKET_BITS
MARGIN: Final = 2.0
"""Decades of a calibrated score, above the threshold, within which an anomaly may well be a false alarm."""
LOOK_AHEAD: Final = 2
"""Events by which the loading of a row runs ahead of its use."""
MADE_UP: Final = -1.0
"""The baseline's count of a feature that has never had a value, and for which the steps have learned zeros."""

Templates = NDArray[np.uint8]
"""Two rows: that of a new stream, and the same without what `start_from` gives it."""
NEW: Final = 0
UNTRAINED: Final = 1


class StreamKernel(Component):
    """All that surrounds a pipeline's steps. Its state heads each stream's row, and the steps' state follows."""

    policy: Policy
    wiring: Any

    revision = 2

    warmup: int = derived()
    relearning_warmup: int = derived()
    learns_anomalies: bool = derived()
    adapts: bool = derived()
    uses_model_threshold: bool = derived()
    model_calibrates: bool = derived()
    model_remembers: bool = derived()
    """The model says when an excursion ends. The baseline then only stands in for it while it warms."""
    flags_far_out: bool = derived()
    guards_transformers: bool = derived()
    guards_model: bool = derived()
    regroups: bool = derived()
    trained_on: Matrix = derived()
    """With `start_from`, the range of each feature that the steps are used to, or NaN."""

    bucket_starts: IntVector = scratch(BUCKETS)
    are_windows: bool = scratch()

    # Of the event in hand. Its threshold is `threshold_level`.
    limits_broken: int = scratch()
    scored: bool = scratch()
    score: float = scratch()
    is_high: bool = scratch()
    """Its score is above the threshold, or a value is far out or beyond a limit. The rules may yet excuse it."""
    anomaly: bool = scratch()

    seen: int = learned()
    events_learned: int = learned()
    warm_after: int = learned()
    """After the steps have started afresh, the value of `events_learned` at which scoring resumes."""
    frozen: bool = learned()
    frozen_until: float = learned()
    """If not 0, events before this time are maintenance: they are not learned, and open no incident."""
    scoring: bool = learned()
    """The latest record was scored."""
    is_accepting: bool = learned()
    """There is a new baseline, and the model has yet to be told."""
    order: Order = part()
    episode: Run = part()
    """The abnormal events since the stream was last well."""
    incidents: Incidents = part()
    features: Features = part()
    steps: Chain = part()
    rules: Rules = part()
    baseline: Baseline = part()
    expectation: Expectation = part()
    explainer: Explainer = part()
    excursion: Excursion = part()
    standing: Standing = part()
    threshold: Threshold = part()

    def prepare(self) -> None:
        policy, model = self.policy, self.wiring.steps[-1]
        self.warmup, self.relearning_warmup = policy.warmup, policy.relearning_warmup
        self.learns_anomalies, self.adapts = policy.learns_anomalies, policy.adapts
        self.uses_model_threshold = policy.threshold_kind == "model"
        self.model_calibrates = model.calibrated
        self.model_remembers = model.has("standing") and len(self.wiring.steps) == 1
        self.flags_far_out = model.saturates and policy.threshold_kind == "false_alarm_rate"
        self.guards_transformers = any(step.keeps_extremes for step in self.wiring.steps[:-1])
        self.guards_model = model.keeps_extremes
        self.trained_on = typical_ranges(self.wiring.steps, self.feature_names)
        self.regroups = all(step.compiled for step in self.wiring.steps)
        self.order, self.episode = Order(), Run(*policy.adapt_after)
        self.incidents = Incidents(policy.open_after, policy.resolve_after)
        self.features, self.steps = Features(policy.features, policy.has_event_times), Chain(self.wiring)
        self.rules, self.baseline = Rules(policy.columns), Baseline(policy.false_alarm_rate)
        self.expectation, self.explainer, self.standing = Expectation(self.wiring), Explainer(self.wiring), Standing()
        kind, level = ("value", 0.0) if self.uses_model_threshold else (policy.threshold_kind, policy.threshold_level)
        # The check of each feature's range spends some of the false alarms.
        self.threshold = Threshold(
            kind=kind, level=level / 2 if self.flags_far_out else level, calibrated=self.model_calibrates
        )
        self.excursion = Excursion(policy.adapt_after, policy.false_alarm_rate, model.has("accept"))

    def carry_over(self, old: Fields, new: Fields) -> None:
        fill_from_revision_1(old, new, self.policy.columns)

    def start_trained(self) -> None:
        """Give a stream that starts from trained steps its baseline, or else the time to learn one."""
        for j, (low, high) in enumerate(self.trained_on):
            if low < high and not self.expectation.model_expects:
                self.baseline.assume(j, low, high)
        if self.flags_far_out and not self.baseline.counts.any():
            self.warm_after = ESTABLISHED

    # A batch

    def process(
        self,
        rows: IntVector,
        raw: Matrix,
        intervals: Cube,
        timestamps: IntVector,
        are_windows: bool,
        templates: Templates,
        order: IntVector,
        results: NDArray[np.void],
        bands: Cube,
        why: Cube,
    ) -> int:
        """Fill `results`, and return how many entries of `why` they use.

        `why` is empty if it is not wanted. `intervals` and `bands` may have no rows for an event.
        Every event before the first FAILED one is reached. A stream goes no further than its own.
        """
        explained, failed_at, last_row = 0, len(rows), 0
        self.are_windows = are_windows
        self.arrange(rows, order)
        for turn, i in enumerate(order):
            result = results[i]
            result["score"] = result["threshold"] = math.nan
            result["seen"], result["detail"], result["incident_change"] = -1, NO_REASONS, NO_CHANGE
            result["anomaly"] = result["in_incident"] = result["out_of_order"] = result["limit_broken"] = False
            if i > failed_at:
                result["outcome"] = UNREACHED
                continue
            later = order[min(turn + 2 * LOOK_AHEAD, len(rows) - 1)]
            prefetch(raw, later * raw.shape[1])
            prefetch(raw, (later + 1) * raw.shape[1] - 1)
            prefetch(timestamps, later)
            prefetch(rows, later)
            prefetch(results, later)
            coming = rows[order[min(turn + LOOK_AHEAD, len(rows) - 1)]]
            if coming != rows[order[min(turn + LOOK_AHEAD - 1, len(rows) - 1)]]:
                self.prefetch_row(coming)
            self.is_cold, last_row = rows[i] != last_row, rows[i]
            self.event_time = math.nan if timestamps[i] == NO_TIMESTAMP else float(timestamps[i])
            stream = moved_to(self, rows[i])
            result["outcome"] = stream.take(raw[i], intervals[i], templates, result, bands[i])
            if result["outcome"] == FAILED:
                failed_at = i
            if len(why) and (result["anomaly"] or result["incident_change"] == OPENED):
                if not result["anomaly"]:
                    self.explainer.explain_shift(stream)
                self.explainer.report(self.expectation.bands, why[explained])
                result["detail"] = explained
                explained += 1
        return explained

    def arrange(self, rows: IntVector, order: IntVector) -> None:
        """Bring each stream's events together, in their own order, so that its row is loaded once.

        Streams are independent, so no result changes. But a plain-Python step keeps only its latest error, so
        it takes the events in the batch's order.
        """
        if not self.regroups or len(rows) < BUCKETS // 16:
            for i in range(len(rows)):
                order[i] = i
            return
        starts, total = self.bucket_starts, 0
        starts[:] = 0
        for row in rows:
            starts[bucket_of(row)] += 1
        for bucket in range(BUCKETS):
            starts[bucket], total = total, total + starts[bucket]
        for i, row in enumerate(rows):
            order[starts[bucket_of(row)]] = i
            starts[bucket_of(row)] += 1

    def prefetch_row(self, row: int) -> None:
        """An ordinary event reads only the first line of the excursion."""
        for offset in range(0, state_of(self.excursion) - state_of(self) + CACHE_LINE, CACHE_LINE):
            prefetch_at(row + offset)
        for offset in range(0, 0 if self.threshold.is_fixed else THRESHOLD_HEAD, CACHE_LINE):
            prefetch_at(row + self.threshold_offset() + offset)
        self.steps.prefetch(row)

    # One event

    def take(self, raw: Vector, intervals: Matrix, templates: Templates, result: Any, bands: Matrix) -> int:
        """Features, score, judgement, learning, incident. Nothing changes unless the event is accepted."""
        result["out_of_order"] = self.order.is_broken()
        status = self.features.read(raw, intervals)
        if is_refusal(status):
            return refusal(status, result)
        self.limits_broken = self.rules.count_beyond_limits(self.features.values)
        is_empty = self.features.n_missing == self.n_features
        if (status == NOT_READY or is_empty) and not (self.limits_broken or self.are_windows):
            self.remember()
            return SKIPPED

        in_maintenance = self.frozen_until != 0 and self.event_time < self.frozen_until
        learns, learned_before = not (self.frozen or in_maintenance or is_empty), self.events_learned
        if self.seen == 0 and self.features.lacks_logarithm(self.trained_on):
            self.start_afresh(templates)
            learns = False

        status = self.score_event()
        self.judge(status == DONE, is_empty, bands)
        # A model that remembers goes on flagging an accepted level until it has been shown it, and told.
        self.anomaly &= not (self.model_remembers and self.is_accepting and learns) or self.limits_broken > 0
        if learns and not is_refusal(status):
            status = self.learn()
        # A step's refusal gives way to a broken limit, which must be reported.
        if is_refusal(status) and (verdict_of(status) == BROKEN or not self.limits_broken):
            return refusal(status, result)
        self.remember()
        self.expectation.remember()

        if not is_empty:
            has_learned = self.events_learned > learned_before
            persists = self.follow_excursion(has_learned)
            if has_learned and not (self.model_remembers and self.scored):
                self.learn_baseline(templates)
            is_abnormal = self.anomaly or (persists and learns and self.learns_anomalies and self.episode.length > 0)
            change = self.follow_incident(is_abnormal, not in_maintenance)
            may_adapt = learns and change == NO_CHANGE and not self.limits_broken
            result["incident_change"] = self.adapt(is_abnormal, templates) if may_adapt else change
        return self.finish(result)

    def score_event(self) -> int:
        is_warm = self.events_learned >= max(self.warmup, self.warm_after)
        makes_up = self.features.n_missing > 0 and not self.shows_missing()
        # A model knows what it expects only once it has looked at the event, so the baseline has to guess first.
        status = NOT_READY
        for attempt in range(2 if makes_up and self.expectation.model_expects else 1):
            if makes_up:
                self.expectation.find_expected(self, attempt > 0 and status == DONE)
            self.show_event()
            status = self.steps.score(self.row()) if is_warm else NOT_READY
        self.is_cold &= status != DONE
        return status

    def judge(self, scored: bool, is_empty: bool, bands: Matrix) -> None:
        self.scored, self.score = scored, self.steps.result() if scored else math.nan
        self.threshold_level = self.current_threshold() if scored else math.nan
        self.expectation.read_calendar(self, scored)
        far_out = 0
        for j in range(self.n_features if scored and self.flags_far_out else 0):
            far_out += self.baseline.is_far_out(j, self.residual(j))
        self.is_high = (self.score > self.threshold_level and not is_empty) or far_out > 0 or self.limits_broken > 0
        if self.is_high or len(bands) or (self.model_remembers and self.episode.length):
            self.expectation.find_bands(self)
        for j in range(len(bands)):
            for column in range(BAND_COLUMNS):
                bands[j, column] = self.expectation.bands[j, column]
        self.anomaly = self.is_high and self.explainer.confirm(self, far_out > 0)

    def current_threshold(self) -> float:
        if not self.uses_model_threshold:
            # With too few scores to calibrate, the cautious answer is that this one is normal.
            return self.threshold.current() if self.threshold.ready() else self.score
        self.steps.ask_model(ASK_THRESHOLD, self.row())
        return self.steps.result()

    def learn(self) -> int:
        # Whatever calibrates must see its own false alarms, or they would grow. They come alone.
        is_normal, is_first = self.learns_anomalies or not self.anomaly, self.episode.length == 0
        is_marginal = self.model_calibrates and self.score < self.threshold_level + MARGIN and not self.limits_broken
        if is_normal or (is_first and is_marginal):
            status = self.steps.learn(self.row(), self.scored and not self.is_high, self.holds_back())
            if status != DONE:
                return status
            self.events_learned += 1
            if self.is_accepting and not self.anomaly:
                self.steps.ask_model(ACCEPT, self.row())
                self.is_accepting = False
        if self.scored and (is_normal or is_first):
            self.threshold.learn(self.score)
        return DONE

    def holds_back(self) -> bool:
        """The event has a wild value, which a step would never get over."""
        is_wild = False
        for j in range(self.n_features if self.guards_transformers or (self.guards_model and not self.scored) else 0):
            is_wild |= self.baseline.is_wild(j, self.residual(j))
        return is_wild

    def remember(self) -> None:
        self.features.counters.remember()
        self.order.follow()

    def follow_excursion(self, has_learned: bool) -> bool:
        """Say whether a feature that made an anomaly is still outside what was normal before it."""
        if self.model_remembers:
            return (self.anomaly or self.episode.length > 0) and self.standing.follow(self, has_learned)
        excursion, persists, is_high = self.excursion, False, self.is_high and self.scored
        if is_high and not excursion.is_away:
            excursion.begin(self)
        if excursion.is_away:
            persists = excursion.follow(self, is_high, self.anomaly)
        if excursion.is_away or excursion.settling:
            excursion.settle(has_learned and excursion.is_away and excursion.is_outside, is_high)
        if excursion.is_away and excursion.calm >= CALM and not self.incidents.is_open:
            excursion.end()
        return persists

    def learn_baseline(self, templates: Templates) -> None:
        """Steps that turn out to have learned made-up or wild values begin again."""
        baseline, was_made_up, was_wild, is_high = self.baseline, False, False, self.is_high
        is_held = self.excursion.is_away and self.excursion.run.length > 1
        for j in range(self.n_features):
            residual = self.residual(j)
            if math.isnan(residual):
                if baseline.counts[j] == 0 and not self.steps.accepts_missing:
                    baseline.counts[j] = MADE_UP
            elif not (is_held and self.excursion.holds_baseline(j)):
                was_made_up |= baseline.counts[j] == MADE_UP
                was_wild |= baseline.learn(j, residual, is_high)
        if was_made_up or (was_wild and (self.guards_transformers or self.guards_model) and not self.scored):
            self.restart_steps(templates[NEW], self.warmup)

    def follow_incident(self, is_abnormal: bool, may_open: bool) -> int:
        change = self.incidents.follow(is_abnormal, may_open)
        # Under `learn: all`, what came before a broken limit is no baseline either.
        if not (is_abnormal or self.incidents.is_open) or (self.limits_broken and self.learns_anomalies):
            self.episode.end()
        if is_abnormal:
            self.episode.extend(self.order.newest)
        elif self.model_remembers and self.learns_anomalies:
            # Spikes that keep an incident open are no lasting change, and the last of them must not become normal.
            self.episode.interrupt()
        if is_abnormal and not self.learns_anomalies:
            self.excursion.run.end()
        if self.excursion.is_away:
            self.excursion.learn_recent(self, is_abnormal and self.episode.length == 1)
        return change

    def adapt(self, is_abnormal: bool, templates: Templates) -> int:
        """Take a change that has lasted as the new baseline. One that raised no incident needs no record."""
        if is_abnormal:
            has_lasted = self.adapts and self.episode.has_lasted(self.order.newest)
        else:
            has_lasted = self.episode.length == 0 and self.excursion.has_lasted(self.order.newest)
        if not has_lasted:
            return NO_CHANGE
        change = NEW_BASELINE if self.incidents.is_open else NO_CHANGE
        self.accept()
        if is_abnormal and not self.learns_anomalies:
            self.start_afresh(templates)
        return change

    def finish(self, result: Any) -> int:
        result["score"], result["threshold"], result["anomaly"] = self.score, self.threshold_level, self.anomaly
        result["seen"], result["in_incident"] = self.seen, self.incidents.is_open
        result["limit_broken"] = self.limits_broken > 0
        self.seen += 1
        self.scoring = self.scored
        return SCORED if self.scored else WARMING

    def start_afresh(self, templates: Templates) -> None:
        self.restart_steps(templates[UNTRAINED], self.relearning_warmup)
        self.baseline.forget()
        self.is_accepting, self.excursion.settling = False, 0

    def restart_steps(self, template: Bytes, warmup: int) -> None:
        """The steps and the threshold begin again."""
        first = self.threshold_offset()
        copy_bytes(self.row() + first, address_of(template) + first, len(template) - first)
        self.warm_after = self.events_learned + warmup

    # For operators

    def accept(self) -> None:
        """What the stream sends now is normal. Its incident ends, and it goes on scoring."""
        if not self.model_remembers:
            self.excursion.accept(self.baseline)
        self.is_accepting = True
        self.end_incident()

    def end_incident(self) -> None:
        """The next anomaly opens a new one."""
        self.incidents.close()
        self.episode.end()

    # The event in hand

    def row(self) -> int:
        return state_of(self)

    def residual(self, j: int) -> float:
        """What the baseline follows. NaN for a missing feature."""
        return float(self.features.inputs[j] - self.expectation.seasonal[j])

    def matters(self, j: int, expected: float) -> bool:
        """A feature's deviation from this value counts. That of a missing one does not, nor a feature's first value."""
        is_known = self.baseline.counts[j] != MADE_UP and not self.features.may_stand_for(j, expected)
        return bool(is_known and self.rules.matters(j, self.features.values[j], expected))

    def shows_missing(self) -> bool:
        return self.steps.accepts_missing and self.features.n_missing < self.n_features

    def show_event(self) -> None:
        for j in range(self.n_features):
            self.steps.cells[EVENT + j] = self.features.inputs[j]
        for j in range(self.n_features if self.features.n_missing else 0):
            self.show(j, True)

    @out_of_line
    def show(self, j: int, as_it_is: bool) -> None:
        """Set one feature of the event that the steps see: to its value, or to the expected one."""
        value = self.features.inputs[j]
        if not (self.shows_missing() if math.isnan(value) else as_it_is):
            value = 0.0 if math.isnan(self.expectation.expected[j]) else self.expectation.expected[j]
        self.steps.cells[EVENT + j] = value

    def threshold_offset(self) -> int:
        """The threshold is the last of this state, so it and the steps are one stretch of the row."""
        return state_of(self.threshold) - state_of(self)

    def count_scoring(self, rows: IntVector) -> int:
        count = 0
        for row in rows:
            count += moved_to(self, row).scoring
        return count


def bucket_of(row: int) -> np.uint64:
    return np.uint64(row) * INCREMENT >> np.uint64(64 - BUCKET_BITS)


def is_refusal(status: int) -> bool:
    return status != DONE and status != NOT_READY


def refusal(status: int, result: Any) -> int:
    result["detail"] = status
    return FAILED if verdict_of(status) == BROKEN else REJECTED
