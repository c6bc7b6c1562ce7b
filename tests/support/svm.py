"""Helpers for the one-class SVM's tests, and a slow, obvious version of its mathematics."""

import numpy as np
from scipy.linalg import hadamard
from scipy.spatial.distance import pdist

from detector.model import IncrementalOneClassSVM

SOLVERS = ("scale-invariant", "sgd", "asgd")


def preset(**options):
    return IncrementalOneClassSVM(**IncrementalOneClassSVM.service_parameters(options))


def small(**options):
    """Estimates until row 20, warms until row 50, and has a full window from row 75."""
    sizes = {"estimation_period": 20, "score_warmup_period": 30, "score_window_size": 40}
    return preset(**sizes | {"num_expansion_dimensions": 22, "contamination_fraction": 0.1} | options)


def normal_rows(count, width=3, seed=0):
    return np.random.default_rng(seed).normal(size=(count, width))


def frequency_matrix(model):
    basis = model.basis
    h = hadamard(basis.block_width)
    factors = zip(basis.lengths, basis.gaussians, basis.permutations, basis.signs, strict=True)
    blocks = [np.diag(s) @ h @ np.diag(g) @ (h @ np.diag(b))[order] for s, g, order, b in factors]
    return np.vstack(blocks)[: basis.frequencies, : model.num_predictors]


class NaiveSvm:
    """Takes the basis from a model, estimates from `first_rows`, and always standardises."""

    def __init__(self, model, first_rows, nu=0.5):
        self.model, self.frequencies = model, frequency_matrix(model)
        self.mu, self.sigma = first_rows.mean(axis=0), first_rows.std(axis=0)
        z = (first_rows - self.mu) / self.sigma
        distances = pdist(z)
        self.scale = model.kernel_scale_factor * np.median(distances[distances > 0])
        self.ridge = nu * np.exp(-(distances**2) / (2 * self.scale**2)).mean()
        self.rate = 1 / np.sqrt(1 + (z**2).sum(axis=1).max())
        self.m = model.num_expansion_dimensions
        self.w, self.v, self.base, self.sums, self.squares = np.zeros((5, self.m))
        self.wealth = np.full(self.m, 1 / self.m)
        self.pending, self.steps = [], 0

    def features(self, x):
        angles = self.frequencies @ ((x - self.mu) / self.sigma / self.scale)
        return np.sqrt(2 / self.m) * np.concatenate([np.cos(angles), np.sin(angles)])

    def score(self, x):
        return -self.w @ self.features(x)

    def train(self, x):
        phi = self.features(x)
        if self.model.solver != "scale-invariant":
            self.pending.append(phi * (self.v @ phi < 1))
            if len(self.pending) == self.model.batch_size:
                self.step()
            return
        bound = np.sqrt(2 / self.m)
        h = np.clip(phi * (self.w @ phi < 1) - self.ridge * self.w, -bound, bound)
        self.wealth = self.wealth + h * (self.w - self.base)
        self.sums, self.squares = self.sums + h, self.squares + h**2
        norm = np.sqrt(self.squares + bound**2)
        self.w = self.base + np.clip(self.sums / norm, -1, 1) * self.wealth / (2 * norm)

    def step(self):
        averaged = self.model.solver == "asgd"
        power = 0 if self.model.learn_rate_schedule == "constant" else 0.75 if averaged else 1
        rate = self.rate / (1 + self.ridge * self.rate * self.steps) ** power
        self.v = max(0, 1 - rate * self.ridge) * self.v + rate * np.mean(self.pending, axis=0)
        self.w = self.w + (self.v - self.w) / (self.steps + 1) if averaged else self.v
        self.pending, self.steps = [], self.steps + 1
