import numpy as np
import pytest

from detector.transform import IncrementalPCA, RandomProjection


def correlated(rows, features, seed=0):
    random = np.random.default_rng(seed)
    rotation = np.linalg.qr(random.normal(size=(features, features)))[0]
    return random.normal(size=(rows, features)) * 0.7 ** np.arange(features) @ rotation


def naive_pca(data, k, n0, forgetting_factor=None, tol=1e-7):
    _, singular, right = np.linalg.svd(data[:n0], full_matrices=False)
    basis, values = right[:k].T, singular[:k] ** 2 / max(1, n0 - 1)
    for seen in range(n0, len(data)):
        f = forgetting_factor or 1 / seen
        y = np.sqrt(f) * data[seen]
        c = basis.T @ y
        residual = y - basis @ c
        if (norm := np.linalg.norm(residual)) >= tol:
            basis, c, values = np.column_stack([basis, residual / norm]), np.append(c, norm), np.append(values, 0)
        values, vectors = np.linalg.eigh(np.diag((1 - f) * values) + np.outer(c, c))
        basis, values = (basis @ vectors)[:, ::-1][:, :k], values[::-1][:k]
    return basis.T, values


def components_of(projection, features):
    return np.asarray(projection.transform_many(np.eye(features))).T


@pytest.mark.parametrize(
    ("features", "k", "n0", "options"),
    [
        (6, 3, 50, {}),
        (6, 6, 10, {}),
        (1, 1, 1, {}),
        (20, 4, 5, {}),
        (6, 2, 20, {"forgetting_factor": 0.05}),
        (6, 2, 20, {"tol": 0.08}),
    ],
)
@pytest.mark.parametrize("more", [0, 300])
def test_pca_follows_the_published_update(features, k, n0, options, more):
    data = correlated(n0 + more, features)
    pca = IncrementalPCA(k, n0, **options)
    pca.learn_many(data)
    expected, values = naive_pca(data, k, n0, **options)
    found = components_of(pca, features)
    np.testing.assert_allclose(found * np.sign((found * expected).sum(axis=1))[:, None], expected, atol=1e-9)
    np.testing.assert_allclose(pca.eigenvalues, values, rtol=1e-9)


def test_pca_outputs_zeros_until_n0():
    pca = IncrementalPCA(1, n0=3)
    for _ in range(2):
        pca.learn_one({"a": 1, "b": 2})
        assert (pca.is_ready, pca.transform_one({"a": 1, "b": 2})) == (False, {"component_0": 0.0})
    pca.learn_one({"a": 1, "b": 2})
    assert pca.is_ready
    assert pca.transform_one({"a": 1, "b": 2})["component_0"] == pytest.approx(5**0.5)


def test_pca_signs_are_continuous():
    pca, data = IncrementalPCA(3, n0=5, forgetting_factor=0.2), correlated(600, 5)
    pca.learn_many(data[:5])
    for row in data[5:]:
        before = pca.components.copy()
        pca.learn_many(row[None])
        assert ((before * pca.components).sum(axis=1) >= 0).all()


@pytest.mark.parametrize("scale", [0.0, 1e-170, 1e-155, 1.0, 1e9, 1e150])
@pytest.mark.parametrize("rank", [1, 5])
def test_pca_basis_is_orthonormal_whatever_the_data(scale, rank):
    data = correlated(2000, 5)
    pca = IncrementalPCA(3, n0=10, tol=0.0)
    pca.learn_many(scale * (data if rank == 5 else data[:, :1] * np.arange(5)))
    np.testing.assert_allclose(pca.components @ pca.components.T, np.eye(3), atol=1e-12)


def test_pca_basis_is_orthonormal_after_ten_million_events():
    pca, data = IncrementalPCA(2, forgetting_factor=0.01), correlated(100_000, 3)
    for _ in range(100):
        pca.learn_many(data)
    np.testing.assert_allclose(pca.components @ pca.components.T, np.eye(2), atol=1e-12)


@pytest.mark.parametrize("learned", [1, 20])
def test_pca_rejects_a_value_whose_square_overflows(learned):
    pca = IncrementalPCA(1, n0=5)
    for i in range(learned):
        pca.learn_one({"a": i, "huge": 1})
    with pytest.raises(ValueError, match=r"IncrementalPCA.*huge"):
        pca.learn_one({"a": 1, "huge": 1e200})


def test_random_projection_matrix_is_achlioptas_and_fixed():
    projection = RandomProjection(48, seed=3)
    projection.learn_many(np.zeros((1, 200)))
    matrix = components_of(projection, 200)
    values, counts = np.unique(matrix, return_counts=True)
    assert values.tolist() == [-0.25, 0, 0.25]
    np.testing.assert_allclose(counts / matrix.size, [1 / 6, 2 / 3, 1 / 6], atol=0.015)
    data = np.random.default_rng(0).normal(size=(10, 200))
    projection.learn_many(data)
    np.testing.assert_allclose(projection.transform_many(data), data @ matrix.T, atol=1e-12)


def test_inputs_are_ordered_by_keys_else_by_the_first_event():
    def output(first, **options):
        projection = RandomProjection(3, seed=0, **options)
        projection.learn_one(dict.fromkeys(first, 0.0))
        return projection.transform_one({"a": 1, "b": 10, "c": 100, "d": 1000})

    assert output("dbca") == output("abcd", keys=list("dbca")) != output("abcd")


@pytest.mark.parametrize("cls", [IncrementalPCA, RandomProjection])
def test_more_components_than_features_are_refused(cls):
    with pytest.raises(ValueError, match="n_components"):
        cls(3, keys=["a", "b"])
    projection = cls(3)
    with pytest.raises(ValueError, match="n_components"):
        projection.learn_one({"a": 1, "b": 2})
    projection.learn_one({"a": 1, "b": 2, "c": 3})
    assert list(projection.transform_one({"a": 1, "b": 2, "c": 3})) == ["component_0", "component_1", "component_2"]


@pytest.mark.parametrize("parameters", [{"n0": 1}, {"tol": -1.0}, {"forgetting_factor": 1.0}, {"keys": ["a", "a"]}])
def test_bad_pca_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        IncrementalPCA(2, **parameters)
