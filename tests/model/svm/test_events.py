"""The event path: one row at a time, scored and then learned."""

import numpy as np
import pytest

from detector.checks import check_step, sample_events
from detector.engine import interpreted
from detector.model import IncrementalOneClassSVM
from detector.transform import StandardScaler
from tests.support.svm import SOLVERS, NaiveSvm, normal_rows, preset, small

each_solver = pytest.mark.parametrize("solver", SOLVERS)
BY_HAND = {"batch_size": 1, "lambda_": 1, "learn_rate": 0.5, "standardize_data": False}


def event(row):
    return {f"x{j}": value for j, value in enumerate(row)}


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({}, [-0.25, -0.360844, -0.402711]),
        ({"solver": "sgd", **BY_HAND}, [-0.5, -0.666667, -0.75]),
        ({"solver": "asgd", **BY_HAND}, [-0.5, -0.592223, -0.654236]),
    ],
)
def test_scores_worked_out_by_hand(options, wanted):
    scores = IncrementalOneClassSVM(num_expansion_dimensions=2, **options).process_many(np.zeros((4, 1)))
    assert scores == pytest.approx([np.nan, *wanted], abs=1e-6, nan_ok=True)


@pytest.mark.parametrize(
    "options",
    [
        *({"solver": solver} for solver in SOLVERS),
        {"solver": "asgd", "learn_rate_schedule": "constant", "batch_size": 3, "kernel_scale_factor": 0.5},
    ],
)
def test_follows_the_naive_version_through_every_phase(options):
    rows = normal_rows(200) * [1, 10, 100] + 5
    rows[7] = rows[3]
    model = small(**options)
    assert np.isnan(model.process_many(rows[:20])).all()
    naive, window = NaiveSvm(model, rows[:20]), []
    assert model.mu == pytest.approx(naive.mu)
    assert model.sigma == pytest.approx(naive.sigma)
    assert (model.kernel_scale, model.ridge_strength) == pytest.approx((naive.scale, naive.ridge))
    for trained, row in enumerate(rows[20:]):
        assert (model.num_training_observations, model.is_warm) == (trained, trained >= 30)
        wanted = naive.score(row) if trained >= 30 else np.nan
        assert model.score_one(event(row)) == pytest.approx(wanted, abs=1e-7, nan_ok=True)
        window += [naive.score(row)] * (trained >= 15)
        naive.train(row)
        model.learn_one(event(row))
        threshold = np.quantile(window[-40:], 0.9, method="hazen") if window else 0
        assert model.score_threshold == pytest.approx(threshold, abs=1e-7)


@pytest.mark.parametrize("contamination", [0, 0.02, 0.3, 0.5, 1])
@pytest.mark.parametrize("size", [1, 2, 25])
@pytest.mark.parametrize("levels", [3, 10**6])
def test_threshold_is_the_hazen_quantile_of_the_window(contamination, size, levels):
    model = IncrementalOneClassSVM(contamination_fraction=contamination, score_window_size=size)
    model.bind(["x"])
    scores = np.random.default_rng(size).integers(levels, size=200) - 1.0
    for count, score in enumerate(scores, 1):
        model.call_kernel("add_score", score)
        assert model.score_threshold == pytest.approx(
            np.quantile(scores[:count][-size:], 1 - contamination, method="hazen"), abs=1e-7
        )


@each_solver
@pytest.mark.parametrize("width", [1, 8])
def test_preset_flags_its_quota_of_healthy_events_and_all_distant_ones(solver, width):
    rows, model = normal_rows(20_000, width), preset(solver=solver)
    model.process_many(rows[:2000])
    thresholds, scores = np.array([(model.score_threshold, model.process_one(event(row))) for row in rows[2000:]]).T
    assert 0.008 <= (scores > thresholds).mean() <= 0.013
    assert -1.05 <= np.median(scores) <= -0.9
    directions = normal_rows(1000, width, seed=1)
    distant = directions / np.linalg.norm(directions, axis=1, keepdims=True) * np.linspace(8, 50, 1000)[:, None]
    assert model.is_anomaly(distant)[0].mean() >= 0.95


@each_solver
def test_cuts_rejected_rows_and_scoring_calls_change_no_bit(solver):
    rows, random = normal_rows(300), np.random.default_rng(1)
    whole, cut = small(solver=solver), small(solver=solver)
    wanted, scores = whole.process_many(rows), []
    for piece in np.split(rows, np.sort(random.integers(1, 300, 80))):
        if len(piece) == 1:
            scores.append(cut.score_one(event(piece[0])))
            cut.score_one(event(-piece[0]))
            cut.learn_one(event(piece[0]))
        else:
            scores.extend(cut.process_many(piece))
        for bad in (event([1, np.nan, 1]), event([1, 1, np.inf]), event([1, 1]), event([1] * 4), event([1, "1", 1])):
            with pytest.raises(ValueError, match=r"x\d"):
                cut.learn_one(bad)
    np.testing.assert_array_equal(scores, wanted)
    assert cut.snapshot() == whole.snapshot()


@each_solver
@pytest.mark.parametrize("at", [0, 7, 20, 23, 50, 64, 123])
def test_a_snapshot_continues_exactly_from_any_phase(solver, at):
    rows, original, restored = normal_rows(200), small(solver=solver), IncrementalOneClassSVM()
    original.process_many(rows[:at])
    restored.restore(original.snapshot())
    np.testing.assert_array_equal(restored.process_many(rows[at:]), original.process_many(rows[at:]))
    np.testing.assert_array_equal(restored.fit(rows)[1], original.fit(rows)[1])
    assert restored.snapshot() == original.snapshot()


@each_solver
def test_reset_keeps_the_predictors_and_replays_exactly(solver):
    rows, model = normal_rows(700), small(solver=solver, estimation_period=600)
    first = model.process_many(rows), model.fit(rows)[1], model.snapshot()
    model.reset()
    assert (model.num_predictors, model.mu, model.kernel_scale, model.score_threshold) == (3, None, None, 0)
    np.testing.assert_equal((model.process_many(rows), model.fit(rows)[1], model.snapshot()), first)


@pytest.mark.parametrize(("solver", "width"), [("scale-invariant", 70), ("sgd", 5), ("asgd", 1)])
def test_interpreted_and_compiled_agree_exactly(solver, width):
    rows, compiled, plain = normal_rows(90, width), small(solver=solver), small(solver=solver)
    wanted = compiled.process_many(rows), compiled.fit(rows[:15])
    with interpreted():
        np.testing.assert_equal((plain.process_many(rows), plain.fit(rows[:15])), wanted)
    assert plain.snapshot() == compiled.snapshot()


def test_learns_the_moved_row_behind_a_scaler():
    rows, together, apart = normal_rows(120), StandardScaler() | small(), StandardScaler() | small()
    together.process_many(rows)
    apart.learn_many(rows)
    assert together.snapshot() == apart.snapshot()


@each_solver
def test_a_huge_value_is_refused_during_estimation_and_scored_afterwards(solver):
    model, huge = small(solver=solver), event([0, 1e308, -1e308])
    model.learn_many(normal_rows(10) * 1e-5)
    before = model.snapshot()
    with pytest.raises(ValueError, match="x1"):
        model.learn_one(huge)
    assert model.snapshot() == before
    model.learn_many(normal_rows(100) * 1e-5)
    assert np.isfinite([model.process_one(huge), model.process_one(event([0, 0, 0])), model.score_threshold]).all()


@pytest.mark.parametrize("period", [1, 20])
def test_constant_rows_give_neutral_estimates(period):
    model = small(estimation_period=period, kernel_scale_factor=2)
    model.learn_many(np.full((period, 2), 0.1))
    assert (model.mu.tolist(), model.sigma.tolist()) == ([0.1, 0.1], [1, 1])
    assert (model.kernel_scale, model.ridge_strength) == (2, 0.5)


def test_a_long_estimation_samples_all_of_its_rows():
    rows = np.arange(2000.0)[:, None]
    model = small(estimation_period=2000, standardize_data=False)
    model.learn_many(rows)
    assert model.kernel_scale == pytest.approx(2000 * (1 - 0.5**0.5), rel=0.05)


@pytest.mark.parametrize("options", [{}, {"solver": "sgd", "learn_rate_schedule": "constant"}])
def test_recovers_from_a_lasting_shift(options):
    model = preset(**options)
    model.learn_many(normal_rows(5000))
    scores = model.process_many(normal_rows(1500, seed=1) + 6)
    assert scores[0] > -0.3
    assert np.median(scores[1000:]) < -0.9


@each_solver
def test_keeps_the_step_contract(solver):
    check_step(lambda: small(solver=solver), sample_events(150))
