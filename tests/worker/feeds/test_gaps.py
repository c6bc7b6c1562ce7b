"""A backlog with gaps in its time gives the same output in batches of any size."""

import json
import random
from contextlib import closing

import pytest

from detector.worker.pacing import Pacing
from detector.worker.stages.score import Score
from tests.support.embedded import INCIDENTS, Site, configure
from tests.worker.feeds.test_merge import START

WINDOW = {"window": "1m", "features": {"x": {"aggregate": "max"}}}


def backlog(rng):
    time = START
    for _ in range(400):
        time += 1000 * (rng.choice([200, 400, 2000]) if rng.random() < 0.02 else rng.randrange(8))
        event = {"host": f"h{rng.randrange(40)}", "time": time, "x": rng.random(), "y": 1}
        yield event["host"].encode(), json.dumps(event).encode()


@pytest.mark.parametrize("window", [{}, WINDOW], ids=["events", "windows"])
@pytest.mark.parametrize("key", [None, "host"])
@pytest.mark.parametrize("seed", range(2))
def test_the_size_of_batches_changes_nothing(monkeypatch, seed, key, window):
    timed = {"key": key, "timestamp": "time", "alert": {"silent_for": "2m"}, "streams": {"idle_ttl": "5m"}}
    pairs, sites = list(backlog(random.Random(seed))), []
    for limit in 1000, 37, 3:
        monkeypatch.setattr(Pacing, "limit", limit)
        sites.append(site := Site(configure(timed | window)))
        site.feed(pairs)
        site.run()
    assert any(each.get("reason") == "expired" for each in sites[0].records(INCIDENTS))
    assert sites[0].output() == sites[1].output() == sites[2].output()


@pytest.mark.parametrize("key", [None, "host"])
def test_a_small_batch_does_not_make_the_clock_decide_early(monkeypatch, key):
    """All hosts pause for an hour. The first that is back seems fast, until the others are heard."""
    seconds = [*range(100), *range(3600, 3701)]
    events = [{"host": f"h{second % 10}", "time": START + 1000 * second, "x": 1} for second in seconds]
    pairs = [(event["host"].encode(), json.dumps(event).encode()) for event in events]
    site = Site(configure(WINDOW | {"key": key, "timestamp": "time"}))
    with closing(site.worker()) as worker:
        site.feed(pairs[:100])
        site.settle(worker)
        endings, ready = [], Score.ready
        monkeypatch.setattr(Score, "ready", lambda *args: endings.append(args[2]) or ready(*args))
        monkeypatch.setattr(Pacing, "limit", 3)
        site.feed(pairs[100:])
        site.settle(worker)
    assert set(endings) == {None} and site.dead_letters() == []
