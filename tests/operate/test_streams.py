"""`streams accept`, `freeze --for` and globs, from the command line."""

import json
import random

import pytest

from detector.errors import ConfigError
from detector.operate.replay import replay
from tests.support.embedded import INCIDENTS, Site, configure

KEYS = "web-1", "web-2", "db[1]", "db1"
PIPELINE = {"features": ["x"], "steps": ["auto"], "warmup": 64, "threshold": {"false_alarm_rate": 1e-5}}


@pytest.fixture(params=[{}, {"key": "host", "alert": {"silent_for": "10m"}}], ids=["direct", "repartitioned"])
def site(request):
    site = Site(configure(PIPELINE | request.param), step=15_000)
    send(site, 200)
    return site


def send(site, minutes, raised=(), keys=KEYS):
    """Gives the incident records that follow. Each key reports once a minute."""
    rng, start = random.Random(site.fed), site.fed
    events = [{"host": key, "x": rng.gauss(50 + 100 * (key in raised), 1)} for _ in range(minutes) for key in keys]
    times = [site.time(start + len(KEYS) * (number // len(keys))) for number in range(len(events))]
    site.feed([(event["host"].encode(), json.dumps(event).encode()) for event in events], timestamps=times)
    site.fed = start + len(KEYS) * minutes
    site.run()
    return sorted((each["key"], each.get("reason", each["cause"])) for each in map(json.loads, site.fresh(INCIDENTS)))


def assert_replays_exactly(site):
    records = []
    replay(site.operator(), site.time(0), None, records.extend)
    assert sorted(records) == sorted(site.values())


def frozen(detector):
    listed = map(json.loads, detector("streams list CONFIG").splitlines())
    return sorted(each["key"] for each in listed if each["frozen"])


def test_accept_resolves_the_incident_and_the_new_level_is_normal(site, detector):
    assert send(site, 20, raised=KEYS) == [(key, "anomaly") for key in sorted(KEYS)]
    detector("streams accept CONFIG web-*")
    site.fresh()
    assert send(site, 40, raised=KEYS) == [("web-1", "accepted"), ("web-2", "accepted")]
    assert {each["key"] for each in map(json.loads, site.fresh()) if "incident" in each} == {"db[1]", "db1"}
    assert_replays_exactly(site)


def test_maintenance_opens_nothing_learns_nothing_and_ends_by_itself(site, detector):
    def learned():
        return json.loads(detector("streams show CONFIG web-1"))["learned"]

    before = learned()
    assert 'freeze "web-*" for 30m:' in detector("streams freeze CONFIG web-* --for 30m")
    assert send(site, 28, raised=["web-1", "web-2", "db1"]) == [("db1", "anomaly")]
    assert learned() == before and frozen(detector) == ["web-1", "web-2"]
    assert send(site, 5, raised=["web-1", "db1"]) == [("web-1", "anomaly")]
    assert frozen(detector) == []
    assert_replays_exactly(site)


@pytest.mark.parametrize("site", [{"alert": {"silent_for": "10m"}}], indirect=True)
def test_a_silence_during_maintenance_counts_from_its_end(site, detector):
    detector("streams freeze CONFIG web-* --for 30m")
    assert send(site, 36, keys=KEYS[2:]) == []
    assert send(site, 10, keys=KEYS[1:]) == [("web-1", "silence")]


@pytest.mark.parametrize("site", [{"alert": {"silent_for": "10m"}}], indirect=True)
def test_a_whole_fleet_can_be_silent_during_maintenance(site, detector):
    assert send(site, 1, keys=[*KEYS, *(f"rack-{number}" for number in range(1200))]) == []
    detector("streams freeze CONFIG rack-* --for 30m")
    assert send(site, 30) == []


@pytest.mark.parametrize("site", [{}], indirect=True)
def test_a_key_that_looks_like_a_glob_stands_for_itself(site, detector):
    detector("streams freeze CONFIG db[1]")
    site.run()
    assert frozen(detector) == ["db[1]"]
    detector("streams reset CONFIG db* --yes")
    site.run()
    assert len(detector("streams list CONFIG").splitlines()) == 2
    for length in "0s", "soon":
        with pytest.raises(ConfigError, match="--for"):
            detector(f"streams freeze CONFIG web-1 --for {length}")
