"""With `key`, an input partition's last events say where time ends. They last as its other state does."""

import json

import numpy as np
import pytest

from connectors.interface import Offset, Partition
from detector.statelog.writer import LogWriter
from detector.streams.entries import ClockInput
from detector.streams.tail import TAIL, Tail
from detector.worker.pacing import Pacing
from tests.operate.test_time_travel import rollback
from tests.support.embedded import INPUT, NAME, Site, configure, undisturbed
from tests.worker.feeds.test_merge import START

PIPELINE = {"window": "1m", "features": {"x": {"aggregate": "max"}}, "key": "host", "timestamp": "time"}


def sent(hosts, seconds):
    events = ({"host": f"h{i % hosts}", "time": START + 1000 * second, "x": 1} for i, second in enumerate(seconds))
    return [(None, json.dumps(event).encode()) for event in events]


ALL, A_FEW_LATER = sent(10, range(0, 200, 5)), sent(3, range(4000, 4012))


@pytest.mark.parametrize("upset", ["crash", "checkpoints", "new setting"])
@pytest.mark.parametrize("left", [3, 8])
def test_a_restart_does_not_change_where_time_ends(monkeypatch, left, upset):
    monkeypatch.setattr(Pacing, "limit", 3)
    if upset == "checkpoints":
        seal = LogWriter.seal
        monkeypatch.setattr(LogWriter, "seal", lambda writer: writer._add_checkpoint() or seal(writer))
    site, pairs = Site(configure(PIPELINE)), ALL + A_FEW_LATER
    site.feed(pairs)
    worker, group = site.worker(name="doomed", stop_at_end=True), site.cluster.group(NAME)
    site.until(lambda: (group.offset(Partition(INPUT, 0)) or Offset(0)).offset >= len(pairs) - left, worker)
    worker.broker.kill()
    settings = configure(PIPELINE | {"alert": {"resolve_after": 3}}) if upset == "new setting" else site.settings
    site.run(settings)
    assert site.output() == undisturbed(pairs, settings).output()


def test_nor_does_a_rollback_into_a_large_batch(monkeypatch):
    monkeypatch.setattr(Pacing, "limit", 10_000)
    site, skipped = Site(configure(PIPELINE)), sent(10, range(200, 300 + TAIL))
    site.feed(ALL + skipped + A_FEW_LATER)
    site.run()
    site.fresh()
    rollback(site, len(ALL), len(ALL + skipped))
    site.run()
    assert site.fresh() == undisturbed(ALL + A_FEW_LATER, site.settings).fresh()


def test_a_checkpoint_that_begins_in_mid_message_leaves_no_hole():
    def entry(part):
        return ClockInput("p", np.arange(400)[part] // 100, np.arange(400)[part], np.zeros(400, int)[part], True)

    tail = Tail().followed_by(entry(slice(300))).followed_by(entry(slice(188, 400)))
    assert tail.timestamps.tolist() == list(range(400))
