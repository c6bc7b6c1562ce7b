"""A windowed stream keeps its `alert.labels` through what operators do, although it sends no more."""

import json
from contextlib import closing

from tests.seeds.history import learn_from
from tests.support.embedded import INCIDENTS, Site, configure
from tests.worker.feeds.test_merge import START


def settings(**alert):
    pipeline = {"window": {"every": "1m", "grace": "10s"}, "timestamp": "t", "features": {"n": {"aggregate": "count"}}}
    return configure(pipeline | {"alert": alert}, output={"bands": True})


def fleet(start, stop, hosts, team):
    events = ({"host": host, "t": START + 1000 * at, "team": team} for at in range(start, stop, 5) for host in hosts)
    return [(event["host"].encode(), json.dumps(event).encode()) for event in events]


def site_of(team):
    site = Site(settings(labels=["team"]))
    site.feed(fleet(0, 330, "abc", team))
    site.run()
    site.fresh()
    return site


def new_teams(site):
    return {each.get("labels", {}).get("team") for each in map(json.loads, site.fresh()) if each["key"] == "a"}


def test_a_silence_has_them_if_silent_for_is_added_later():
    site = site_of("db")
    site.feed(fleet(330, 900, "bc", "db"))
    site.run(settings(labels=["team"], silent_for="2m"))
    assert [each["labels"] for each in site.records(INCIDENTS) if each["cause"] == "silence"] == [{"team": "db"}]


def test_an_older_history_does_not_replace_them():
    site = site_of("new")
    learn_from(site, fleet(-600, -300, "abc", "old"), replace=True)
    with closing(site.worker()) as worker:
        site.idle(3, worker)
        site.feed(fleet(330, 600, "bc", "new"))
        site.settle(worker)
    assert new_teams(site) == {"new"}


def test_they_do_not_outlive_the_setting():
    site = site_of("old")
    site.feed(fleet(330, 400, "abc", "new"))
    site.run(settings())
    site.fresh()
    site.feed(fleet(400, 600, "bc", "new"))
    site.run()
    assert new_teams(site) == {None}
