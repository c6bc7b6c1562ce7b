"""How far each signal has gone before, up and down."""

import math

import numpy as np

from detector.component import Component, Matrix, Vector, derived, learned, scratch

BLOCK = 16  # events between updates, so that a fault cannot drag its own range along
FIRST_GROWTH = 1.4  # the most that a range grows in a block, unless the signal has been that far before
REPEAT_GROWTH = 2.0
SUSPECT_MEMORY = 2048  # events for which one excursion vouches for the next
OTHER_SIDE = 1 / 3  # a range is at least this much of the opposite one
LARGEST_RATIO = 1e12


def sixteenth_power(x: float) -> float:
    x *= x
    x *= x
    x *= x
    return x * x


class Ranges(Component):
    """A range is the 16-norm of a signal's fading past: its maximum, plus a margin if that was often approached."""

    memories: tuple[float, ...]
    """For each signal, the events over which the past fades."""

    size: int = derived()
    kept: Vector = derived()

    # Row 0 is upwards, row 1 downwards.
    inverse: Matrix = learned(2, "size")
    block_powers: Matrix = learned(2, "size")
    block_peak: Matrix = learned(2, "size")
    mean_size: Vector = learned("size")
    widest: Vector = learned("size")
    reach: Matrix = learned(2, "size")
    suspect: Matrix = learned(2, "size")

    values: Vector = scratch("size")
    ratios: Vector = scratch("size")

    def prepare(self) -> None:
        self.size = len(self.memories)
        self.kept = 1 - BLOCK / np.array(self.memories)

    def measure(self) -> None:
        """Divide `values` by their ranges. A signal that has no range yet gives 0."""
        values, ratios, up, down = self.values, self.ratios, self.inverse[0], self.inverse[1]
        for i in range(self.size):
            ratios[i] = min(max(values[i] * up[i], -values[i] * down[i]), LARGEST_RATIO)

    def learn(self, rate: float) -> None:
        """Learn the values last measured."""
        values, ratios, mean_size, widest = self.values, self.ratios, self.mean_size, self.widest
        for i in range(self.size):
            mean_size[i] += (min(abs(values[i]), FIRST_GROWTH * widest[i]) - mean_size[i]) * rate
        for side in range(2):
            powers, peak, sign = self.block_powers[side], self.block_peak[side], 1.0 - 2 * side
            for i in range(self.size):
                value = values[i] * sign
                power = sixteenth_power(min(ratios[i], REPEAT_GROWTH))
                powers[i] += power if value > 0 else 0.0
                peak[i] = max(peak[i], value)

    def end_block(self) -> None:
        for side in range(2):
            reach, inverse, suspect = self.reach[side], self.inverse[side], self.suspect[side]
            powers, peak, kept = self.block_powers[side], self.block_peak[side], self.kept
            for i in range(self.size):
                # A glitch widens the range a little. Only what happens again widens it much.
                repeated = min(peak[i], suspect[i])
                allowed = max(repeated * inverse[i], FIRST_GROWTH)
                trust = min(allowed / min(peak[i] * inverse[i], REPEAT_GROWTH), 1.0)
                total = sixteenth_power(reach[i] * inverse[i]) * kept[i] + sixteenth_power(trust) * powers[i]
                grown = math.sqrt(math.sqrt(math.sqrt(math.sqrt(total)))) / inverse[i]
                reach[i] = grown if inverse[i] > 0 else repeated
                suspect[i] = max(suspect[i] * (1 - BLOCK / SUSPECT_MEMORY), peak[i])
                powers[i] = peak[i] = 0.0

    def settle(self) -> None:
        """Derive from `reach` what each event needs."""
        up, down, widest = self.reach[0], self.reach[1], self.widest
        for i in range(self.size):
            widest[i] = max(up[i], down[i])
        for side in range(2):
            reach, inverse = self.reach[side], self.inverse[side]
            for i in range(self.size):
                inverse[i] = 1 / max(reach[i], OTHER_SIDE * widest[i]) if widest[i] > 1e-290 else 0.0

    def confine(self, i: int, limit: float) -> None:
        self.mean_size[i] = min(self.mean_size[i], limit / 8)
        for side in range(2):
            self.reach[side, i] = min(self.reach[side, i], limit)
            self.suspect[side, i] = 0.0
