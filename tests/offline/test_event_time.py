"""Windows and silence, in `score` and `backtest`."""

import json
import os
import random
import re
from itertools import accumulate
from pathlib import Path

import pytest

from connectors.files import text
from detector.offline import session
from tests.streams.timed import fleet

START = 1798761600
COUNTS = {"name": "counts", "key": "service", "timestamp": "time", "window": {"every": "1m", "grace": "5s"}}
COUNTS |= {"features": {"requests": {"aggregate": "count", "min": 1}}, "alert": {"resolve_after": 1}}
HOSTS = {"name": "hosts", "key": "service", "timestamp": "time", "features": ["ms"], "alert": {"silent_for": "3m"}}


def requests(minutes=30, quiet=range(10, 15), known=(9, 15, 20)):
    """Each service has three a minute, but `b` has none in the quiet minutes."""
    return [
        {"service": service, "time": START + second, "ms": 5, "known": service == "b" and second // 60 in known}
        for second in range(0, 60 * minutes, 20)
        for service in "abc"
        if service != "b" or second // 60 not in quiet
    ]


def test_windows_give_the_same_records_however_the_file_is_ordered_or_cut(detector, write, monkeypatch):
    config = write("c.yaml", [COUNTS, COUNTS | {"name": "slower", "window": "2m"}])
    whole = detector("score", config, write("e.jsonl", requests()))
    counts = [r["window"]["events"] for r in whole.records if (r["pipeline"], r["key"]) == ("counts", "b")]
    assert (counts, whole.err) == ([3] * 9 + [0] * 5 + [3] * 14, "")
    monkeypatch.setattr(text, "BLOCK_BYTES", 300)
    monkeypatch.setattr("detector.offline.reading.sorting.STRETCH_BYTES", 500)
    assert detector("score", config, write("e.jsonl", requests()[::-1])).records == whole.records


def test_a_long_gaps_windows_come_a_few_at_a_time(detector, write, monkeypatch):
    later = [event | {"time": event["time"] + 6 * 3600} for event in requests(5)]
    files = write("c.yaml", [COUNTS]), write("e.jsonl", requests(5) + later)
    whole, sizes = detector("score", *files).records, []
    monkeypatch.setattr("detector.streams.runner.MOST_WINDOWS", 50)
    monkeypatch.setattr(session, "MOST_AT_ONCE", 50)
    monkeypatch.setattr("detector.cli.files.write_json", lambda _, lines: sizes.append(lines.count(b"\n")))
    detector("score", *files)
    assert sum(sizes) == len(whole) > 1000 > 5 * max(sizes)


def test_a_pipes_late_events_are_counted(detector, write, monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(writing, "w") as pipe:
        pipe.writelines(json.dumps(event) + "\n" for event in [*requests(10), requests()[0]])
    with os.fdopen(reading) as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        assert "1 event skipped as late" in detector("score", write("c.yaml", [COUNTS]), "-").err


def test_a_file_shorter_than_its_windows_says_so(detector, write):
    result = detector("score", write("c.yaml", [COUNTS]), write("e.jsonl", requests(1)))
    assert (result.status, "holds no whole window" in result.err) == (1, True)


def test_a_window_is_labelled_by_its_events_and_an_empty_one_by_its_neighbours(detector, write):
    result = detector("backtest", write("c.yaml", [COUNTS]), write("e.jsonl", requests()), "--label", "known", "--json")
    expected = {"records": 84, "anomalies": 5, "incidents": 1, "periods": 2, "periods_caught": 1, "false_incidents": 0}
    assert json.loads(result.out)["pipelines"][0].items() >= expected.items()


def test_silence_is_written_counted_and_drawn(detector, write, tmp_path):
    events = [event for event in requests() if event["service"] != "c" or event["time"] < START + 1200]
    files = write("c.yaml", [HOSTS]), write("e.jsonl", events)
    detector("score", *files, "--incidents", "incidents")
    incidents = map(json.loads, (tmp_path / "incidents").read_text().splitlines())
    assert [(each["key"], each["status"], each["cause"], each["timestamp"] // 1000 - START) for each in incidents] == [
        ("b", "opened", "silence", 580 + 180),
        ("b", "resolved", "silence", 900),
        ("c", "opened", "silence", 1180 + 180),
    ]
    shown = " ".join(detector("backtest", *files, "--label", "known", "--report", "r.html").out.split())
    assert re.search("Incidents 2 in 2 streams Silences 2 .* Periods caught 1 of 2 .* False incidents 1 ", shown)
    assert shown.endswith("b 1 0 75 silence c 1 0 60 silence")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "00:19:40 UTC</td><td>2027-01-01 00:29:40 UTC</td><td>0</td><td>silence" in page


def stamped(moments):
    return [{"service": key, "time": START + second, "ms": 5} for key, second in moments]


@pytest.mark.parametrize("minutes, since, lead", [(30, 0, 7200), (300, 0, 7200), (300, 100, 1200), (30, 20, 300)])
@pytest.mark.parametrize("others", [{}, {"k5": -7200}, {"k5": 3600}])
def test_a_fast_host_does_not_make_the_others_seem_to_stop_first(detector, write, minutes, since, lead, others):
    config = write("c.yaml", [COUNTS, HOSTS | {"streams": {"idle_ttl": "15m"}}])
    right = fleet(12, 0, 60 * minutes, 20)
    wrong = fleet(12, 0, 60 * since, 20, others) + fleet(12, 60 * since, 60 * minutes, 20, others | {"k3": lead})

    def of_the_right(moments):
        result = detector("score", config, write("e.jsonl", stamped(moments)), "--incidents", "incidents")
        incidents = map(json.loads, Path("incidents").read_text().splitlines())
        assert {each["key"] for each in incidents} <= {"k3", *others}
        assert ("clocks seem to be ahead" in result.err) == (moments is not right)
        records = [each for each in result.records if each["key"] not in ("k3", *others)]
        return sorted((r["pipeline"], r["key"], r["timestamp"], r["seen"], r.get("window")) for r in records)

    assert of_the_right(wrong) == of_the_right(sorted(wrong, key=lambda each: each[1])) == of_the_right(right)


@pytest.mark.parametrize("born", [0, 900])
@pytest.mark.parametrize("seed", range(5))
def test_a_host_that_really_outlives_the_others_shows_their_silence(detector, write, seed, born):
    rng = random.Random(seed)
    survivor = [("last", born + second) for second in accumulate(rng.expovariate(1 / 20) for _ in range(200))]
    moments = fleet(5, 0, survivor[-1][1] - 300, 20) + survivor
    result = detector("score", write("c.yaml", [HOSTS]), write("e.jsonl", stamped(moments)), "--incidents", "incidents")
    silent = {each["key"] for each in map(json.loads, Path("incidents").read_text().splitlines())}
    assert silent >= {f"k{number}" for number in range(5)} and "clocks" not in result.err
