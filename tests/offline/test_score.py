import json
import os
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest

from connectors.files import text as source
from detector.model import OnlineIsolationForest
from detector.transform import StandardScaler

FOREST = {"num_trees": 4, "window_size": 64}
HOSTS = {
    "name": "hosts",
    "features": ["cpu", "memory"],
    "steps": ["standard_scaler", {"online_isolation_forest": FOREST}],
    "warmup": 20,
    "threshold": {"value": 0.6},
}
EVENTS = [
    {"host": f"web-{i % 3}", "time": 1798761600 + i, "cpu": cpu, "memory": memory}
    for i, (cpu, memory) in enumerate(np.random.default_rng(0).normal(50, 5, (300, 2)).tolist())
]


def table(events, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in [events[0], *map(dict.values, events)])


def test_scores_equal_those_of_the_python_calls(detector, write):
    result = detector("score", write("c.yaml", [HOSTS]), write("e.csv", table(EVENTS)), "--key", "host")
    assert (result.status, result.err) == (0, "")
    assert [(r["offset"], r["key"], r["seen"]) for r in result.records] == [
        (i, f"web-{i % 3}", i // 3) for i in range(300)
    ]
    assert {(r["topic"], r["partition"], r["timestamp"]) for r in result.records} == {(None, None, None)}
    model, expected = StandardScaler() | OnlineIsolationForest(**FOREST, seed=0), []
    for event in EVENTS[1::3]:
        features = {name: event[name] for name in ("cpu", "memory")}
        expected.append(model.score_one(features) if len(expected) >= 70 else None)
        model.learn_one(features)
    assert [r["score"] for r in result.records[1::3]][70:] == expected[70:]


def test_every_format_gives_the_same_bytes(detector, write):
    pipeline = HOSTS | {"key": "host", "timestamp": "time", "include": ["cpu"]}
    config = write("c.yaml", [pipeline])
    expected = detector("score", config, write("e.jsonl", EVENTS))
    assert len(expected.records) == 300
    assert detector("score", config, write("e.csv", table(EVENTS))) == expected
    assert detector("score", config, write("e.txt", table(EVENTS, ";").replace(".", ","))) == expected

    features = {"cpu": "fields.cpu", "memory": "fields.memory"}
    config = write("c.yaml", [HOSTS | {"features": features, "key": "tags.host", "timestamp": "timestamp"}])
    lines = "".join("m,host={host} cpu={cpu},memory={memory} {time}000000000\n".format(**event) for event in EVENTS)
    records = detector("score", config, write("e.txt", lines)).records
    assert records == [{name: value for name, value in r.items() if name != "fields"} for r in expected.records]


def test_the_order_of_several_pipelines_does_not_depend_on_batches(detector, write, monkeypatch):
    config = write("c.yaml", [HOSTS | {"name": "z", "where": {"host": "web-1"}}, HOSTS])
    events = write("e.jsonl", EVENTS)
    whole = detector("score", config, events)
    assert [(r["offset"], r["pipeline"]) for r in whole.records[:4]] == [
        (0, "hosts"),
        (1, "z"),
        (1, "hosts"),
        (2, "hosts"),
    ]
    monkeypatch.setattr(source, "BLOCK_BYTES", 700)
    monkeypatch.setattr("detector.offline.reading.sorting.MOST_GATHERED", 2)
    assert detector("score", config, events) == whole


@pytest.mark.parametrize(("after_the_gap", "silences"), [(1, 0), (2, 3), (30, 3)])
def test_a_gap_costs_no_record(detector, write, tmp_path, after_the_gap, silences):
    pipeline = HOSTS | {"key": "host", "timestamp": "time", "include": ["cpu"], "alert": {"silent_for": "2m"}}
    events = EVENTS[:-after_the_gap] + [each | {"time": each["time"] + 9000} for each in EVENTS[-after_the_gap:]]
    config, path = write("c.yaml", [pipeline]), write("e.jsonl", events)
    result = detector("score", config, path, "--incidents", "incidents")
    assert [record["fields"]["cpu"] for record in result.records] == [event["cpu"] for event in events]
    incidents = map(json.loads, (tmp_path / "incidents").read_text().splitlines())
    assert len({each["key"] for each in incidents if each["cause"] == "silence"}) == silences
    assert detector("backtest", config, path).status == 0


def test_emit_anomalies_is_honoured(detector, write):
    pipeline = HOSTS | {"features": {"cpu": {"max": 60}}, "threshold": {"value": 2}}
    result = detector("score", write("c.yaml", [pipeline], output={"emit": "anomalies"}), write("e.jsonl", EVENTS))
    assert [r["offset"] for r in result.records] == [i for i, event in enumerate(EVENTS) if event["cpu"] > 60] != []


def test_rejections_are_summed_up_and_kept(detector, write, tmp_path):
    events = write("e.csv", "Hosts\ncpu,memory\n1,2\n\nhigh,2\n1,\n1,2,3\nlow,2\n3,4\n")
    result = detector("score", write("c.yaml", [HOSTS]), events, "--dead-letters", "bad.jsonl")
    assert result.status == 0
    assert [(r["offset"], r["seen"]) for r in result.records] == [(0, 0), (5, 1)]
    notes = [json.loads(line)["message"] for line in result.err.splitlines()]
    assert len(notes) == 3
    assert all(part in notes[0] for part in ("2 events rejected", "first on line 5", "cpu"))
    letters = [json.loads(line) for line in (tmp_path / "bad.jsonl").read_text().splitlines()]
    assert [(d["line"], d["value"]) for d in letters] == [(5, "high,2"), (6, "1,"), (7, "1,2,3"), (8, "low,2")]
    assert "memory" in letters[1]["error"]
    assert letters[2]["reason"] == "malformed_row"


def test_dead_letters_that_find_no_room_are_named(detector, write):
    result = detector("score", write("c.yaml", [HOSTS]), write("e.jsonl", [{}]), "--dead-letters", "/dev/full")
    assert (result.status, result.err) == (1, "error: cannot write /dev/full: No space left on device\n")


@pytest.mark.parametrize("name", ["e.jsonl", "e.csv"])
@pytest.mark.parametrize(
    ("change", "outcome"),
    [({"features": ["load"]}, "was rejected"), ({"where": {"host": "db"}}, "matched no pipeline")],
)
def test_scoring_nothing_fails_and_names_the_fields(detector, write, name, change, outcome):
    events = write(name, table(EVENTS) if name == "e.csv" else EVENTS)
    result = detector("score", write("c.yaml", [HOSTS | change]), events)
    assert (result.status, result.out) == (1, "")
    assert all(word in result.err.splitlines()[-1] for word in (outcome, "host", "time", "cpu", "memory"))


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        ({"alert": {"for": "5m"}}, ["e.jsonl"], "timestamp: PATH"),
        ({}, ["absent.csv"], "there is no file absent.csv"),
        ({}, ["e.jsonl", "--key", "a..b"], "--key"),
        ({}, ["e.jsonl", "--dead-letters", "e.jsonl"], "would be overwritten"),
        ({}, ["e.jsonl", "--dead-letters", "absent/bad.jsonl"], "a folder that exists"),
    ],
)
def test_bad_usage_exits_2(detector, write, change, arguments, message):
    events = write("e.jsonl", EVENTS)
    result = detector("score", write("c.yaml", [HOSTS | change]), *arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert events.read_text().count("\n") == 300


def test_a_live_pipe_is_answered_line_by_line_and_may_be_closed(write):
    command = [sys.executable, "-m", "detector", "score", write("c.yaml", [HOSTS]), "-"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        process.stdin.write(b"cpu,memory\n")
        for offset in range(3):
            process.stdin.write(b"1,2\n")
            assert json.loads(process.stdout.readline())["offset"] == offset
        process.stdout.close()
        process.stdin.write(b"1,2\n")
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_terminal_gets_a_progress_bar(detector, write, monkeypatch):
    screen, terminal = os.openpty()
    with (
        os.fdopen(terminal, "w") as stderr,
        os.fdopen(screen, "rb", buffering=0) as shown,
        monkeypatch.context() as patch,
    ):
        patch.setenv("TERM", "xterm")
        patch.setattr(sys, "stderr", stderr)
        assert len(detector("score", write("c.yaml", [HOSTS]), write("e.jsonl", EVENTS)).records) == 300
        text = b""
        while b"\x1b[?25h" not in text:  # The cursor is shown again once the bar has gone.
            text += shown.read(65536)
    assert b"300 events" in text


def test_a_config_that_chooses_by_topic_can_be_given_one(detector, write):
    config, events = write("c.yaml", [HOSTS | {"where": {"$topic": "metrics"}}]), write("e.csv", table(EVENTS))
    records = detector("score", config, events, "--topic", "metrics").records
    assert [record["topic"] for record in records] == [None] * 300
    assert detector("backtest", config, events, "--topic", "metrics").status == 0
    assert detector("score", config, events, "--topic", "other").status == 1


@pytest.mark.parametrize("encoding", ["nonsense", "base64"])
def test_an_unknown_encoding_is_bad_usage(detector, write, encoding):
    result = detector("score", write("c.yaml", [HOSTS]), write("e.jsonl", EVENTS), "--encoding", encoding)
    assert result.status == 2
    assert "not a text encoding" in result.err


def test_the_version_is_shown(detector):
    assert detector("--version") == (0, f"stream-detector {version('stream-detector')}\n", "")


def test_incidents_are_written_in_the_events_order(detector, write, tmp_path):
    limited = HOSTS | {"threshold": {"value": 2}, "alert": {"resolve_after": 1}, "key": "host"}
    config = write("c.yaml", [limited | {"name": name, "features": {name: {"max": 60}}} for name in ("cpu", "memory")])
    records = detector("score", config, write("e.jsonl", EVENTS), "--incidents", "incidents.jsonl").records
    incidents = list(map(json.loads, (tmp_path / "incidents.jsonl").read_text().splitlines()))
    opened = [each["incident"] for each in incidents if each["status"] == "opened"]
    assert opened == list(dict.fromkeys(record["incident"] for record in records if record["anomaly"]))
    assert len(opened) == len(incidents) / 2 > 5


def test_no_control_code_reaches_a_terminal(detector, write, monkeypatch):
    codes = "\x1b[2J\x9b2J\x7f"
    pipeline = HOSTS | {"key": "host", "features": {codes: "cpu"}}
    events = write(f"e{codes}.csv", f"host,cpu\n{codes},1\na,{codes}\nTotal,1\n")
    monkeypatch.setattr(sys.stdout.buffer, "isatty", lambda: True, raising=False)
    good = detector("score", write("c.yaml", [pipeline]), events)
    bad = detector("score", write("c.yaml", [pipeline | {"where": {"host": "x"}}]), events)
    assert (good.records[0]["key"], bad.status) == (codes, 1)
    logged = [json.loads(line)["message"] for line in good.err.splitlines()]
    assert len(logged) == 2
    assert "".join([good.out, bad.err, *logged]).replace("\n", "").isprintable()


def test_a_column_that_no_header_has_is_named(detector, write):
    result = detector("score", write("c.yaml", [HOSTS | {"include": "rack"}]), write("e.csv", "cpu,memory\n1,2\n"))
    assert (result.status, "e.csv has no column named 'rack'" in result.err) == (0, True)


def test_check_prints_no_control_code(detector, write):
    pipeline = HOSTS | {"features": {"\x1b[2J\x9b2J": "cpu"}, "timestamp": "time"}
    good = detector("check", write("c.yaml", [pipeline]))
    bad = detector("check", write("c.yaml", [pipeline | {"\x1b[2J": 1}]))
    assert (good.status, bad.status) == (0, 2) and r"\x1b[2J\x9b2J" in good.out
    assert (good.out + bad.err).replace("\n", "").isprintable()


@pytest.mark.parametrize("command", ["check", "run", "score"])
def test_a_step_that_would_mix_keys_up_is_refused(detector, write, command, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    pipeline = {"name": "p", "features": {"a": "cpu"}, "steps": ["tests.scoring.test_trial:OmitsAField"]}
    online = {"kafka": {"bootstrap.servers": "127.0.0.1:1"}, "input": {"topics": ["i"]}, "output": {"topic": "o"}}
    config = write("c.yaml", [pipeline], **online, http={"listen": None})
    result = detector(command, config, *[write("e.jsonl", EVENTS)] * (command == "score"))
    assert (result.status, result.err.count("\n")) == (2, 3) and "keys would share it" in result.err
