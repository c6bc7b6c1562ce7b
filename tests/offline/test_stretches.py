"""Whatever the settings and the gaps in time, it does not matter where a file is cut into stretches."""

import json
import random

import pytest

from connectors.files import text
from detector.offline import session
from detector.offline.reading import sorting
from tests.scoring.test_scorer import ECHO

START = 1_798_761_600


def random_pipeline(rng, name):
    def maybe(**settings):
        return settings if rng.random() < 0.5 else {}

    pipeline = {"name": name, "key": "host", "timestamp": "time", "warmup": 5, "threshold": {"value": 2}}
    pipeline |= maybe(streams={"idle_ttl": "20m"}) | maybe(where={"zone": "a"})
    pipeline["alert"] = maybe(silent_for="2m") | maybe(labels={"zone": "zone"})
    if rng.random() < 0.4:
        return pipeline | {"window": "1m", "features": {"n": {"aggregate": "count"}, "x": {"aggregate": "mean"}}}
    return pipeline | {"features": {"x": {"as": "delta"}} if rng.random() < 0.3 else ["x"]} | maybe(include=["zone"])


def random_events(rng):
    hosts, time, events = rng.choice([1, 2, 5, 40]), START, []
    for _ in range(rng.choice([60, 600])):
        time += rng.choice([200, 2000, 9000]) if rng.random() < 0.02 else rng.randrange(4)
        skew = rng.choice([-7200, -30, 30, 7200]) if rng.random() < 0.01 else 0
        x = rng.choice([500, "text", None]) if rng.random() < 0.03 else rng.gauss(50, 3)
        events.append({"host": f"h{rng.randrange(hosts)}", "zone": rng.choice("aab"), "time": time + skew, "x": x})
    return events


@pytest.mark.parametrize("seed", range(12))
def test_each_pipeline_gives_the_same(detector, write, tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    config = write("c.yaml", [random_pipeline(rng, name) for name in "pq"], output={"bands": rng.random() < 0.5})
    events = write("e.jsonl", random_events(rng))

    def outcome():
        result = detector("score", config, events, "--incidents", "incidents", "--dead-letters", "letters")
        incidents, letters = ((tmp_path / name).read_text().splitlines() for name in ("incidents", "letters"))
        backtest = detector("backtest", config, events, "--json")
        assert result.status == backtest.status != 2, result.err
        written = [*result.records, *map(json.loads, incidents)]
        return [[each for each in written if each["pipeline"] == name] for name in "pq"], sorted(letters), backtest.out

    whole = outcome()
    monkeypatch.setattr(text, "BLOCK_BYTES", 500)
    for name in "RUN_BYTES", "BLOCK_BYTES", "STRETCH_BYTES":
        monkeypatch.setattr(sorting, name, rng.choice([300, 3000]))
    monkeypatch.setattr(session, "MOST_AT_ONCE", rng.choice([7, 1000]))
    assert outcome() == whole


def test_an_incident_that_expires_catches_what_came_until_then(detector, write):
    pipeline = ECHO | {
        "name": "p",
        "key": "host",
        "timestamp": "time",
        "features": ["x"],
        "streams": {"idle_ttl": "5m"},
    }
    events = [{"host": host, "time": START + 10 * i, "x": 1, "bad": 0} for i in range(200) for host in "ab"]
    events += [{"host": "c", "time": START + 10 * i, "x": 99, "bad": int(i == 20)} for i in range(21)]
    events += [{"host": "c", "time": START + 10 * i, "x": 1, "bad": int(i == 151)} for i in range(150, 200)]
    result = detector("backtest", write("c.yaml", [pipeline]), write("e.jsonl", events), "--label", "bad", "--json")
    [figures] = json.loads(result.out)["pipelines"]
    assert [figures[name] for name in ("incidents", "false_incidents", "periods", "periods_caught")] == [1, 0, 2, 1]
