"""How unlikely it is for a signal to pass its range by so much.

A tail's heaviness is the rise in log(value) as the value's probability falls by a factor of e. It is the largest
of several estimates, since too light a tail means false alarms.
"""

import math

from detector.maths.elementary import log10
from detector.model.auto.ranges import Ranges
from detector.model.auto.signals import DRIFT, JUMP, N_SIGNALS, Signals

GAUSSIAN = 0.042
GAUSSIAN_SERIES = 0.07  # its excursions last, so each costs more false alarms
HEAVY = 0.25
INSIDE = 0.03  # within the range, surprise fades quickly
GAUSSIAN_REACH = 5.0  # a range of this many mean sizes, or fewer, is taken for Gaussian
PER_TAIL_EXCESS = 0.75
DRIFT_SHARE = 0.4  # of the values' heaviness, which their average inherits

# On Gaussian values, a range 5% wider gives a third of the false alarms, which is worth having.
QUIET = 0.5

# A young feature has not shown its tail. These are divided by its age.
YOUNG_VALUE = 40
YOUNG_SERIES = 64  # added for a feature that moves slowly
YOUNG_AVERAGE = 160
YOUNGEST = 64
AVERAGES_START = 192
MATURE = 512


def beyond_range(ranges: Ranges, signals: Signals, signal: int, count: int) -> float:
    """By how many powers of ten the measured value is less likely than a mature, one-sided signal at its range."""
    kind, j = divmod(signal, signals.n_features)
    age = max(count if kind == N_SIGNALS else signals.age[j], YOUNGEST)
    if kind > JUMP and age < AVERAGES_START:
        return -math.inf
    widest, ratio = ranges.widest[signal], ranges.ratios[signal]
    if kind <= JUMP:
        slowness = signals.persistence(j)
        least = max(GAUSSIAN + (GAUSSIAN_SERIES - GAUSSIAN) * slowness, (YOUNG_VALUE + YOUNG_SERIES * slowness) / age)
    else:
        least = max(GAUSSIAN_SERIES, YOUNG_AVERAGE / age)
    heaviness = max(least, HEAVY * (1 - GAUSSIAN_REACH * ranges.mean_size[signal] / widest))
    if kind <= DRIFT:
        # The bulk of the values shows a heavy tail long before their range does.
        from_bulk = min(signals.tail_excess(j) * PER_TAIL_EXCESS, HEAVY)
        heaviness = max(heaviness, from_bulk * DRIFT_SHARE if kind == DRIFT else from_bulk)
    # A signal with two tails has twice the chances, and so has a young one many more.
    sides = (ranges.reach[0, signal] + ranges.reach[1, signal]) / widest
    youth = max(MATURE / age, 1.0)
    quiet = QUIET * signals.gaussianity(j)
    return log10(ratio) / (heaviness if ratio > 1 else INSIDE) - log10(sides * youth * youth) - quiet
