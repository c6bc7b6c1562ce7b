import math

import numpy as np
import pytest

from detector.model import IncrementalOneClassSVM
from tests.support.svm import normal_rows, preset


@pytest.mark.parametrize(
    ("name", "values", "others"),
    [
        ("contamination_fraction", [-0.1, 1.1, math.nan, "0.1", None], {}),
        ("score_window_size", [0, 1.5, True], {}),
        ("score_warmup_period", [-1], {}),
        ("estimation_period", [-1, 2.5], {}),
        ("estimation_period", [0], {"standardize_data": True}),
        ("estimation_period", [0], {"kernel_scale": "auto"}),
        ("estimation_period", [0], {"nu": 0.5}),
        ("estimation_period", [0], {"solver": "sgd", "lambda_": "auto"}),
        ("standardize_data", ["yes", 1], {}),
        ("kernel_scale", [0, math.inf, 10**400, "big", None], {}),
        ("kernel_scale_factor", [1], {}),
        ("kernel_scale_factor", [0], {"kernel_scale": "auto"}),
        ("num_expansion_dimensions", [0, 2.0, 10**9], {}),
        ("num_predictors", [-1], {}),
        ("num_predictors", [3], {"predictor_names": ["a", "b"]}),
        ("predictor_names", ["ab", [], ["a", "a"], [1]], {}),
        ("solver", ["adam", None], {}),
        ("nu", [0, 1.1], {}),
        ("nu", [0.5], {"solver": "sgd", "lambda_": 0.1}),
        ("shuffle", [1], {}),
        ("shuffle", [True, False], {"solver": "sgd"}),
        ("lambda_", [1e-5, 0], {}),
        ("lambda_", [-1, math.nan], {"solver": "sgd"}),
        ("batch_size", [10], {}),
        ("batch_size", [0, 10**30], {"solver": "asgd"}),
        ("learn_rate", ["auto", 0.1], {}),
        ("learn_rate", [0], {"solver": "sgd"}),
        ("learn_rate_schedule", ["decaying"], {}),
        ("learn_rate_schedule", ["cyclic"], {"solver": "sgd"}),
        ("seed", [-1, 0.5], {}),
        ("pretrained", [{}, {"weights": [1.0]}, "file"], {}),
    ],
)
def test_a_bad_option_is_named(name, values, others):
    for value in values:
        with pytest.raises(ValueError, match=name):
            IncrementalOneClassSVM(**{name: value}, **others)


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({}, {"estimation_period": 0, "kernel_scale": 1, "ridge_strength": 0, "num_expansion_dimensions": None}),
        ({}, {"solver_options": {"solver": "scale-invariant", "shuffle": True}, "fitted_loss": "hinge", "mu": None}),
        ({"estimation_period": 50, "lambda_": "auto"}, {"estimation_period": 0, "nu": None}),
        ({"standardize_data": True, "estimation_period": 2000}, {"estimation_period": 2000}),
        ({"kernel_scale": "auto"}, {"estimation_period": 1000, "kernel_scale": None, "kernel_scale_factor": 1}),
        ({"solver": "sgd"}, {"estimation_period": 1000, "lambda_": 1e-5, "batch_size": 10, "learn_rate": 0.7}),
        ({"solver": "sgd", "estimation_period": 0}, {"estimation_period": 0, "standardize_data": False}),
        ({"solver": "sgd", "standardize_data": False}, {"estimation_period": 1000}),
        ({"solver": "sgd", "standardize_data": False, "learn_rate": 2}, {"estimation_period": 0, "learn_rate": 2}),
        ({"solver": "asgd", "lambda_": "auto"}, {"nu": 0.5, "lambda_": None, "learn_rate_schedule": "decaying"}),
        ({"num_predictors": np.int64(6)}, {"num_expansion_dimensions": 256}),
        ({"num_predictors": 5000}, {"num_expansion_dimensions": 32768}),
        ({"num_expansion_dimensions": 7}, {"num_expansion_dimensions": 8, "num_predictors": None}),
        ({"predictor_names": ["b", "a"]}, {"num_predictors": 2, "num_expansion_dimensions": 64}),
    ],
)
def test_options_resolve_before_any_input(options, wanted):
    model = IncrementalOneClassSVM(**options)
    assert {name: getattr(model, name) for name in wanted} == wanted


def test_estimates_show_once_they_are_made():
    rows, model = normal_rows(250), preset(solver="sgd")
    model.fit(rows[:249])
    assert (model.mu, model.sigma, model.kernel_scale, model.lambda_, model.learn_rate) == (None,) * 4 + (0.7,)
    model.fit(rows[249:])
    z = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    assert model.solver_options == {
        "solver": "sgd",
        "batch_size": 10,
        "lambda_": model.ridge_strength,
        "learn_rate": pytest.approx((1 + (z**2).sum(axis=1).max()) ** -0.5),
        "learn_rate_schedule": "decaying",
    }
    model.mu[:] = 99
    assert model.mu == pytest.approx(rows.mean(axis=0))
    assert math.isnan(preset().lambda_)


@pytest.mark.parametrize("name", ["solver", "kernel_scale", "mu", "score_threshold", "is_warm", "ridge_strength"])
def test_properties_are_read_only(name):
    with pytest.raises(AttributeError):
        setattr(IncrementalOneClassSVM(), name, 1)


def test_a_drawn_seed_is_kept():
    rows, model = normal_rows(20), IncrementalOneClassSVM()
    np.testing.assert_equal(model.fit(rows), IncrementalOneClassSVM(seed=model.seed).fit(rows))


def test_a_numeric_ridge_displaces_the_presets_nu():
    assert (preset().nu, preset(solver="sgd", lambda_=0.1).nu) == (0.5, None)


def test_predictor_names_order_an_events_features():
    model = IncrementalOneClassSVM(predictor_names=["b", "a"], standardize_data=True, estimation_period=1)
    model.learn_one({"a": 1, "b": 2})
    assert model.mu.tolist() == [2, 1]


def test_an_event_must_have_num_predictors_features():
    with pytest.raises(ValueError, match="num_predictors is 2"):
        IncrementalOneClassSVM(num_predictors=2).learn_one({"a": 1})
