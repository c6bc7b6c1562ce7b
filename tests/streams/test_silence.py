from operator import itemgetter

import numpy as np
import pytest

from tests.scoring.fleet import START
from tests.streams.timed import fleet, run

SILENT = {"alert": {"silent_for": "10m"}}


def story(outcome, key):
    return [
        (each["cause"], each.get("reason"), (each["timestamp"] - START) / 1000)
        for each in outcome.incidents
        if each["key"] == key
    ]


@pytest.mark.parametrize("others", [0, 1, 30])
def test_it_is_stamped_by_the_last_event_and_the_next_resolves_it(others):
    own = [("a", second) for second in (*range(0, 6000, 60), *range(9000, 12_000, 60))]
    outcome = run(sorted(own + fleet(others, 0, 12_000, 60), key=lambda each: each[1]), **SILENT)
    assert (
        story(outcome, "a") == [("silence", None, 5940 + 600), ("silence", "recovered", 9000)]
        and len(outcome.incidents) == 2
    )
    opened, resolved = outcome.incidents
    assert opened["incident"] == resolved["incident"] == f"p/a/{START + 6540_000}/silence"
    assert (opened["last_seen"], opened["offset"], resolved["opened_at"]) == (
        START + 5940_000,
        None,
        opened["timestamp"],
    )


@pytest.mark.parametrize(("gap", "count"), [(599, 0), (600, 2)])
def test_a_gap_counts_even_if_the_clock_lags_behind_it(gap, count):
    moments = [("a", 3000), ("a", 3000 + gap), *fleet(20, 0, 4000, 60)]
    assert len(run(sorted(moments, key=lambda each: each[1]), **SILENT).incidents) == count


@pytest.mark.parametrize("skew", [7200, -7200])
def test_a_host_with_a_wrong_clock_is_not_silent_while_it_sends(skew):
    outcome = run(fleet(5, 0, 20_000, 60, {"k3": skew}), **SILENT)
    assert outcome.incidents == [] and len(outcome.records) == len(fleet(5, 0, 20_000, 60))


def test_a_stream_that_dies_in_an_incident_does_not_stay_in_it():
    moments = [("a", 0, 1), ("a", 60, 99), *fleet(3, 60, 2000, 60)]
    outcome = run(moments, features={"x": {"max": 50}}, **SILENT)
    assert story(outcome, "a") == [("limit", None, 60), ("limit", "silent", 660), ("silence", None, 660)]


@pytest.mark.parametrize(("grace", "idle_ttl"), [("1s", None), ("30s", "200s")])
def test_ticks_do_not_change_which_windows_come_before_a_silence_or_an_expiry(grace, idle_ttl):
    keys = np.random.default_rng(0).choice(16, size=1500, p=np.repeat([0.119, 0.006], 8))
    moments = [(f"k{key}", second) for second, key in enumerate(keys)]
    settings = {
        "window": {"every": "9s", "grace": grace},
        "features": {"n": {"aggregate": "count", "min": 1}},
        "alert": {"silent_for": "25s", "resolve_after": 1},
        "streams": {"idle_ttl": idle_ttl},
    }
    plain, ticked = run(moments, **settings), run(moments, size=7, ticks=True, **settings)
    by_key = itemgetter("key")
    assert sorted(ticked.records, key=by_key) == sorted(plain.records, key=by_key)
    assert sorted(ticked.incidents, key=by_key) == sorted(plain.incidents, key=by_key)


@pytest.mark.parametrize("seed", range(4))
def test_ticks_within_gaps_do_not_change_when_streams_expire(seed):
    rng = np.random.default_rng(seed)
    steps = np.where(rng.random(1000) < 0.02, rng.choice([200, 400, 2000], 1000), rng.integers(8, size=1000))
    moments = [(f"k{key}", second) for key, second in zip(rng.integers(40, size=1000), steps.cumsum(), strict=True)]
    settings = {"alert": {"silent_for": "2m"}, "streams": {"idle_ttl": "5m"}}
    plain, ticked = run(moments, **settings), run(moments, size=1, ticks=True, **settings)
    assert sum(each.get("reason") == "expired" for each in plain.incidents) > 20
    assert ticked.records == plain.records


def test_empty_windows_open_nothing_more_during_a_silence():
    moments = fleet(["a", "b"], 0, 600) + fleet(["b"], 600, 3000) + fleet(["a", "b"], 3000, 6000)
    outcome = run(moments, window="1m", features={"n": {"aggregate": "count", "min": 1}}, **SILENT)
    assert [each[:2] for each in story(outcome, "a")][:4] == [
        ("limit", None),
        ("limit", "silent"),
        ("silence", None),
        ("silence", "recovered"),
    ]
    assert story(outcome, "a")[-1][1] == "recovered" and story(outcome, "b") == []


def test_a_muted_or_expired_stream_raises_none():
    moments = [*fleet(3, 0, 3000, 60), ("a", 3000), *fleet(3, 3000, 6000, 60)]
    assert run(moments, alert={"silent_for": "10m", "mute": "a"}).incidents == []
    assert run(moments, streams={"idle_ttl": "5m"}, **SILENT).incidents == []


@pytest.mark.parametrize("others", [5, 40])
def test_a_stream_heard_just_after_an_outage_has_its_whole_time_to_live(others):
    def has_expired(seconds):
        moments = [*fleet(others, 0, 300), ("idle", 9000), *fleet(others, 9000, 9000 + seconds)]
        outcome = run(moments, alert={"silent_for": "2m"}, streams={"idle_ttl": "20m"})
        return any(each.get("reason") == "expired" for each in outcome.incidents)

    assert not has_expired(1200) and has_expired(1400)
