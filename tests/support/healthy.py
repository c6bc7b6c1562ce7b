"""Streams in which nothing is wrong."""

import numpy as np
from scipy.signal import lfilter


def autocorrelated(correlation):
    return lambda random, shape: lfilter([1], [1, -correlation], random.normal(size=shape), axis=0)


FAMILIES = {
    "gaussian": lambda random, shape: random.normal(size=shape),
    "log-normal": lambda random, shape: random.lognormal(size=shape),
    "student t, 3 degrees": lambda random, shape: random.standard_t(3, size=shape),
    "poisson, mean 3": lambda random, shape: random.poisson(3, size=shape),
    "97% zeros": lambda random, shape: (random.random(shape) < 0.03) * random.exponential(size=shape),
    "constant": lambda random, shape: np.full(shape, 0.1),
    "autocorrelated, 0.9": autocorrelated(0.9),
    "autocorrelated, 0.99": autocorrelated(0.99),
}


def healthy(family, events, features, seed):
    return FAMILIES[family](np.random.default_rng(seed), (events, features)).astype(float)
