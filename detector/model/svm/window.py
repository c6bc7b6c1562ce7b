"""The contamination threshold: NumPy's "hazen" quantile of the latest scores.

A stream keeps no sorted copy of its window, only the two scores between which the quantile lies. They stay right
while each new score falls on the same side of them as the one that it replaces, which is nearly always; then an
event touches one cache line of the window.
"""

import math

import numpy as np

from detector.component import Vector


def quantile_position(count: int, contamination: float) -> tuple[int, float]:
    """Return the rank of the score at or below the quantile, and the fraction of the way to the next one."""
    position = min(max(count * (1.0 - contamination) - 0.5, 0.0), count - 1.0)
    rank = int(position)
    return rank, position - rank


def interpolate(lower: float, upper: float, fraction: float) -> float:
    return lower + (upper - lower) * fraction if fraction > 0.0 else lower


def scores_at_rank(scores: Vector, rank: int, guess: float) -> tuple[float, float]:
    """Return the score of that rank and the next (infinity if none), in one pass per rank that `guess` is off."""
    above = math.inf
    for _ in range(len(scores) + 1):
        smaller, not_larger = 0, 0
        below, above = -math.inf, math.inf
        for score in scores:
            smaller += int(score < guess)
            not_larger += int(score <= guess)
            below = max(below, score if score < guess else -math.inf)
            above = min(above, score if score > guess else math.inf)
        if rank + 1 < smaller:
            guess = below
        elif rank + 1 == smaller:
            return below, guess if not_larger > smaller else above
        elif rank + 1 < not_larger:
            return guess, guess
        elif rank + 1 == not_larger:
            break
        else:
            guess = above
    return guess, above


def side(score: float, lower: float, upper: float) -> int:
    """-1 below the pair, 1 above it, 0 on or between them."""
    return int(score > upper) - int(score < lower)


def quantile(scores: Vector, contamination: float) -> tuple[float, float, float]:
    """From plain Python: return the quantile of any number of scores, and the two between which it lies."""
    rank, fraction = quantile_position(len(scores), contamination)
    lower, upper = np.partition(np.append(scores, math.inf), (rank, rank + 1))[rank : rank + 2].tolist()
    return interpolate(lower, upper, fraction), lower, upper
