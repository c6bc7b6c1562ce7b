"""Five views of each feature, each of which shows one kind of fault."""

import math

from detector.component import Component, Vector, learned, scratch
from detector.maths.elementary import clamp
from detector.maths.selection import lower_median

LEVEL, JUMP, DRIFT, RESTLESSNESS, SWING = range(5)
N_SIGNALS = 5

# Events over which each average runs.
LONG = 4096
SLOW = 256
MEDIUM = 12
RECENT = 6
FAST = 4

CLIP = 2.0  # times the feature's range: the most that one event can move the averages
AT_REST = 0.02
NEARLY_GAUSSIAN = 0.2
TINY = 1e-300


def persistence(variance: float, step_variance: float, noise: float) -> float:
    """The correlation of one value with the next, less `noise`; 0 for independent or constant values."""
    return max(1 - step_variance / (2 * variance) - noise, 0.0) if variance > 0 else 0.0


def slow_rate_at(count: int) -> float:
    """Faster on a young stream, where the slow average would otherwise equal the long one."""
    return max(4 / max(count, 4), 1 / SLOW)


class Signals(Component):
    """Signal `kind` of feature j goes to `kind * n_features + j`. All are near 0 on a healthy stream.

    LEVEL is the value against its long average, and JUMP against its recent one. DRIFT is a slow average against
    the long one. The last two see values only through a bounded function, so heavy tails cannot trip them:
    RESTLESSNESS is the recent size of steps against the usual, and SWING a fast average against a medium one.
    """

    centre: Vector = learned("n_features")
    spread: Vector = learned("n_features")
    previous: Vector = learned("n_features")
    usual_step: Vector = learned("n_features")
    recent: Vector = learned("n_features")
    slow: Vector = learned("n_features")
    fast_side: Vector = learned("n_features")
    medium_side: Vector = learned("n_features")
    restlessness: Vector = learned("n_features")
    usual_restlessness: Vector = learned("n_features")
    variance: Vector = learned("n_features")
    step_variance: Vector = learned("n_features")
    age: Vector = learned("n_features")
    """Events during which the feature was moving. A mostly flat one is slow to show its range."""

    deviation: Vector = scratch("n_features")
    side: Vector = scratch("n_features")
    step_size: Vector = scratch("n_features")

    def begin(self, j: int, first: Vector) -> float:
        """Start from a feature's first values, any one of which may be a glitch. Returns their range."""
        centre = lower_median(first)
        largest, reach = 0.0, 0.0
        for value in first:
            size = abs(value - centre)
            largest, reach = max(largest, size), max(reach, min(largest, size))
        previous = 0.0
        for value in first:
            deviation = clamp(value - centre, CLIP * reach)
            self._average_sizes(j, deviation, abs(deviation - previous), 1 / len(first), 0.0)
            previous = deviation
        self.centre[j] = self.recent[j] = self.slow[j] = centre
        self.previous[j] = centre + previous
        self.restlessness[j] = self.usual_restlessness[j] = 0.5 if reach > 0 else 0.0
        self.age[j] = len(first)
        return reach

    def measure(self, x: Vector, reach: Vector, count: int, out: Vector) -> None:
        n, slow_rate = self.n_features, slow_rate_at(count)
        for j in range(n):
            centre = self.centre[j]
            deviation = clamp(x[j] - centre, CLIP * reach[j])
            step = abs(centre + deviation - self.previous[j])
            side = deviation / (abs(deviation) + self.spread[j] + TINY)
            step_size = step / (step + self.usual_step[j] + TINY)
            self.deviation[j], self.side[j], self.step_size[j] = deviation, side, step_size
            drift = self.slow[j] - centre
            fast, medium, restlessness = self.fast_side[j], self.medium_side[j], self.restlessness[j]
            out[LEVEL * n + j] = x[j] - centre
            out[JUMP * n + j] = x[j] - self.recent[j]
            # Only while the event itself is off centre, so that an alarm ends when the fault does.
            out[DRIFT * n + j] = clamp(drift + (deviation - drift) * slow_rate, abs(deviation) / 2)
            out[RESTLESSNESS * n + j] = restlessness + (step_size - restlessness) / RECENT - self.usual_restlessness[j]
            out[SWING * n + j] = fast + (side - fast) / FAST - (medium + (side - medium) / MEDIUM)
        if slow_rate > 1 / SLOW:
            # Noise in the average of fewer events is known for plain noise. Taking it out keeps DRIFT's range tight.
            for j in range(n):
                plain = self.gaussianity(j) * (1 - self.persistence(j))
                out[DRIFT * n + j] /= math.sqrt(1 + plain * (slow_rate * SLOW - 1))

    def learn(self, count: int) -> None:
        """Learn the event last measured."""
        rate, slow_rate = 1 / min(count, LONG), slow_rate_at(count)
        for j in range(self.n_features):
            deviation = self.deviation[j]
            value = self.centre[j] + deviation
            self._average_sizes(j, deviation, abs(value - self.previous[j]), rate, rate)
            self.previous[j] = value
            self.centre[j] += deviation * rate
            self.recent[j] += (value - self.recent[j]) / RECENT
            self.slow[j] += (value - self.slow[j]) * slow_rate
            self.fast_side[j] += (self.side[j] - self.fast_side[j]) / FAST
            self.medium_side[j] += (self.side[j] - self.medium_side[j]) / MEDIUM
            self.restlessness[j] += (self.step_size[j] - self.restlessness[j]) / RECENT
            self.usual_restlessness[j] += (self.step_size[j] - self.usual_restlessness[j]) * rate
            self.age[j] += self.restlessness[j] > AT_REST

    def _average_sizes(self, j: int, deviation: float, step: float, rate: float, forget: float) -> None:
        self.spread[j] += abs(deviation) * rate - self.spread[j] * forget
        self.usual_step[j] += step * rate - self.usual_step[j] * forget
        self.variance[j] += deviation * deviation * rate - self.variance[j] * forget
        self.step_variance[j] += step * step * rate - self.step_variance[j] * forget

    def confine(self, j: int, lowest: float, highest: float) -> None:
        """Forget whatever lies outside these bounds."""
        width = highest - lowest
        self.age[j] = 0.0
        self.centre[j] = self.slow[j] = min(max(self.slow[j], lowest), highest)
        self.recent[j] = min(max(self.recent[j], lowest), highest)
        self.previous[j] = min(max(self.previous[j], lowest), highest)
        self.spread[j] = min(self.spread[j], width / 8)
        self.usual_step[j] = min(self.usual_step[j], width / 8)
        self.variance[j] = min(self.variance[j], width * width / 64)
        self.step_variance[j] = min(self.step_variance[j], width * width / 32)

    def persistence(self, j: int) -> float:
        return persistence(self.variance[j], self.step_variance[j], 0.0)

    def tail_excess(self, j: int) -> float:
        """0 for Gaussian values, and about 0.5 for Student's t with 3 degrees of freedom."""
        return float(self.variance[j] / (self.spread[j] * self.spread[j] * math.pi / 2 + TINY) - 1)

    def gaussianity(self, j: int) -> float:
        """1 for tails no heavier than Gaussian, down to 0 for clearly heavier ones."""
        return min(max(1 - self.tail_excess(j) / NEARLY_GAUSSIAN, 0.0), 1.0)

    def expected(self, j: int) -> float:
        """The recent average for a time series, the long one for independent events."""
        return float(self.centre[j] + self.persistence(j) * (self.recent[j] - self.centre[j]))
