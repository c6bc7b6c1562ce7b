"""The event clock, seen through the windows that it closes."""

import random

import numpy as np
import pytest

from detector.streams.clock import AGES, Clock
from detector.streams.votes import TICK
from tests.streams.timed import fleet, run

COUNT = {"window": "1m", "features": {"n": {"aggregate": "count"}}}
HOUR, YEAR = 3600, 365 * 86_400


def others(outcome, *odd):
    return sorted(
        (each["key"], each["timestamp"], each["window"]["events"]) for each in outcome.records if each["key"] not in odd
    )


@pytest.mark.parametrize(("keys", "every"), [(1, 10), (1, 600), (3, 60), (40, 10), (40, 60), (40, 3600), (3000, 60)])
def test_events_in_time_order_are_never_late_or_skewed(keys, every):
    moments = fleet(keys, 0, 12 * max(every, 60), every)
    outcome = run(moments, **COUNT)
    assert (outcome.late, outcome.rejected) == (0, [])
    assert sum(each["window"]["events"] for each in outcome.records) > 0.7 * len(moments)


@pytest.mark.parametrize("skew", [2 * HOUR, -2 * HOUR, 300, 72 * YEAR, -57 * YEAR])
@pytest.mark.parametrize(
    ("keys", "odd"), [(3, [0]), (5, [0, 1]), (41, range(20)), (41, [39, 40]), (1001, range(0, 1000, 2))]
)
def test_a_minority_with_a_wrong_clock_harms_no_other(keys, odd, skew):
    names = [f"k{each}" for each in odd]
    moments = fleet(keys, 0, 300, 10) + fleet(keys, 300, 900, 10, dict.fromkeys(names, skew))
    outcome = run(moments, **COUNT)
    assert others(outcome, *names) == others(run(fleet(keys, 0, 900, 10), **COUNT), *names)
    wrong = sum(key in names for key, _ in fleet(keys, 300, 900, 10))
    assert (len(outcome.rejected), outcome.late) == ((wrong, 0) if skew > 0 else (0, wrong))
    assert {each.reason for each in outcome.rejected} <= {"clock_skew"}


@pytest.mark.parametrize("skew", [2 * HOUR, -2 * HOUR, 72 * YEAR, -57 * YEAR])
@pytest.mark.parametrize("place", [0, 1, 100, -1])
@pytest.mark.parametrize("keys", [1, 7])
def test_one_wild_event_changes_no_window(keys, place, skew):
    if keys == 1 and (place, skew) in ((0, -2 * HOUR), (-1, 2 * HOUR)):
        skew *= 10**4  # or it would be the stream's own gap
    moments = fleet(keys, 0, 1800, 10)
    wild = moments.copy()
    wild.insert(len(wild) if place < 0 else place, ("k0", moments[place][1] + skew))
    assert others(run(wild, **COUNT), *["k0"] * (place == 0 and keys > 1)) == others(
        run(moments, **COUNT), *["k0"] * (place == 0 and keys > 1)
    )


def test_a_dead_letter_names_the_skew():
    moments = fleet(3, 0, 600)
    [letter] = run([*moments[:90], ("k1", 300 + 2 * HOUR), *moments[90:]], **COUNT).rejected
    assert "is 2h" in letter.error and letter.position == 90


@pytest.mark.parametrize("survivors", [10, 2, 1])
@pytest.mark.parametrize("size", [1, 37, 10**9])
def test_a_real_jump_is_believed_and_its_events_are_scored(survivors, size):
    after = fleet(survivors, 3 * HOUR, 3 * HOUR + 900)
    outcome = run(fleet(10, 0, 600) + after, size, **COUNT)
    assert (outcome.late, outcome.rejected) == (0, [])
    counts = outcome.values("k0")
    assert [counts[start] for start in (540, 600, 3 * HOUR - 60, 3 * HOUR)] == [[6], [0], [0], [6]]


def test_the_clock_goes_on_when_most_streams_die():
    outcome = run(fleet(10, 0, 600) + fleet(1, 600, 1200), 1, **COUNT)
    closing = next(
        batch for batch in outcome.batches if b"k9" in batch.events.keys and not batch.events.windows[:, 2].all()
    )
    assert closing.events.positions[0] < len(fleet(10, 0, 600)) + 12


def test_a_clock_that_began_on_a_fast_host_comes_back_to_the_majority():
    moments = fleet(["fast"], 0, 900, skews={"fast": 2 * HOUR}) + fleet(
        ["a", "b", "fast"], 900, 2400, skews={"fast": 2 * HOUR}
    )
    outcome = run(moments, **COUNT)
    assert len(outcome.of("a")) > 20 and outcome.late < 10


@pytest.mark.parametrize("seed", range(8))
def test_batch_cuts_change_nothing(seed):
    rng, moments, now = random.Random(seed), [], 0
    for _ in range(1500):
        now += rng.choices([rng.random() * 4, 200, 5000], [300, 2, 1])[0]
        key = rng.choice([f"k{rng.randrange(4)}", f"k{rng.randrange(12)}", f"k{int(now // 300)}"])
        moments.append(
            (key, now + rng.choices([0, -20, -400, 4000], [90, 6, 2, 2])[0], rng.choices([1, 99], [9, 1])[0])
        )
    settings = {
        "features": {"x": {"max": 50}},
        "alert": {"silent_for": "2m"},
        "streams": {"idle_ttl": "10m", "max": 14},
    }
    settings |= {"window": "30s"} if seed % 2 else {}
    whole = run(moments, **settings)
    assert {each.get("reason") for each in whole.incidents} >= {None, "recovered", "silent", "expired"}
    for size in 1, 50:
        cut = run(moments, size, **settings)
        assert cut[2:4] == whole[2:4]
        for ours, theirs in zip(cut[:2], whole[:2], strict=True):
            assert sorted(ours, key=lambda each: each["key"]) == sorted(theirs, key=lambda each: each["key"])


def test_ticks_change_no_age_also_through_a_restore():
    rng, rules = np.random.default_rng(0), (60_000, 20_000, 37_500)
    times = 1000 * np.where(rng.random(1000) < 0.02, 400, rng.integers(8, size=1000)).cumsum()
    keys, ticked, ages = rng.integers(40, size=1000), Clock(rules), []
    for i in range(0, 1000, 2):
        readings = ticked.tell(np.append(TICK, keys[i : i + 2]), np.append(times[i], times[i : i + 2]))
        ticked, ages = Clock(rules, ticked.saved()), [*ages, *readings[1:, AGES].tolist()]
    assert ages == Clock(rules).tell(keys, times)[:, AGES].tolist()
