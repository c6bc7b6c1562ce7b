"""How far an event lies from the stream's usual events, all features taken together."""

import math

from detector.component import Component, Vector, learned, part, scratch
from detector.maths.elementary import clamp, log
from detector.model.auto.covariance import Covariance
from detector.model.auto.neighbours import GROUPS, Neighbours
from detector.model.auto.signals import LONG, Signals, persistence

MEMORY = 16384
PRIOR = 8  # events' worth of trust in the starting values
REFIT = 64  # events between changes of units
CLIP = 5.0  # mean deviations that an event can count for in a feature's centre and spread
LARGEST_Z = 1e6
CENTRAL = 0.3  # added to the squared Mahalanobis distance: the mean may lie between clusters

# Smoothing removes noise from a time series, but gives way at once to a real change.
MOST_FEATURE_SMOOTHING = 0.75
FEATURE_BREAK = 64.0  # mean deviations
LEAST_SCORE_RATE = 1 / 32
SCORE_BREAK = 0.7  # in log distance, so a factor of two


class Distance(Component):
    """The mean log of two distances: to the nearest past events, for any shape, and Mahalanobis, for relations."""

    count: int = learned()
    smoothed: float = learned()
    previous: float = learned()
    mean: float = learned()
    variance: float = learned()
    step_variance: float = learned()
    score_rate: float = learned()

    values: Vector = learned("n_features")
    smoothing: Vector = learned("n_features")
    centre: Vector = learned("n_features")
    spread: Vector = learned("n_features")
    origin: Vector = learned("n_features")
    inverse_unit: Vector = learned("n_features")
    """With `origin`, the units of everything stored: `centre` and `spread` as of the last refit."""

    covariance: Covariance = part()
    neighbours: Neighbours = part()

    new_values: Vector = scratch("n_features")
    z: Vector = scratch("n_features")
    raw: float = scratch()
    result: float = scratch()

    def prepare(self) -> None:
        self.covariance, self.neighbours = Covariance(), Neighbours()

    def begin(self, signals: Signals) -> None:
        for j in range(self.n_features):
            self.values[j] = self.centre[j] = self.origin[j] = signals.centre[j]
            self.spread[j], self.inverse_unit[j] = signals.spread[j], inverse_of(signals.spread[j])
            self.neighbours.begin(j)
        self.score_rate = 1.0

    def measure(self, x: Vector) -> None:
        """Leave the smoothed log distance in `result`."""
        z = self.z
        for j in range(self.n_features):
            lag, inverse_unit = self.values[j] - x[j], self.inverse_unit[j]
            value = x[j] + (lag * self.smoothing[j] if abs(lag) * inverse_unit < FEATURE_BREAK else 0.0)
            self.new_values[j], z[j] = value, clamp((value - self.origin[j]) * inverse_unit, LARGEST_Z)
        self.covariance.measure(z)
        squared = self.covariance.squared + CENTRAL
        squared *= squared
        self.raw = log(self.neighbours.distance_product(z) * squared * squared) / (2 * GROUPS)
        self.result = self.raw + clamp((self.smoothed - self.raw) * (1 - self.score_rate), SCORE_BREAK)

    def discord(self) -> float:
        """How much stranger the features are together than apart. It is 1 or less if they are unrelated."""
        return math.sqrt(self.covariance.squared / (self.covariance.squared_if_unrelated + 1))

    def learn(self, signals: Signals) -> None:
        """Learn the event last measured."""
        rate = 1 / min(self.count + PRIOR, MEMORY)
        for j in range(self.n_features):
            self.values[j] = self.new_values[j]
            # The second term lets a feature that has been flat, or nearly so, gain a spread.
            deviation = clamp(self.values[j] - self.centre[j], CLIP * self.spread[j] + signals.spread[j])
            self.centre[j] += deviation * rate
            self.spread[j] += (abs(deviation) - self.spread[j]) * rate
        self.covariance.learn(rate)
        self.neighbours.learn(self.z, self.count)
        self.count += 1
        self._learn_score()
        if self.count % REFIT == 0:
            self._refit(signals)

    def _learn_score(self) -> None:
        rate, step = 1 / min(self.count, LONG), self.raw - self.previous
        self.mean += (self.raw - self.mean) * rate
        deviation = self.raw - self.mean
        self.variance += (deviation * deviation - self.variance) * rate
        self.step_variance += (step * step - self.step_variance) * rate
        self.previous, self.smoothed = self.raw, self.result

    def _refit(self, signals: Signals) -> None:
        noise = 2 / math.sqrt(self.count)  # of a correlation, in independent events
        fresh = 1 - persistence(self.variance, self.step_variance, noise)
        self.score_rate = max(fresh * fresh * fresh * fresh, LEAST_SCORE_RATE)
        for j in range(self.n_features):
            correlation = persistence(signals.variance[j], signals.step_variance[j], noise)
            self.smoothing[j] = min(correlation, MOST_FEATURE_SMOOTHING)
            old, new = self.inverse_unit[j], inverse_of(self.spread[j])
            factor = new / old if old > 0 else 0.0
            shift = (self.origin[j] - self.centre[j]) * new if old > 0 else 0.0
            self.neighbours.convert(j, factor, shift)
            self.covariance.convert(j, factor, shift)
            self.origin[j], self.inverse_unit[j] = self.centre[j], new
        self.covariance.invert(self.count)


def inverse_of(spread: float) -> float:
    """0 for a flat feature, which then plays no part."""
    return 1 / spread if spread > 1e-290 else 0.0
