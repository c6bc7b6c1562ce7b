"""Weight updates for the objective (λ/2)‖w‖² + mean(max(0, 1 − w·φ))."""

import math

from detector.component import Matrix, Vector

# Rows of the scale-invariant solver's memory.
WEALTH, GRADIENT_SUM, SQUARED_SUM = 0, 1, 2
# Rows of a gradient solver's memory. Plain SGD has only the first, since its iterate is the weights.
PENDING_SUM, ITERATE = 0, 1


def dot(a: Vector, b: Vector, terms: Vector) -> float:
    """Sum the products in a fixed order, so that every CPU agrees. `terms` is scratch, a quarter as long."""
    quarter = len(a) // 4
    a1, a2, a3 = a[quarter:], a[2 * quarter :], a[3 * quarter :]
    b1, b2, b3 = b[quarter:], b[2 * quarter :], b[3 * quarter :]
    for i in range(quarter):
        terms[i] = (a[i] * b[i] + a1[i] * b1[i]) + (a2[i] * b2[i] + a3[i] * b3[i])
    total = 0.0
    grouped = quarter - quarter % 4
    for i in range(0, grouped, 4):
        total += (terms[i] + terms[i + 1]) + (terms[i + 2] + terms[i + 3])
    for i in range(grouped, quarter):
        total += terms[i]
    for i in range(4 * quarter, len(a)):
        total += a[i] * b[i]
    return total


def scale_invariant_step(
    weights: Vector, base: Vector, memory: Matrix, features: Vector, active: float, ridge: float, bound: float
) -> None:
    """ScInOL2 (Kempka, Kotłowski and Warmuth, 2019): each coordinate bets a share of its wealth, about `base`.

    `active` is 1 for a row inside the margin and 0 otherwise; `bound` is the largest possible feature.
    """
    wealth, gradient_sum, squared_sum = memory[WEALTH], memory[GRADIENT_SUM], memory[SQUARED_SUM]
    for i in range(len(weights)):
        weight, origin = weights[i], base[i]
        pull = min(max(active * features[i] - ridge * weight, -bound), bound)
        funds = wealth[i] + pull * (weight - origin)
        total = gradient_sum[i] + pull
        squares = squared_sum[i] + pull * pull
        inverse_norm = 1.0 / math.sqrt(squares + bound * bound)
        wealth[i], gradient_sum[i], squared_sum[i] = funds, total, squares
        weights[i] = origin + min(max(total * inverse_norm, -1.0), 1.0) * funds * (0.5 * inverse_norm)


def decayed_rate(first_rate: float, ridge: float, step: int, averaged: bool) -> float:
    """γ₀ / (1 + λγ₀t)^c, where c is 3/4 for averaged SGD and 1 otherwise."""
    decay = 1.0 + ridge * first_rate * step
    if averaged:
        root = math.sqrt(decay)
        decay = root * math.sqrt(root)
    return first_rate / decay


def gradient_step(iterate: Vector, pending_sum: Vector, rows: int, rate: float, ridge: float) -> None:
    shrink, gain = max(0.0, 1.0 - rate * ridge), rate / rows
    for i in range(len(iterate)):
        iterate[i] = shrink * iterate[i] + gain * pending_sum[i]
        pending_sum[i] = 0.0


def average_in(weights: Vector, iterate: Vector, step: int) -> None:
    share = 1.0 / (step + 1)
    for i in range(len(weights)):
        weights[i] += (iterate[i] - weights[i]) * share
