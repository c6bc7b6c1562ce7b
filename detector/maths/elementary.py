"""Elementary functions from + − × ÷ alone, since libm's last bit varies by CPU. Good to about 1e-15."""

import numpy as np

LN2_HIGH = 0.693359375  # few bits, so its product with an exponent is exact
LN2_LOW = -2.1219444005469058e-4
LN10 = 2.302585092994046
LOG2_E = 1.4426950408889634
SQRT_HALF_BITS = int(np.sqrt(np.float64(0.5)).view(np.int64))
SMALLEST_NORMAL = 2.2250738585072014e-308
ROUNDER = 1.5 * 2**52  # adding it rounds to a whole number, which is left in the low bits
ROUNDER_BITS = int(np.float64(ROUNDER).view(np.int64))


def clamp(value: float, limit: float) -> float:
    """The nearest number from −limit to limit."""
    return min(max(value, -limit), limit)


def _twice_atanh(s: float) -> float:
    """log((1 + s) / (1 − s)) for |s| < 0.172."""
    z = s * s
    w = z * z
    odd = 2 / 3 + w * (2 / 7 + w * (2 / 11 + w * (2 / 15 + w * (2 / 19))))
    even = 2 / 5 + w * (2 / 9 + w * (2 / 13 + w * (2 / 17)))
    return 2 * s + s * z * (odd + z * even)


def log(x: float) -> float:
    """For finite x > 0. Anything smaller than the least normal number counts as that number."""
    bits = np.float64(max(x, SMALLEST_NORMAL)).view(np.int64)
    exponent = (bits - SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    return float(exponent * LN2_HIGH + (_twice_atanh((mantissa - 1) / (mantissa + 1)) + exponent * LN2_LOW))


def log10(x: float) -> float:
    return log(x) / LN10


def log1p(x: float) -> float:
    """log(1 + x) for finite x > −1, accurate for small x too."""
    rounded = 1 + x
    return log(rounded) + (x - (rounded - 1)) / rounded


def exp(x: float) -> float:
    """Saturates outside [−708, 709], so the result is always finite and positive."""
    x = min(max(x, -708.0), 709.0)
    shifted = np.float64(x * LOG2_E + ROUNDER)
    whole = shifted - ROUNDER
    r = x - whole * LN2_HIGH - whole * LN2_LOW
    z = r * r
    even = 1 / 2 + z * (1 / 24 + z * (1 / 720 + z * (1 / 40320 + z * (1 / 3628800 + z * (1 / 479001600)))))
    odd = 1 / 6 + z * (1 / 120 + z * (1 / 5040 + z * (1 / 362880 + z * (1 / 39916800))))
    power_of_two = np.int64((np.float64(shifted).view(np.int64) - ROUNDER_BITS + 1023) << 52).view(np.float64)
    return float((1 + (r + z * (even + r * odd))) * power_of_two)
