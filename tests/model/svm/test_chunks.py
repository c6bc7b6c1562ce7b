"""fit and is_anomaly."""

import numpy as np
import pandas as pd
import pytest

from detector.model import IncrementalOneClassSVM
from detector.model.svm import NotFittedError
from tests.support.svm import SOLVERS, NaiveSvm, normal_rows, small


def hazen(scores):
    return pytest.approx(np.quantile(scores, 0.9, method="hazen"), abs=1e-7)


def test_fit_trains_then_scores_with_the_new_weights_and_threshold():
    rows, model = normal_rows(160), small(shuffle=False)
    assert np.isnan(model.fit(rows[:12])[1]).all()
    naive, window = None, []
    for start, stop in [(12, 30), (30, 60), (60, 65), (65, 150), (150, 160)]:
        flags, scores = model.fit(rows[start:stop])
        naive = naive or NaiveSvm(model, rows[:20])
        trained = rows[max(start, 20) : stop]
        for row in trained:
            naive.train(row)
        window += [naive.score(row) for row in trained]
        assert model.score_threshold == hazen(window[-max(40, len(trained)) :])
        wanted = [naive.score(rows[i]) if i >= 50 else np.nan for i in range(start, stop)]
        assert scores == pytest.approx(wanted, abs=1e-7, nan_ok=True)
        assert flags.tolist() == (scores > model.score_threshold).tolist()
        assert model.num_training_observations == stop - 20
    for row in rows[:50]:
        window.append(model.process_many([row])[0])
        assert model.score_threshold == hazen(window[-40:])


@pytest.mark.parametrize("solver", ["sgd", "asgd"])
def test_fit_steps_a_short_batch_with_the_rows_that_events_left_pending(solver):
    rows, model = normal_rows(27), small(solver=solver)
    model.learn_many(rows[:24])
    model.fit(rows[24:])
    naive = NaiveSvm(model, rows[:20])
    for row in rows[20:]:
        naive.train(row)
    naive.step()
    assert model.is_anomaly(rows)[1] == pytest.approx([naive.score(row) for row in rows], abs=1e-7)


def test_shuffling_changes_the_training_order_but_not_the_output_order():
    rows, shuffled = normal_rows(100), small()
    scores = shuffled.fit(rows)[1][50:]
    np.testing.assert_array_equal(scores, shuffled.is_anomaly(rows[50:])[1])
    assert (scores != small(shuffle=False).fit(rows)[1][50:]).all()


def test_no_contamination_flags_no_training_row():
    flags, scores = (model := IncrementalOneClassSVM(seed=0)).fit(normal_rows(100))
    assert model.score_threshold == scores.max()
    assert not flags.any()


def test_is_anomaly_needs_training_but_not_warmth_and_changes_nothing():
    rows, model = normal_rows(25), small()
    for piece in (rows[:20], rows[20:]):
        with pytest.raises(NotFittedError, match="not fitted"):
            model.is_anomaly(rows)
        model.fit(piece)
    before = model.snapshot()
    assert not model.is_warm
    assert model.is_anomaly(rows, -np.inf)[0].all()
    scores = model.is_anomaly(rows)[1]
    assert model.is_anomaly(rows, score_threshold=np.sort(scores)[-3])[0].sum() == 2
    with pytest.raises(ValueError, match="score_threshold"):
        model.is_anomaly(rows, np.nan)
    assert model.snapshot() == before


@pytest.mark.parametrize("solver", SOLVERS)
def test_incomplete_rows_are_passed_over(solver):
    rows, clean, holed = normal_rows(83), small(solver=solver), small(solver=solver)
    places = [0, 19, 50, 83]
    flags, scores = holed.fit(np.insert(rows, places, [1, np.nan, 1], axis=0))
    wanted_flags, wanted_scores = clean.fit(rows)
    np.testing.assert_equal(
        (flags, scores), (np.insert(wanted_flags, places, 0), np.insert(wanted_scores, places, np.nan))
    )
    holed.fit([[None, 1, 2]])
    assert holed.snapshot() == clean.snapshot()


def test_tables_are_read_by_name():
    rows, by_position, by_name = normal_rows(80), small(), small()
    frame = pd.DataFrame(rows, columns=["c", "a", "b"])
    np.testing.assert_equal(by_name.fit(frame), by_position.fit(rows))
    assert (by_name.predictor_names, by_position.predictor_names) == (["c", "a", "b"], None)
    wanted = by_position.is_anomaly(rows)
    np.testing.assert_equal(by_name.is_anomaly(frame[["a", "b", "c"]].assign(note="text")), wanted)
    np.testing.assert_equal(by_name.is_anomaly(frame.to_dict("list")), wanted)
    assert by_name.score_one(frame.iloc[0].to_dict()) == wanted[1][0]
    with pytest.raises(ValueError, match="no column 'b'"):
        by_name.fit(frame[["a", "c"]])
    with pytest.raises(ValueError, match="first input was a table"):
        by_name.fit(rows)
    with pytest.raises(ValueError, match="first input was a matrix"):
        by_position.is_anomaly(frame)


def test_a_mapping_gives_sorted_names_and_may_hold_booleans_and_nulls():
    model = small(estimation_period=2)
    model.fit({"b": [True, False, True, True], "a": pd.array([4, 6, pd.NA, 0], "Int64"), "c": [1, 1, 1, None]})
    assert (model.predictor_names, model.mu.tolist()) == (["a", "b", "c"], [5, 0.5, 1])


def test_predictor_names_pick_the_columns():
    model = small(predictor_names=["b", "a"], estimation_period=1)
    model.fit(pd.DataFrame({"a": [1], "label": ["x"], "b": [2], "unused": [np.nan]}))
    assert model.mu.tolist() == [2, 1]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([1, "2", 3], "must hold numbers"),
        ([1, None, "2"], "must hold numbers"),
        ([1, 2j, 3], "must hold numbers"),
        ([1, np.inf, np.nan], "row 60, column"),
        ([1, -1e101, 3], "row 60, column"),
        ([1, 10**400, 3], "beyond"),
        ([1, 2], "unequal length"),
    ],
)
def test_a_bad_row_fails_the_whole_call(bad, message):
    rows, model = normal_rows(60).tolist(), small()
    for _ in range(2):
        before = model.snapshot()
        with pytest.raises(ValueError, match=message):
            model.fit([*rows, bad])
        assert model.snapshot() == before
        model.fit(rows)


@pytest.mark.parametrize(("rows", "message"), [(np.ones((2, 4)), "3 columns, got 4"), ([1, 2, 3], "2 dimensions")])
def test_a_wrong_shape_is_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        small(num_predictors=3).fit(rows)


@pytest.mark.parametrize("empty", [[], np.empty((0, 5)), {}, {"a": []}, pd.DataFrame({"a": []})])
def test_no_rows_fix_nothing(empty):
    model = small()
    flags, scores = model.fit(empty)
    assert (flags.shape, flags.dtype, scores.shape) == ((0,), bool, (0,))
    assert model.snapshot() == small().snapshot()
