"""Live workers, on which only a partition that is provably quiet lets the clock run on."""

import json
from collections import defaultdict
from contextlib import closing
from functools import partial
from unittest.mock import patch

import pytest

from connectors.errors import RetriableError
from connectors.interface import Fetched
from connectors.memory.consumer import MemoryConsumer
from connectors.memory.group import Group
from detector.worker.feeds.feed import Feed
from tests.support.embedded import INCIDENTS, INPUT, Site, configure
from tests.worker.simulation import REMOTE_CALLS

SILENT_FOR, EVERY = 20, 2
HOSTS = [f"h{number}" for number in range(9)]
SILENCE = {"timestamp": "time", "warmup": 10**6, "alert": {"silent_for": SILENT_FOR}}
WINDOWS = {"window": {"every": "10s", "grace": "3s"}, "features": {"n": {"aggregate": "count"}}}
KINDS = {
    "events": {},
    "windows": WINDOWS,
    "merged events": {"key": "host"},
    "merged windows": WINDOWS | {"key": "host"},
}
WITHOUT = configure({"name": "other", "warmup": 10**6}, commit_interval="500ms")


class LiveSite(Site):
    def __init__(self, kind, partitions=2, **settings):
        super().__init__(configure(SILENCE | KINDS[kind] | settings, commit_interval="500ms"), partitions)
        self.is_keyless, self.last_sent = "key" in KINDS[kind], round(1000 * self.clock.time()) - 1000 * EVERY

    def time(self, number):
        return self.last_sent

    def report(self, seconds, *workers, hosts=HOSTS, skews=None):
        """The hosts send in step with the wall clock, for this long."""
        for _ in range(seconds // EVERY):
            self.last_sent += 1000 * EVERY
            times = [self.last_sent + 1000 * (skews or {}).get(host, 0) for host in hosts]
            events = [{"host": host, "time": time, "x": 1, "y": 1} for host, time in zip(hosts, times, strict=True)]
            pairs = [(event["host"].encode(), json.dumps(event).encode()) for event in events]
            (self.scatter if self.is_keyless else self.feed)(pairs)
            rest = max(self.last_sent / 1000 + EVERY - self.clock.time(), 0)
            self.idle(rest, *workers) if workers else self.clock.sleep(rest)

    def counts(self):
        """The sizes that each host's windows had."""
        counts = defaultdict(set)
        for record in self.records():
            counts[record["key"]].add(record.get("window", {}).get("events"))
        return counts

    def assert_unharmed(self, hosts=HOSTS):
        assert [each for each in self.records(INCIDENTS) if each["key"] in hosts] == []
        assert [each for each in self.dead_letters() if json.loads(each["value"])["host"] in hosts] == []
        assert all(self.counts()[host] in ({None}, {10 // EVERY}) for host in hosts), self.counts()


@pytest.mark.parametrize("kind", KINDS)
def test_when_every_producer_stops_each_silence_opens_in_time_and_no_model_is_lost(kind):
    site = LiveSite(kind, streams={"idle_ttl": "40s"})
    with closing(site.worker()) as worker:
        site.report(30, worker)
        stopped = site.last_sent
        site.until(lambda: site.values(INCIDENTS), worker)
        assert site.clock.time() >= stopped / 1000 + SILENT_FOR
        site.idle(stopped / 1000 + SILENT_FOR + 5 - site.clock.time(), worker)
        opened = [(each["key"], each["cause"], each["timestamp"]) for each in site.records(INCIDENTS)]
        assert sorted(opened) == [(host, "silence", stopped + 1000 * SILENT_FOR) for host in HOSTS]
        site.idle(30, worker)
        site.last_sent = round(1000 * site.clock.time())
        site.report(16, worker)
    assert [each.get("reason") for each in site.records(INCIDENTS)].count("recovered") == len(HOSTS)
    assert [each["seen"] for each in site.records()].count(0) == len(HOSTS) and not site.dead_letters()


def through_an_outage(kind, outage):
    """The hosts go on, while the worker is away for ten times `silent_for`."""

    def cut(call):
        if is_cut and call.name in REMOTE_CALLS and not call.done:
            site.clock.sleep(1)
            raise RetriableError("no broker")

    site, is_cut = LiveSite(kind), False
    worker = site.worker(hook=cut)
    site.report(30, worker)
    if outage == "restarted":
        worker.close()
    elif outage != "lagging":
        worker.broker.freeze()
    is_cut = outage == "cut off"
    with patch.object(MemoryConsumer, "_fetch", lambda consumer, limit: Fetched()):
        site.report(10 * SILENT_FOR, *[worker] * (outage in ("cut off", "lagging")))
    is_cut = False
    worker.broker.thaw()
    with closing(site.worker() if outage == "restarted" else worker) as worker:
        site.report(30, worker)
    return site


@pytest.mark.parametrize("kind", ["events", "merged windows"])
@pytest.mark.parametrize("outage", ["restarted", "frozen", "cut off", "lagging"])
def test_a_worker_that_is_away_raises_none(kind, outage):
    site = through_an_outage(kind, outage)
    site.assert_unharmed()
    assert max(each["timestamp"] for each in site.records()) > site.last_sent - 15_000


def test_one_that_ticked_without_having_read_to_the_end_would(monkeypatch):
    monkeypatch.setattr(Feed, "_newly_passed", lambda feed, offset: feed._progress.latest)
    assert len(through_an_outage("events", "lagging").values(INCIDENTS)) == 2 * len(HOSTS)


@pytest.mark.parametrize("kind", ["events", "merged windows"])
@pytest.mark.parametrize("skew", [7200, -7200])
@pytest.mark.parametrize(("hosts", "partitions", "after"), [(9, 2, 20), (2, 1, 0)])
def test_a_host_that_is_two_hours_off_harms_no_other(kind, skew, hosts, partitions, after):
    site = LiveSite(kind, partitions)
    with closing(site.worker()) as worker:
        site.report(after, worker, hosts=HOSTS[:hosts])
        site.report(50, worker, hosts=HOSTS[:hosts], skews={"h0": skew})
    site.assert_unharmed(HOSTS[1:hosts])
    assert max(each["timestamp"] for each in site.records() if each["key"] == "h1") > site.last_sent - 20_000


def rolling_out(site, seconds):
    """For this long, a worker whose config has no pipeline p shares the partitions with one that has it."""
    old = site.worker(name="old")
    site.report(40, old)
    new = site.worker(configure({"name": "other", "key": "host", "warmup": 10**6}, commit_interval="500ms"), "new")
    site.report(seconds, old, new)
    assert all(any(each.topic == INPUT for each in worker.partitions) for worker in (old, new))
    return old, new


@pytest.mark.parametrize("kind", ["merged events", "merged windows"])
def test_a_rollout_that_removes_a_pipeline_raises_nothing_and_its_return_does_again(kind):
    site = limited(kind)
    old, new = rolling_out(site, 3 * SILENT_FOR)
    old.close()
    with closing(new):
        site.report(20, new)
    assert site.values(INCIDENTS) == []
    with closing(site.worker(name="again")) as worker:
        site.report(20, worker)
        site.idle(2 * SILENT_FOR, worker)
    assert {each["key"] for each in site.records(INCIDENTS) if each["cause"] == "silence"} == set(HOSTS)


def test_a_pipeline_goes_on_when_the_rollout_that_removed_it_is_given_up():
    site = LiveSite("merged events", 4)
    old, new = rolling_out(site, 10)
    new.close()
    with closing(old):
        site.report(50, old)
    latest = {each["key"]: each["timestamp"] for each in site.records() if each["pipeline"] == "p"}
    assert latest == dict.fromkeys(HOSTS, site.last_sent)


@pytest.mark.parametrize("kind", ["merged events", "merged windows"])
@pytest.mark.parametrize("is_restored", [False, True])
def test_a_rollout_that_adds_a_pipeline_pages_only_for_a_host_that_really_died(kind, is_restored, monkeypatch):
    monkeypatch.setattr(Group, "rebalance", deal_in_turn)
    site = limited(kind)
    site.feed = partial(feed_in_turn, site)
    if is_restored:
        with closing(site.worker(name="first")) as first:
            site.report(40, first)
    old = site.worker(WITHOUT, "old")
    site.report(20, old)
    with closing(site.worker(name="new")) as new:
        site.report(120, old, new)
        assert site.values(INCIDENTS) == []
        site.report(40, old, new, hosts=HOSTS[1:])
        assert all(any(each.topic == INPUT for each in worker.partitions) for worker in (old, new))
        assert not old.health.stalls() and not new.health.stalls()
        old.close()
        site.report(60, new, hosts=HOSTS[1:])
    assert {each["key"] for each in site.records(INCIDENTS)} == {"h0"}
    assert site.records(INCIDENTS)[-1]["cause"] == "silence"


def rolled_out(site, monkeypatch, backlog=0, **reports):
    """Gives the new worker, once it has replaced one that had no pipeline p."""
    monkeypatch.setattr(Group, "rebalance", deal_in_turn)
    old = site.worker(WITHOUT, "old")
    site.report(10, old)
    site.report(backlog)
    new = site.worker(name="new")
    site.report(30, old, new, **reports)
    old.close()
    return closing(new)


@pytest.mark.parametrize("kind", ["merged events", "merged windows"])
@pytest.mark.parametrize(("backlog", "skew"), [(30, 0), (600, 0), (0, 7200), (0, 10**9)])
def test_neither_a_backlog_nor_a_fast_host_moves_the_end_of_a_rollout(kind, backlog, skew, monkeypatch):
    site = limited(kind)
    site.scatter = lambda pairs: [
        site.feed([each], partition=1 if each[0] == b"h0" else (0, 2, 3)[each[0][1] % 3]) for each in pairs
    ]
    with rolled_out(site, monkeypatch, backlog, skews={"h0": skew}) as new:
        site.report(30, new)
        site.report(30, new, hosts=HOSTS[:-1])
    assert {each["key"] for each in site.records(INCIDENTS)} - {"h0"} == {"h8"}


def test_old_events_that_are_sent_again_are_not_taken_for_those_of_a_rollout(monkeypatch):
    site, skews = limited("merged windows"), dict.fromkeys(HOSTS, -86_400)
    with rolled_out(site, monkeypatch, skews=skews) as new:
        site.scatter = partial(site.feed, partition=0)
        site.report(40, new, skews=skews)
        site.report(30, new, hosts=HOSTS[:-1], skews=skews)
    assert {each["key"] for each in site.records(INCIDENTS)} == {"h8"}


def limited(kind):
    """A window that lacks an event opens an incident."""
    return LiveSite(kind, 4, features={"x": {"aggregate": "sum", "min": 5}} if "windows" in kind else ["x"])


def deal_in_turn(group, partitions):
    """So that every worker has a part of each of its topics."""
    group.generation += 1
    for member in group.members.values():
        member.target = set()
    for partition in partitions:
        if takers := [member for member in group.members.values() if partition.topic in member.topics]:
            takers[partition.partition % len(takers)].target.add(partition)


def feed_in_turn(site, pairs, topic=INPUT, partition=None):
    """As a sticky partitioner does: half a minute to each partition."""
    Site.feed(site, pairs, topic, partition=site.last_sent // 30_000 % 4)


@pytest.mark.parametrize("kind", ["merged events", "merged windows"])
@pytest.mark.parametrize(("lead", "backlog", "partitions"), [(7200, 600, 3), (300, 900, 3), (300, 900, 2)])
def test_a_fast_host_with_an_input_partition_of_its_own_harms_no_other_in_a_backlog(kind, lead, backlog, partitions):
    def scatter(pairs):
        for number, pair in enumerate(pairs):
            site.feed([pair], partition=number and 1 + number % (partitions - 1))

    site = LiveSite(kind, partitions)
    site.scatter = scatter
    site.report(backlog, skews={"h0": lead})
    with closing(site.worker()) as worker:
        site.report(60, worker, skews={"h0": lead})
    site.assert_unharmed(HOSTS[1:])
    for host in HOSTS[1:]:
        assert abs(max(each["timestamp"] for each in site.records() if each["key"] == host) - site.last_sent) < 20_000


@pytest.mark.parametrize("lead", [8, 30, 7200])
def test_hosts_that_are_all_fast_are_believed(lead):
    site = LiveSite("merged windows", 4)
    site.feed = partial(feed_in_turn, site)
    site.report(300, skews=dict.fromkeys(HOSTS, lead))
    with closing(site.worker()) as worker:
        site.report(120, worker, skews=dict.fromkeys(HOSTS, lead))
    site.assert_unharmed()


@pytest.mark.parametrize("kind", ["merged events", "merged windows"])
@pytest.mark.parametrize(
    ("skew", "backlog", "is_sticky"), [(-7200, 300, False), (-62, 900, True), (-7200, 7500, True), (7200, 600, True)]
)
def test_a_host_with_a_wrong_clock_does_not_seem_silent_in_a_backlog(kind, skew, backlog, is_sticky):
    site = LiveSite(kind, 4)
    site.feed = partial(feed_in_turn, site) if is_sticky else site.feed
    site.report(backlog, skews={"h0": skew})
    with closing(site.worker()) as worker:
        site.report(60, worker, skews={"h0": skew})
    site.assert_unharmed(HOSTS[1:])
    assert [each["timestamp"] for each in site.records(INCIDENTS)] == []
