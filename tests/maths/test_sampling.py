import numpy as np
import pytest
from scipy import stats

from detector.maths.random import seed_state
from detector.maths.sampling import binomial, extremes_of_uniforms


@pytest.mark.parametrize("count", [1, 2, 30])
@np.errstate(over="ignore")
def test_extremes_are_distributed_as_those_of_a_real_sample(count):
    state = np.array([seed_state(0)])
    least, greatest = np.array([extremes_of_uniforms(state, count) for _ in range(1000)]).T
    real = np.random.default_rng(0).uniform(size=(1000, count))
    for ours, theirs in [(least, real.min(1)), (greatest, real.max(1)), (greatest - least, np.ptp(real, 1))]:
        assert stats.ks_2samp(ours, theirs).pvalue > 0.001


@np.errstate(over="ignore")
def test_binomial_has_the_right_mean_and_variance():
    state = np.array([seed_state(0)])
    draws = [binomial(state, 10, 0.3) for _ in range(1000)]
    assert (np.mean(draws), np.var(draws)) == pytest.approx((3, 2.1), rel=0.1)
