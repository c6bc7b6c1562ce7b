"""A custom step that raises is named, and costs no window but the one on which it does."""

import json

import pytest

from detector.component import Model, Vector, learned
from tests.scoring.test_scorer import ECHO, Echo

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")

REFUSED, BROKEN = -1, -2
START, HOSTS = 1_798_761_600, 40
WINDOWED = {"name": "p", "key": "host", "timestamp": "time", "window": "40s", "features": {"x": {"aggregate": "max"}}}


class Impatient(Echo):
    def learn_one(self, x):
        if x["x"] == BROKEN:
            raise TimeoutError


class CompiledEcho(Model):
    count: int = learned()

    def score(self, x: Vector) -> float:
        if x[0] == BROKEN:
            raise KeyError("broken")
        return x[0]

    def learn(self, x: Vector) -> None:
        self.count += 1


either_kind = pytest.mark.parametrize("echo", [ECHO, ECHO | {"steps": [f"{__name__}:CompiledEcho"]}])


def events(**odd):
    """Enough for the kernel to regroup them by stream. Each feature has its odd values, by row."""
    return [
        {"host": f"web-{i % HOSTS}", "time": START + i} | {name: odd[name].get(i, i % 7) for name in odd}
        for i in range(20 * HOSTS)
    ]


@either_kind
def test_the_first_failing_line_is_named(detector, write, echo):
    config = write("c.yaml", [echo | {"name": "p", "features": ["x"]}])
    rows = write("e.jsonl", events(x=dict.fromkeys(range(600, 600 + HOSTS), BROKEN)))
    for command in "score", "backtest":
        result = detector(command, config, rows, "--key", "host")
        assert result.status == 1 and 'e.jsonl, line 601: a step of pipeline "p" failed' in result.err


@pytest.mark.parametrize("pipeline", [{"name": "p", "features": ["x"]}, WINDOWED])
def test_a_step_s_time_out_is_not_taken_for_the_output_s(detector, write, pipeline):
    config = write("c.yaml", [pipeline | {"steps": [f"{__name__}:Impatient"]}])
    result = detector("score", config, write("e.jsonl", events(x={600: BROKEN})))
    assert result.status == 1 and 'a step of pipeline "p" lacks a resource: TimeoutError' in result.err


def test_refused_windows_are_dead_letters(detector, write, tmp_path):
    rows = write("e.jsonl", events(x=dict.fromkeys(range(20 * HOSTS), BROKEN)))
    result = detector("score", write("c.yaml", [ECHO | WINDOWED]), rows, "--dead-letters", "letters")
    assert result.status == 1 and "every window of" in result.err
    letters = list(map(json.loads, (tmp_path / "letters").read_text().splitlines()))
    assert len(letters) == 18 * HOSTS
    assert {(each["line"], each["offset"], each["reason"]) for each in letters} == {(None, None, "step_failed")}
    window = {"start": 1000 * (START + 40), "end": 1000 * (START + 80), "events": 1}
    assert json.loads(letters[0]["value"]) == {"key": "web-0", "window": window, "values": [BROKEN]}


@either_kind
def test_the_other_windows_are_scored_once_and_in_order(detector, write, echo):
    def score(echo, odd):
        config = write("c.yaml", [echo | WINDOWED], output={"bands": True})
        rows = events(x=dict.fromkeys([97, 300, 301, 341, 555], odd) | {310: 99, 400: 50})
        return detector("score", config, write("e.jsonl", rows))

    result, expected = score(echo, BROKEN), score(ECHO, REFUSED)
    assert "5 windows rejected by p (step_failed)" in result.err
    assert len(expected.records) == 18 * HOSTS - 5
    assert sum("why" in record and "features" in record for record in expected.records) == 2
    assert result.records == expected.records
