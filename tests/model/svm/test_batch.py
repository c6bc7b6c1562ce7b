import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from detector.model import IncrementalOneClassSVM, fit_one_class_svm
from tests.support.svm import SOLVERS, NaiveSvm, normal_rows

ROWS = normal_rows(400) * [1, 10, 100] + 5
OPTIONS = {"standardize_data": True, "kernel_scale": "auto", "contamination_fraction": 0.05, "seed": 3}
each_solver = pytest.mark.parametrize("solver", SOLVERS)


@pytest.fixture(scope="module")
def batch():
    return fit_one_class_svm(ROWS, **OPTIONS)[0]


def test_weights_minimise_the_objective(batch):
    converted = batch.to_incremental()
    naive = NaiveSvm(converted, ROWS)
    assert (batch.kernel_scale, batch.lambda_) == pytest.approx((naive.scale, naive.ridge))
    features = np.array([naive.features(row) for row in ROWS])
    slopes = np.clip((1 - features @ converted.weights) / 0.01, 0, 1)
    assert slopes.mean() == pytest.approx(0.5, abs=0.1)
    assert batch.lambda_ * converted.weights == pytest.approx(slopes @ features / len(ROWS), abs=1e-4)


def test_flags_the_contamination_fraction_of_complete_rows():
    rows = np.vstack([ROWS, [np.nan, 0, 0]])
    model, flags, scores = fit_one_class_svm(rows, **OPTIONS)
    assert (flags.sum(), np.isnan(scores).nonzero()[0].tolist()) == (20, [400])
    assert model.score_threshold == pytest.approx(np.nanquantile(scores, 0.95, method="hazen"))
    np.testing.assert_equal(model.is_anomaly(rows), (flags, scores))


def test_one_row_is_enough_and_none_is_not():
    model, flags, _ = fit_one_class_svm([[1.0, 2.0]])
    assert (flags.tolist(), model.mu, model.lambda_) == ([False], None, 0.5)
    with pytest.raises(ValueError, match="complete row"):
        fit_one_class_svm([[np.nan]])


def test_the_iteration_limit_holds(batch):
    hasty = fit_one_class_svm(ROWS, iteration_limit=1, **OPTIONS)[0]
    assert abs(hasty.score_threshold - batch.score_threshold) > 1e-3


@pytest.mark.parametrize(
    "options",
    [{"iteration_limit": 0}, {"standardize_data": "auto"}, {"nu": 0.5, "lambda_": 1}, {"predictor_names": "abc"}],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fit_one_class_svm(ROWS, **options)


@pytest.mark.parametrize("options", [{"nu": 0.5}, {"lambda_": 1}, {"kernel_scale": 2}, {"batch_size": 5}])
def test_a_bad_conversion_option_is_named(batch, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        batch.to_incremental(**options)


def test_the_model_is_immutable(batch):
    before = batch.is_anomaly(ROWS)
    batch.to_incremental().fit(ROWS * 2)
    np.testing.assert_equal(batch.is_anomaly(ROWS), before)
    with pytest.raises(AttributeError):
        batch.score_threshold = 0


@each_solver
def test_a_converted_model_starts_where_the_batch_model_stands(batch, solver):
    model = batch.to_incremental(solver=solver, score_window_size=50)
    assert (model.is_warm, model.num_training_observations, model.estimation_period) == (True, 0, 0)
    for name in ("seed", "kernel_scale", "mu", "sigma", "ridge_strength", "contamination_fraction", "score_threshold"):
        np.testing.assert_equal(getattr(model, name), getattr(batch, name))
    converted, events = model.snapshot(), normal_rows(300, seed=1) * [1, 10, 100] + 5

    scores = model.process_many(events[:49])
    assert scores[0] == batch.is_anomaly(events)[1][0]
    assert model.score_threshold == batch.score_threshold
    scores = np.append(scores, model.process_many(events[49:50]))
    assert model.score_threshold == pytest.approx(np.quantile(scores, 0.95, method="hazen"))
    scores = np.append(scores, model.process_many(events[50:]))
    assert spearmanr(scores, batch.is_anomaly(events)[1])[0] > 0.9

    naive = NaiveSvm(model, ROWS)
    naive.w = naive.v = naive.base = batch.to_incremental().weights
    naive.rate = 0.7
    for row in events[:-1]:
        naive.train(row)
    assert scores[-1] == pytest.approx(naive.score(events[-1]), abs=1e-7)

    restored = IncrementalOneClassSVM()
    restored.restore(model.snapshot())
    restored.reset()
    assert restored.snapshot() == converted


def test_fit_too_keeps_the_inherited_threshold_until_the_window_is_full(batch):
    model = batch.to_incremental(score_window_size=50)
    model.fit(ROWS[:49])
    assert model.score_threshold == batch.score_threshold
    model.fit(ROWS[49:50])
    assert model.score_threshold != batch.score_threshold


def test_estimation_after_conversion_sets_only_the_learning_rate(batch):
    model = batch.to_incremental(solver="sgd", estimation_period=10, score_warmup_period=5)
    assert np.isnan(model.process_many(ROWS[:10])).all()
    np.testing.assert_equal(model.is_anomaly(ROWS), batch.is_anomaly(ROWS))
    assert model.learn_rate == pytest.approx((1 + (((ROWS[:10] - batch.mu) / batch.sigma) ** 2).sum(1).max()) ** -0.5)
    assert np.isnan(model.process_many(ROWS[:6])).tolist() == [True] * 5 + [False]
    assert batch.to_incremental(estimation_period=10).is_warm


def test_conversion_keeps_names_and_kind():
    model = fit_one_class_svm(pd.DataFrame(ROWS, columns=["c", "a", "b"]), **OPTIONS)[0].to_incremental()
    assert model.predictor_names == ["c", "a", "b"]
    assert len(repr(model)) < 300
    with pytest.raises(ValueError, match="table"):
        model.fit(ROWS)
