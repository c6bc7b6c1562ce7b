import numpy as np
import pytest
from scipy import stats

from detector.maths.random import seed_state
from detector.maths.sampling import binomial, extremes_of_uniforms, next_even_pair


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


def test_even_pairs_fill_a_grid_more_evenly_than_chance():
    phases = np.array([0.3, 0.9])
    counts = np.histogram2d(*np.array([next_even_pair(phases) for _ in range(1600)]).T, 4, [[0, 1], [0, 1]])[0]
    assert counts.std() < 4  # independent draws give 10
