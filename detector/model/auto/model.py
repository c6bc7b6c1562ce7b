"""The default model: it puts a per-feature alarm and a joint distance on one scale."""

import math
from typing import ClassVar

import numpy as np

from detector.component import Model, Vector, derived, learned, part, scratch
from detector.maths.elementary import clamp, log10
from detector.maths.random import seed_state
from detector.model.auto.distance import Distance
from detector.model.auto.neighbours import FIRST
from detector.model.auto.ranges import BLOCK, Ranges
from detector.model.auto.signals import DRIFT, JUMP, LEVEL, N_SIGNALS, Signals
from detector.model.auto.tails import beyond_range

READY = 96
LARGEST = 1e150  # so that squares stay finite

# For LEVEL, JUMP, DRIFT, RESTLESSNESS and SWING, and then for the features' discord.
MEMORIES = (8192.0, 8192.0, 2048.0, 2048.0, 2048.0, 8192.0)
SURPRISES_AT_RANGE = (3.25, 3.25, 3.7, 3.25, 3.25, 3.25)
SHARING = 1.4  # decades of surprise given up for each tenfold in features: 1, and a margin
LEAST_DISCORD = 0.3  # so that unrelated features give a constant signal, which never alarms

LEAST_SURPRISE = 2.86  # which scores 2; anything less is scored by its distance
NEAR_RANGE = 0.93  # no signal below this share of its range has that surprise
SURE = 4.0  # where the surprise is best calibrated. On either side, the score is more cautious than it
FLAT_ENOUGH = 256  # events without a change, for the next change to score SURE

# A moderate surprise soon after a higher one is the same excursion, and is not scored again.
ECHO_MARGIN = 0.15
ECHO_FADE = 1 / 32
LOUDEST_ECHO = 5.5

# A feature that keeps to a small part of its range for a whole epoch has left that range behind.
EPOCH = 4096
OUTGROWN = 32.0


class Auto(Model):
    """The default model, for one feature or many, independent events or time series, in any units.

    From 2 up, the score is −log10 of a bound on how often a healthy stream gives such an event: 4 is one in
    10,000. It gets there when a feature's level, jump, drift, restlessness or swing leaves its past range, or
    when features that move together part. Below 2, the score ranks events by their distance from the usual ones.

    >>> model = Auto(seed=0)
    >>> model.learn_many({"cpu": [50 + i * 7 % 11 for i in range(1000)]})
    >>> model.score_one({"cpu": 54}) < 2 < 4 < model.score_one({"cpu": 90})
    True
    """

    seed: int | None = None
    """Seeds the choice of past events to keep."""

    calibrated: ClassVar[bool] = True

    surprises_at_range: Vector = derived()

    count: int = learned()
    echo: float = learned()
    flat_for: Vector = learned("n_features")
    lowest: Vector = learned("n_features")
    highest: Vector = learned("n_features")
    signals: Signals = part()
    ranges: Ranges = part()
    distance: Distance = part()

    event: Vector = scratch("n_features")
    surprises: Vector = scratch("n_features")
    joint_surprise: float = scratch()
    surprise: float = scratch()

    def prepare(self) -> None:
        repeats = [self.n_features] * N_SIGNALS + [1]
        self.signals, self.distance = Signals(), Distance()
        self.ranges = Ranges(tuple(np.repeat(MEMORIES, repeats).tolist()))
        self.surprises_at_range = np.repeat(SURPRISES_AT_RANGE, repeats) - SHARING * log10(float(self.n_features))

    def start(self) -> None:
        self.distance.neighbours.random[0] = seed_state(self.seed)
        self.lowest[:], self.highest[:] = LARGEST, -LARGEST

    def ready(self) -> bool:
        return self.count >= READY

    def score(self, x: Vector) -> float:
        self._measure(x)
        surprise, distance = self.surprise, self.distance.result
        if surprise > LEAST_SURPRISE:
            return surprise - max((surprise - SURE) / 2, (SURE - surprise) * 3 / 4)
        return 1 + distance / (1 + abs(distance))

    def learn(self, x: Vector) -> None:
        if not self.just_scored:
            self._measure(x)
        self.count += 1
        if self.count <= FIRST:
            self._keep_first()
            return
        if self.surprise > LEAST_SURPRISE:
            self.echo = min(self.surprise + ECHO_MARGIN, LOUDEST_ECHO)
        self.echo = max(self.echo - ECHO_FADE, 0.0)
        for j in range(self.n_features):
            self.lowest[j], self.highest[j] = min(self.lowest[j], self.event[j]), max(self.highest[j], self.event[j])
        self.signals.learn(self.count)
        self.ranges.learn(1 / min(self.count - FIRST, MEMORIES[LEVEL]))
        self.distance.learn(self.signals)
        if self.count % BLOCK == 0:
            self._end_block()

    def expected(self, out: Vector) -> None:
        for j in range(self.n_features):
            out[j] = self.signals.expected(j)

    def blame(self, x: Vector, out: Vector) -> None:
        covariance = self.distance.covariance
        whole = covariance.squared * self.n_features + 1e-9
        joint = math.sqrt(max(self.joint_surprise - LEAST_SURPRISE, 1e-3))
        for j in range(self.n_features):
            share = min(max(covariance.offset[j] * covariance.pull[j] / whole, 0.0), 1.0)
            # The root keeps a second faulty feature in sight beside a wild one.
            out[j] = math.sqrt(max(self.surprises[j] - LEAST_SURPRISE, 0.0)) + joint * share

    def _measure(self, x: Vector) -> None:
        n, event, ranges = self.n_features, self.event, self.ranges
        for j in range(n):
            event[j], self.surprises[j] = clamp(x[j], LARGEST), 0.0
        if self.is_cold:
            self.distance.neighbours.prefetch()
        self.signals.measure(event, ranges.widest, self.count + 1, ranges.values)
        self.distance.measure(event)
        ranges.values[N_SIGNALS * n] = max(self.distance.discord() - 1, LEAST_DISCORD)
        ranges.measure()
        self.surprise = self.joint_surprise = 0.0
        for i in range(ranges.size):
            if ranges.ratios[i] > NEAR_RANGE:
                self._note(i, self.surprises_at_range[i] + beyond_range(ranges, self.signals, i, self.count))
        if self.surprise <= self.echo:
            self.surprise = 0.0
        for j in range(n):
            if ranges.inverse[0, j] == 0 and ranges.values[j] != 0:
                self._note(j, SURE + 2 * log10(self.flat_for[j] / FLAT_ENOUGH))

    def _note(self, signal: int, surprise: float) -> None:
        self.surprise = max(self.surprise, surprise)
        if signal == N_SIGNALS * self.n_features:
            self.joint_surprise = surprise
        else:
            j = signal % self.n_features
            self.surprises[j] = max(self.surprises[j], surprise)

    def _keep_first(self) -> None:
        first = self.distance.neighbours.first
        for j in range(self.n_features):
            first[j, self.count - 1] = self.event[j]
            if self.count == FIRST:
                self.ranges.reach[0, j] = self.ranges.reach[1, j] = self.signals.begin(j, first[j])
        if self.count == FIRST:
            self.distance.begin(self.signals)
            self.ranges.settle()

    def _end_block(self) -> None:
        n, ranges = self.n_features, self.ranges
        for j in range(n):
            if ranges.block_peak[0, j] == 0 and ranges.block_peak[1, j] == 0:
                self.flat_for[j] += BLOCK
            elif ranges.values[j] == 0 or ranges.widest[j] > 0:  # a first change stays strange while it lasts
                self.flat_for[j] = 0.0
        ranges.end_block()
        if self.count % EPOCH == 0:
            for j in range(n):
                width = self.highest[j] - self.lowest[j]
                if OUTGROWN * width < ranges.widest[j]:
                    self.signals.confine(j, self.lowest[j], self.highest[j])
                    for kind in (LEVEL, JUMP, DRIFT):
                        ranges.confine(kind * n + j, width)
                self.lowest[j], self.highest[j] = LARGEST, -LARGEST
        ranges.settle()
