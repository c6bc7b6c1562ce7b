import json
import math
import random
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from detector.windows.kernel import MOST_EMPTY
from tests.scoring.fleet import START
from tests.streams.timed import fleet, run

NAMES = "count", "sum", "mean", "min", "max", "last", "p1", "p50", "p99", "p99.9"
EVERY_KIND = {"window": "1m", "features": {name: {"path": "x", "aggregate": name} for name in NAMES}}
DRAWS = {
    "latencies": lambda rng, n: rng.lognormal(3, 1.5, n),
    "negative": lambda rng, n: -1 - rng.exponential(1e6, n),
    "ties and zeros": lambda rng, n: rng.integers(0, 4, n) * 1.0,
    "wild ones": lambda rng, n: np.where(rng.random(n) < 0.02, 1e40, rng.uniform(1e-9, 2e-9, n)),
}


def requests(values, sizes, rng):
    times = np.concatenate([np.sort(rng.choice(60_000, size, False)) / 1000 + 60 * i for i, size in enumerate(sizes)])
    return [("a", time, value) for time, value in zip(times.tolist(), values.tolist(), strict=True)]


@pytest.mark.parametrize("draw", DRAWS)
def test_aggregates_agree_with_pandas(draw):
    rng, sizes = np.random.default_rng(0), [5, 1, 2, 3, 10, 200, 20_000, 50, 50]
    moments = requests(DRAWS[draw](rng, sum(sizes)), sizes, rng)
    found = run(moments, **EVERY_KIND).values("a")
    frame = pd.DataFrame(moments, columns=["key", "time", "x"])
    assert list(found) == [60.0 * each for each in range(1, 8)]
    for start, values in found.items():
        x = frame.x[frame.time // 60 == start // 60]
        assert values[:6] == pytest.approx(
            [len(x), math.fsum(x), math.fsum(x) / len(x), x.min(), x.max(), x.iloc[-1]], rel=1e-15
        )
        assert values[6:] == pytest.approx(x.quantile([0.01, 0.5, 0.99, 0.999]).tolist(), rel=0.016)


def test_a_sum_keeps_what_cancellation_would_lose():
    for values in ([1e20, 1.5, -1e20], [5e-324, 5e-324, 0.0], [1e308, 1e308, -1e308], [-0.1] * 10):
        moments = [("a", 0), *(("a", 60, value) for value in values), *fleet(["a"], 120, 300)]
        assert run(moments, **EVERY_KIND).values("a")[60][1] == float(sum(map(Fraction, values)))


@pytest.mark.parametrize("count", [1, 20, 1024, 1025, 5000, 20_000, 200_000])
def test_distinct_is_exact_for_few_and_within_5_percent_for_many(count):
    hashes = np.random.default_rng(count).integers(1 << 52, size=count).astype(float).tolist()
    moments = [("a", 0), *(("a", 60, value) for value in hashes + hashes[::3]), *fleet(["a"], 120, 300)]
    found = run(moments, window="1m", features={"u": {"aggregate": "distinct"}}).values("a")
    assert found[60] == pytest.approx([count], rel=0.04 * (count > 1024)) and found[120] == [1]


@pytest.mark.parametrize("seed", range(4))
def test_the_order_within_a_window_changes_no_byte(seed):
    rng = random.Random(seed)
    moments = [
        (f"k{rng.randrange(6)}", rng.randrange(1200), rng.choice([-0.0, 0.0, rng.lognormvariate(0, 9)]))
        for _ in range(9000)
    ]
    shuffled = sorted(moments, key=lambda each: (each[1] // 60, rng.random()))
    ordered, mixed = run(sorted(moments, key=lambda each: each[1]), **EVERY_KIND), run(shuffled, 700, **EVERY_KIND)
    assert len(mixed.records) == 6 * 18 and mixed[:4] == ordered[:4]
    assert all(repr(mixed.values(f"k{key}")) == repr(ordered.values(f"k{key}")) for key in range(6))


def test_a_record_names_its_window_and_the_partial_ones_give_none():
    outcome = run(fleet(1, 30, 400), **EVERY_KIND)
    assert [each["window"] for each in outcome.records] == [
        {"start": START + 60_000 * i, "end": START + 60_000 * (i + 1), "events": 6} for i in range(1, 6)
    ]
    assert [(each["seen"], each["timestamp"], each["offset"]) for each in outcome.records[:1]] == [
        (0, START + 120_000, None)
    ]


@pytest.mark.parametrize(("size", "ticks"), [(10**9, False), (1, False), (1, True), (7, True)])
def test_a_window_has_the_labels_of_its_own_last_event(size, ticks):
    """Not those of an event in the grace after it, or of a late one."""
    own = [("a", time) for time in (0, 70, 110, 125, 115, 140, 65, 310)]
    moments = fleet(["b", "c"], 0, 420, 5)
    for moment, sent in zip(own, (0, 70, 110, 125, 130, 140, 190, 310), strict=True):
        moments.insert(moments.index(("b", sent)), moment)
    outcome = run(moments, size, ticks, **EVERY_KIND, alert={"labels": ["at"]})
    windows = [pair for each in outcome.batches for pair in zip(each.events.keys, each.events.labels, strict=True)]
    assert outcome.late == 1
    assert [json.loads(labels)["at"] for key, labels in windows if key == b"a"] == ["115", "140", "140", "140", "310"]


def test_an_event_is_late_only_after_the_grace():
    moments = fleet(3, 0, 600, 5)
    for delay, late in ((20, 0), (45, 1)):
        place = next(i for i, (_, time) in enumerate(moments) if time >= 300 + delay)
        outcome = run([*moments[:place], ("k0", 299), *moments[place:]], **EVERY_KIND)
        assert (outcome.late, outcome.values("k0")[240][0]) == (late, 13 - late)


def test_empty_windows_are_scored_until_the_stream_rests():
    end = 60 * (MOST_EMPTY + 100)
    outcome = run(
        fleet(["a", "b"], 0, 120) + fleet(["b"], 120, end, 60) + fleet(["a", "b"], end + 30, end + 300), **EVERY_KIND
    )
    windows = outcome.values("a")
    assert list(windows) == [*range(60, 60 * (MOST_EMPTY + 2), 60), *range(end, end + 240, 60)]
    assert windows[120][:2] == [0, 0] and np.isnan(windows[120][2:]).all()
    assert [each["seen"] for each in outcome.of("a")] == list(range(len(windows)))


def test_a_counter_gives_its_rate():
    moments = [("a", second, 7.0 * second) for second in range(0, 600, 15)]
    outcome = run(moments, window="1m", features={"x": {"as": "rate", "max": 1}})
    assert {each["why"][0]["value"] for each in outcome.records if each["anomaly"]} == {7.0}


def test_a_leap_closes_its_windows_a_bounded_number_at_a_time(monkeypatch):
    moments = fleet(20, 0, 300) + fleet(20, 40_000, 40_300)
    whole = run(moments, **EVERY_KIND)
    monkeypatch.setattr("detector.streams.runner.MOST_WINDOWS", 500)
    bounded = run(moments, **EVERY_KIND)
    assert bounded.records == whole.records and max(len(batch.events) for batch in bounded.batches) <= 500 < len(
        whole.records
    )
