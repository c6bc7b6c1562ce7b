"""What becomes of each message: a record, a dead letter or a counted skip."""

import json
import random
from contextlib import closing

import pytest

from detector.decoding import OutOfTime, RetryLater
from detector.decoding.decoder import Decoder
from detector.errors import DetectorError
from tests.support.embedded import (
    DEAD_LETTERS,
    INCIDENTS,
    INPUT,
    OUTPUT,
    Site,
    configure,
    events,
    metric,
    undisturbed,
    verdicts,
)
from tests.worker.steps import Brittle

BRITTLE = {"steps": ["tests.worker.steps:Brittle"], "warmup": 0, "threshold": {"value": 1e9}}


def xs(*values):
    return [(b"k", json.dumps({"x": x, "y": 0}).encode()) for x in values]


def test_every_message_has_one_counted_outcome_per_pipeline():
    picky = {"name": "q", "features": {"z": {"path": "z", "missing": "skip"}}, "where": {"host": "k1"}}
    site = Site(configure({}, picky, topics=["a", "b"]), partitions=2)
    pairs = events(200)
    site.feed([*pairs, (b"k1", b'{"host": "k1", "z": 1}'), (b"k1", None), (b"k1", b"{")], topic="a")
    site.feed(pairs[:50], topic="b")
    worker = site.run()

    def count(pipeline, *outcomes):
        return sum(metric(worker, "events_total", pipeline=pipeline, outcome=each) for each in outcomes)

    of_k1 = [key for key, _ in pairs + pairs[:50]].count(b"k1")
    assert count("p", "scored", "warming") == 250 and count("q", "scored", "warming") == 1
    assert (count("q", "skipped"), count("", "unmatched")) == (of_k1, 1)
    assert (count("p", "rejected"), count("q", "rejected")) == (2, 1)
    assert len(site.values()) == 251 and len(site.dead_letters()) == 3
    assert metric(worker, "anomalies_total", pipeline="p") == sum(
        each["anomaly"] for each in site.records() if each["pipeline"] == "p"
    )
    assert sum(each["seen"] == 0 for each in site.records() if each["pipeline"] == "p") == 10, (
        "a model per topic and key"
    )


def test_keyless_messages_form_one_stream_per_partition():
    site = Site(partitions=2)
    for _ in range(2):
        for partition in 0, 1:
            site.feed([(None, value) for _, value in events(10)], partition=partition)
        site.run()
    assert sorted(each["seen"] for each in site.records() if each["key"] is None) == sorted(2 * list(range(20)))


def test_emit_anomalies_writes_only_those():
    pairs = events(300)
    anomalies = [each for each in undisturbed(pairs).values() if json.loads(each)["anomaly"]]
    assert anomalies and undisturbed(pairs, configure(output={"emit": "anomalies"})).values() == anomalies


def test_a_dead_letter_keeps_the_message_and_names_the_cause():
    site = Site(partitions=2)
    site.feed([*xs(1), (b"\xff", b'{"x": 1}')], partition=1, headers=[(), [("trace", b"7")]])
    site.run()
    [letter] = site.dead_letters()
    assert '"y"' in letter.pop("error")
    assert letter == {
        "key": b"\xff", "value": b'{"x": 1}', "trace": "7",
        "reason": "missing_feature", "pipeline": "p", "topic": INPUT, "partition": "1", "offset": "1",
    }  # fmt: skip


@pytest.mark.parametrize("limit", [None, 20_000])
def test_a_dead_letter_too_large_to_write_is_cut_to_fit(limit):
    site, huge = Site(), b"x" * 1_500_000
    if limit:
        site.cluster.create_topic(DEAD_LETTERS, 1, {"max.message.bytes": str(limit)})
    site.feed([(b"k", huge), (huge, b"?"), (b"k", b"?"), (b"k", b"?")], headers=[(), (), [("h", huge)], ()])
    site.run()
    letters = sorted(site.dead_letters(), key=lambda each: each["offset"])
    assert [each.get("truncated") for each in letters] == ["true", "true", "true", None]
    assert len(letters[0]["value"]) > 0.9 * (limit or 1_000_000) and letters[0]["key"] == b"k"


def test_a_record_made_too_large_by_include_is_caught_before_learning():
    site = Site(configure({"include": ["note"]}))
    site.cluster.create_topic(OUTPUT, 1, {"max.message.bytes": "20000"})
    site.feed([(b"k", json.dumps({"x": 1, "y": 1, "note": "n" * size}).encode()) for size in (5, 30_000, 5000)])
    site.run()
    assert [(each["offset"], each["seen"]) for each in site.records()] == [(0, 0), (2, 1)]
    assert [each["reason"] for each in site.dead_letters()] == ["too_large"]


@pytest.mark.parametrize("seed", range(8))
def test_rejected_events_leave_no_trace_in_random_pipelines(seed):
    rng = random.Random(seed)
    transformers = [
        "min_max_scaler",
        "standard_scaler",
        {"rolling_robust_scaler": {"window_size": 7}},
        {"incremental_pca": {"n_components": 2, "n0": 6}},
        {"random_projection": {"n_components": 2}},
    ]
    models = [
        {"online_isolation_forest": {"num_trees": 3, "max_leaf_samples": 2, "window_size": 20}},
        {"half_space_trees": {"n_trees": 3, "height": 3, "window_size": 10}},
    ]
    steps = [*rng.sample(transformers, rng.randint(0, 2)), "standard_scaler", rng.choice(models)]
    if seed % 2:
        steps[:-1] = reversed(steps[:-1])
    settings, pairs = configure({"steps": steps}), events(300, keys=4, seed=seed)
    for _ in range(60):
        bad = rng.choice([{"x": 1}, {"x": "?", "y": 1}, {"x": 1.7e308, "y": -1.7e308}, {"x": 0, "y": 1e300}])
        pairs.insert(rng.randrange(len(pairs)), (b"k%d" % rng.randrange(6), json.dumps(bad).encode()))
    site = Site(settings)
    for start in range(0, len(pairs), 120):
        site.feed_and_run(pairs[start : start + 120], every=rng.randint(5, 60))
    rejected = {int(each["offset"]) for each in site.dead_letters()}
    # Tombstones stand in for them, so that offsets and times are equal too.
    clean = undisturbed([(key, None if at in rejected else value) for at, (key, value) in enumerate(pairs)], settings)
    assert rejected and clean.dead_letters() == []
    assert site.values() == clean.values()
    assert states(site) == states(clean)
    if seed % 2:
        assert "step_rejected" in {each["reason"] for each in site.dead_letters()}


def states(site):
    [owned] = site.run().partitions.values()
    table = owned.running.writer.state.pipelines["p"].table
    return {key: table.state(row).tobytes() for row, key in enumerate(table.keys)}


def test_an_event_that_breaks_a_step_twice_is_set_aside_and_leaves_no_trace():
    site = undisturbed(xs(1, 666, 2, 666, 666, 3, 666, 4), configure(BRITTLE))
    assert verdicts(site.values()) == verdicts(undisturbed(xs(1, 2, 3, 4), configure(BRITTLE)).values())
    assert [(each["offset"], each["reason"]) for each in site.dead_letters()] == [(n, "step_failed") for n in "1346"]
    assert "unlucky" in site.dead_letters()[0]["error"]


def test_an_event_that_breaks_a_step_once_is_learned(monkeypatch):
    monkeypatch.setattr(Brittle, "flaky", 1)
    site = undisturbed(xs(1, 667, 2), configure(BRITTLE))
    assert Brittle.flaky == 0 and site.dead_letters() == []
    assert site.output() == undisturbed(xs(1, 667, 2), configure(BRITTLE)).output()


def test_a_broken_step_does_not_drain_the_topic_even_across_restarts():
    site = Site(configure(BRITTLE))
    site.feed_and_run(xs(1, 666, 666), every=1)
    site.feed(xs(*[666] * 50))
    for _ in range(2):
        with pytest.raises(DetectorError, match="3 events in a row") as error:
            site.run()
        assert error.value.exit_status == 1 and len(site.dead_letters()) == 2


def test_a_window_s_dead_letter_does_not_depend_on_batches():
    windowed = {"features": {"x": {"aggregate": "max"}}, "window": "10s", "alert": {"silent_for": "30s"}}
    rng, letters = random.Random(2), []
    pairs = [(b"k%d" % rng.randrange(40), b'{"x": %d}' % rng.choice([1, 666])) for _ in range(400)]
    for every in 400, 7:
        site = Site(configure(BRITTLE | windowed))
        site.feed_and_run(pairs, every)
        letters.append(sorted(site.dead_letters(), key=lambda each: each["key"]))
    assert letters[0] == letters[1] and len(letters[0]) > 50
    assert letters[0][0].keys() == {"reason", "error", "pipeline", "key", "value"}


def test_a_resource_error_commits_nothing():
    site = Site(configure(BRITTLE))
    site.feed(xs(1, 668))
    with pytest.raises(DetectorError, match="MemoryError"):
        site.run()
    assert site.values() == site.dead_letters() == []


def test_a_registry_outage_is_waited_out(monkeypatch):
    site, pairs, decode = Site(), events(100), Decoder.decode
    back = site.clock.monotonic() + 30

    def decode_later(decoder, *arguments):
        if site.clock.monotonic() < back:
            raise RetryLater("the Schema Registry is away")
        return decode(decoder, *arguments)

    expected = undisturbed(pairs).output()
    monkeypatch.setattr(Decoder, "decode", decode_later)
    site.feed(pairs)
    site.run()
    assert site.output() == expected and site.clock.monotonic() >= back


def test_decoding_that_runs_out_of_time_goes_on_at_once_and_in_silence(monkeypatch, caplog):
    site, decode, attempts = Site(), Decoder.decode, iter(range(20))

    def decode_slowly(decoder, *arguments):
        if next(attempts, None) is not None:
            raise OutOfTime("still looking up schema ids")
        return decode(decoder, *arguments)

    monkeypatch.setattr(Decoder, "decode", decode_slowly)
    site.feed(events(10))
    began = site.clock.monotonic()
    site.run()
    assert len(site.values()) == 10 and site.clock.monotonic() - began < 2 and "schema ids" not in caplog.text


def test_the_fields_are_named_as_the_pipelines_split_gives_them(caplog):
    site = Site(configure({"split": "items"}))
    site.feed([(b"k", b'{"items": [{"cpu": 1}]}')])
    site.run()
    assert "the events have: items.cpu" in caplog.text


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"features": ["cpu"]}, "rejected all 20 events"),
        ({"where": {"kind": "cpu"}}, "matched none of 20 messages"),
        ({"features": ["x", "cpu"], "window": "1m"}, 'has had no value for "cpu" (cpu) in 20 events'),
    ],
)
def test_a_pipeline_that_can_use_nothing_names_the_fields_that_there_are(change, said, caplog):
    site = Site(configure(change, {"name": "fed"}))
    site.feed(events(20))
    with closing(site.worker()) as worker:
        site.idle(8, worker)
        [warning] = [each.message for each in caplog.records if each.levelname == "WARNING"]
    assert f'Pipeline "p" {said}' in warning and warning.endswith("the events have: host, x, y")


def test_incidents_are_opened_and_resolved_in_turn():
    site = undisturbed(events(600))
    for (topic, _, _), values in list(site.output().items())[:-1]:
        if topic == INCIDENTS:
            statuses = [json.loads(value)["status"] for value in values]
            assert set(statuses[::2]) == {"opened"} and set(statuses[1::2]) == {"resolved"}
    assert site.values(INCIDENTS)
