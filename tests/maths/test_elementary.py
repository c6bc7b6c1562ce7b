import math

import numpy as np
import pytest

from detector.maths.elementary import exp, log, log1p
from detector.maths.random import below, normal, seed_state, uniform

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("ours", "reference", "points"),
    [
        (log, math.log, [*np.exp(RANDOM.uniform(-700, 700, 500)), *RANDOM.uniform(0.5, 2, 500), 1.0]),
        (log1p, math.log1p, [*np.exp(RANDOM.uniform(-60, 700, 500)), *RANDOM.uniform(-1, 1, 500), 0.0]),
        (exp, math.exp, [*RANDOM.uniform(-700, 700, 500), *RANDOM.uniform(-1, 1, 500), 0.0]),
    ],
    ids=["log", "log1p", "exp"],
)
def test_agrees_with_libm(ours, reference, points):
    np.testing.assert_allclose([ours(x) for x in points], [reference(x) for x in points], rtol=2e-15)


def test_extremes_stay_finite():
    assert np.isfinite([log(0.0), exp(1e9), 1 / exp(-1e9)]).all()


@np.errstate(over="ignore")
def test_random_numbers_have_their_distributions():
    state = np.array([seed_state(1)])
    assert np.histogram([uniform(state) for _ in range(4000)], 4, (0, 1))[0] == pytest.approx([1000] * 4, rel=0.1)
    assert {below(state, 3) for _ in range(100)} == {0, 1, 2}
    draws = [normal(state) for _ in range(4000)]
    assert (np.mean(draws), np.std(draws)) == pytest.approx((0, 1), abs=0.05)
    assert len({seed_state(1), seed_state(2), seed_state(1, stream=1)}) == 3
