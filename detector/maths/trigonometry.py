"""Sine and cosine that give the same bits on every CPU, and vectorise inside a loop."""

import math

import numpy as np

TURNS_PER_RADIAN = 1 / math.tau


def sine_and_cosine(angle: float) -> tuple[float, float]:
    """Return both, within 1e-8 for angles up to 1e7, and bounded for any finite angle."""
    turns = angle * TURNS_PER_RADIAN
    half = (turns - np.rint(turns)) * math.pi
    square = half * half

    # Taylor series of the half angle, which lies within ±π/2.
    sine = 1 / 6227020800
    sine = sine * square - 1 / 39916800
    sine = sine * square + 1 / 362880
    sine = sine * square - 1 / 5040
    sine = sine * square + 1 / 120
    sine = sine * square - 1 / 6
    sine = (sine * square + 1.0) * half

    cosine = -1 / 87178291200
    cosine = cosine * square + 1 / 479001600
    cosine = cosine * square - 1 / 3628800
    cosine = cosine * square + 1 / 40320
    cosine = cosine * square - 1 / 720
    cosine = cosine * square + 1 / 24
    cosine = cosine * square - 1 / 2
    cosine = cosine * square + 1.0

    twice_sine = sine + sine
    return twice_sine * cosine, 1.0 - twice_sine * sine
