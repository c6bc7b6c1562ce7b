import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from detector.model import IncrementalOneClassSVM
from detector.model.svm.fastfood import draw_blocks
from tests.support.svm import frequency_matrix, normal_rows


def expand(rows, **options):
    model = IncrementalOneClassSVM(**options)
    model.fit(rows[:1])
    features = np.empty((len(rows), model.num_expansion_dimensions))
    model.call_kernel("expand_chunk", rows, features)
    return model, features


@pytest.mark.parametrize("width", [1, 2, 8, 100])
@pytest.mark.parametrize("seed", [0, 1])
def test_dot_products_approximate_the_gaussian_kernel(width, seed):
    rows = normal_rows(200, width)
    _, features = expand(rows, kernel_scale=width**0.5, num_expansion_dimensions=4096, seed=seed)
    error = features @ features.T - np.exp(-cdist(rows, rows, "sqeuclidean") / (2 * width))
    assert np.sqrt((error**2).mean()) < 0.03
    assert np.abs(error.diagonal()).max() < 1e-8


@pytest.mark.parametrize(("width", "dimensions"), [(1, 6), (7, 38), (64, 130), (65, 300), (200, 10)])
def test_matrix_and_fast_transform_both_follow_the_definition(width, dimensions):
    rows = normal_rows(5, width)
    model, features = expand(rows, num_expansion_dimensions=dimensions, seed=0)
    angles = rows @ frequency_matrix(model).T
    assert features == pytest.approx(np.hstack([np.cos(angles), np.sin(angles)]) * (2 / dimensions) ** 0.5, abs=1e-8)


@pytest.mark.parametrize("width", [1, 2, 16])
def test_frequencies_are_as_long_as_gaussian_vectors(width):
    _, _, gaussians, lengths = draw_blocks(0, 2048 // width, width)
    squares = lengths**2 * (gaussians**2).sum(axis=1, keepdims=True) * width
    assert stats.kstest(squares.ravel(), stats.chi2(width).cdf).pvalue > 0.01
