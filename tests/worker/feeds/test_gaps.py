"""A backlog with gaps in its time gives the same output in batches of any size."""

import json
import random
from contextlib import closing

import pytest

from connectors.interface import Offset, Partition
from detector.statelog.writer import LogWriter
from detector.worker.pacing import Pacing
from detector.worker.stages.score import Score
from tests.support.embedded import INCIDENTS, INPUT, NAME, Site, configure, undisturbed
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


@pytest.mark.parametrize("checkpoints", [False, True])
@pytest.mark.parametrize("left", [3, 8])
def test_a_crash_does_not_change_where_time_ends(monkeypatch, left, checkpoints):
    """Three hosts send again an hour after the others, and the worker dies with a few events left."""
    moments = [(i % 10, 5 * i) for i in range(40)] + [(i % 3, 4000 + i) for i in range(12)]
    events = [{"host": f"h{host}", "time": START + 1000 * second, "x": 1} for host, second in moments]
    pairs = [(None, json.dumps(event).encode()) for event in events]
    settings = configure(WINDOW | {"key": "host", "timestamp": "time"})
    monkeypatch.setattr(Pacing, "limit", 3)
    if checkpoints:
        seal = LogWriter.seal
        monkeypatch.setattr(LogWriter, "seal", lambda writer: writer._add_checkpoint() or seal(writer))
    site = Site(settings)
    site.feed(pairs)
    worker = site.worker(name="doomed", stop_at_end=True)
    group, source = site.cluster.group(NAME), Partition(INPUT, 0)
    site.until(lambda: (group.offset(source) or Offset(0)).offset >= len(pairs) - left, worker)
    worker.broker.kill()
    site.run()
    assert site.output() == undisturbed(pairs, settings).output()
