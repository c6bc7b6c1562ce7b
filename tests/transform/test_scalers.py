import numpy as np
import pytest

from detector.transform import FeatureSchemaGuard, MinMaxScaler, RollingRobustScaler, StandardScaler

SCALERS = [MinMaxScaler, StandardScaler, RollingRobustScaler]


def taught(step, values):
    for value in values:
        step.learn_one({"x": value})
    return step


def naive_min_max(history, x):
    return (x - min(history)) / np.ptp(history) if np.ptp(history) else 0.0


def naive_standard(history, x):
    return (x - np.mean(history)) / np.std(history) if np.ptp(history) else 0.0


def naive_robust(history, x, window_size=256):
    low, median, high = np.quantile(history[-window_size:], [0.25, 0.5, 0.75])
    return (x - median) / (high - low or 1.0)


@pytest.mark.parametrize(
    ("cls", "naive"), list(zip(SCALERS, [naive_min_max, naive_standard, naive_robust], strict=True))
)
def test_each_feature_is_scaled_on_its_own_as_features_come_and_go(cls, naive):
    random, scaler, history = np.random.default_rng(0), cls(), {}
    for i in range(400):
        names = random.permutation(list("mzaqb")[: 1 + i // 20])[: random.integers(1, 6)]
        event = {str(name): random.normal() for name in names}
        scaler.learn_one(event)
        for name, value in event.items():
            history.setdefault(name, []).append(value)
        expected = {name: naive(history[name], value + 1) for name, value in event.items()}
        assert scaler.transform_one({name: value + 1 for name, value in event.items()}) == pytest.approx(expected, 1e-9)


@pytest.mark.parametrize("cls", SCALERS)
def test_a_feature_never_learned_cannot_be_transformed(cls):
    with pytest.raises(ValueError, match=f"{cls.__name__}.*disk"):
        taught(cls(), [1, 2]).transform_one({"x": 1, "disk": 2})


@pytest.mark.parametrize("cls", SCALERS)
def test_an_overflowing_event_is_rejected_with_the_feature_it_introduced(cls):
    scaler = cls()
    scaler.learn_one({"huge": 1e308})
    before = scaler.snapshot()
    with pytest.raises(ValueError, match=f"{cls.__name__}.*huge"):
        scaler.learn_one({"a": 1.0, "huge": -1e308})
    assert scaler.snapshot() == before


def test_min_max_range_clipping_and_constants():
    assert taught(MinMaxScaler((-1, 1)), [0, 10]).transform_one({"x": 15}) == {"x": 2.0}
    assert taught(MinMaxScaler((-1, 1), clip=True), [0, 10]).transform_one({"x": 15}) == {"x": 1.0}
    assert taught(MinMaxScaler((-1, 1), clip=True), [0, 10]).transform_one({"x": -5}) == {"x": -1.0}
    assert taught(MinMaxScaler((2, 3)), [7, 7]).transform_one({"x": 9}) == {"x": 2.0}


def test_standard_scaler_is_accurate_far_from_zero():
    offsets = np.random.default_rng(0).integers(-1, 2, 5000).astype(float)
    scaled = taught(StandardScaler(), 1e9 + offsets).transform_one({"x": 1e9 + 2})
    assert scaled["x"] == pytest.approx(naive_standard(offsets, 2), rel=1e-5)
    assert taught(StandardScaler(with_std=False), [1, 3]).transform_one({"x": 7}) == {"x": 5.0}


def test_robust_worked_values():
    assert taught(RollingRobustScaler(5), range(0, 20, 2)).transform_one({"x": 18}) == {"x": 1.0}
    frozen = taught(RollingRobustScaler(5), range(0, 10, 2))
    frozen.freeze()
    assert taught(frozen, range(10, 20, 2)).transform_one({"x": 18}) == {"x": 3.5}
    assert taught(RollingRobustScaler(), [10] * 4).transform_one({"x": 13}) == {"x": 3.0}
    assert taught(RollingRobustScaler(fallback_scale=2), [10] * 4).transform_one({"x": 13}) == {"x": 1.5}


@pytest.mark.parametrize("window_size", [1, 2, 3, 8, 37, 256, 300])
@pytest.mark.parametrize("shape", ["noise", "ties", "rising", "falling"])
def test_robust_quantiles_are_exact(window_size, shape):
    noise = np.random.default_rng(window_size).normal(size=2 * window_size + 50)
    values = {"noise": noise, "ties": noise.round(), "rising": np.sort(noise), "falling": -np.sort(noise)}[shape]
    scaler = RollingRobustScaler(window_size)
    for i, value in enumerate(values):
        scaler.learn_one({"x": value})
        assert scaler.transform_one({"x": 9})["x"] == pytest.approx(naive_robust(values[: i + 1], 9, window_size), 1e-9)


def test_robust_readiness_drops_when_a_feature_appears():
    scaler = RollingRobustScaler(3, min_samples=2)
    assert (scaler.is_ready, scaler.sample_counts) == (False, {})
    assert taught(scaler, range(5)).is_ready
    scaler.learn_one({"y": 1})
    scaler.sample_counts.clear()
    assert (scaler.is_ready, scaler.sample_counts) == (False, {"x": 3, "y": 1})
    assert scaler.transform_one({"y": 3}) == {"y": 2.0}
    with pytest.raises(ValueError, match="cannot freeze"):
        scaler.freeze()


def test_frozen_scaler_rejects_but_does_not_change_and_resumes_where_it_stopped():
    scaler = taught(RollingRobustScaler(5), range(7))
    scaler.freeze()
    frozen = scaler.snapshot()
    for event in ({"x": np.nan}, {"x": 1, "new": 1}):
        with pytest.raises(ValueError, match="RollingRobustScaler"):
            scaler.learn_one(event)
    assert taught(scaler, [100, 200]).snapshot() == frozen
    scaler.unfreeze()
    assert taught(scaler, [7, 8]).snapshot() == taught(RollingRobustScaler(5), range(9)).snapshot()
    scaler.freeze()
    scaler.reset()
    assert not scaler.is_frozen
    assert scaler.snapshot() == RollingRobustScaler(5).snapshot()


def test_freeze_after_freezes_once():
    scaler = taught(RollingRobustScaler(5, freeze_after=5), range(0, 20, 2))
    assert scaler.transform_one({"x": 18}) == {"x": 3.5}
    scaler.unfreeze()
    assert taught(scaler, range(10, 20, 2)).transform_one({"x": 18}) == {"x": 1.0}


@pytest.mark.parametrize(("features", "order"), [(None, ["a", "b"]), (["b", "a"], ["b", "a"])])
def test_guard_orders_features_and_rejects_other_sets(features, order):
    guard = FeatureSchemaGuard(features)
    guard.learn_one({"b": 1, "a": 2})
    assert list(guard.transform_one({"a": 3, "b": 4}).items()) == [(name, {"a": 3, "b": 4}[name]) for name in order]
    for call in (guard.learn_one, guard.transform_one):
        with pytest.raises(ValueError, match=r"FeatureSchemaGuard.*\bb\b"):
            call({"a": 1})
        with pytest.raises(ValueError, match=r"FeatureSchemaGuard.*extra_one"):
            call({"a": 1, "b": 2, "extra_one": 3})


def test_guard_holds_the_first_event_to_its_features():
    with pytest.raises(ValueError, match=r"FeatureSchemaGuard.*memory"):
        FeatureSchemaGuard(["cpu", "memory"]).learn_one({"cpu": 1})


@pytest.mark.parametrize(
    ("cls", "parameters"),
    [
        (FeatureSchemaGuard, {"features": []}),
        (FeatureSchemaGuard, {"features": "cpu"}),
        (FeatureSchemaGuard, {"features": ["a", "a"]}),
        (MinMaxScaler, {"feature_range": (1, 1)}),
        (MinMaxScaler, {"feature_range": 1}),
        (MinMaxScaler, {"feature_range": ("0", "1")}),
        (MinMaxScaler, {"feature_range": (0, np.inf)}),
        (RollingRobustScaler, {"window_size": 0}),
        (RollingRobustScaler, {"min_samples": 257}),
        (RollingRobustScaler, {"fallback_scale": 0.0}),
        (RollingRobustScaler, {"freeze_after": 0}),
    ],
)
def test_bad_parameters_are_named(cls, parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        cls(**parameters)
