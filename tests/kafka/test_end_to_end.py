"""Worker processes on Apache Kafka. The benchmarks of the same names run the first two at full size."""

import itertools

import msgspec
import pytest

from tests.runs import agreement, kills
from tests.support.deployment import Deployment, wait_for
from tests.support.traffic import FEATURES, Traffic

pytestmark = pytest.mark.kafka


def test_the_worker_score_and_the_python_calls_agree(kafka):
    streams = {f"host-{seed}": list(map(msgspec.json.decode, Traffic(1, seed=seed).take(600)[1])) for seed in range(3)}
    usual = streams["host-0"]
    streams["shifted"] = usual + [{name: value + 20 for name, value in event.items()} for event in usual]
    report = agreement.run(kafka.bootstrap_servers, streams)
    assert report.passed, report
    assert report.figures["Scores compared"] > 9000
    assert report.figures["Scores that a new baseline changed"] > 0


def test_kills_change_no_record(kafka):
    report = kills.run(kafka.bootstrap_servers, events=120_000, hosts=100, kills=2)
    assert report.passed, report
    assert report.figures["Dead letters"] > 1000
    assert report.figures["Incident records"] > 0


def test_every_svm_solver_survives_a_kill_in_every_phase(kafka):
    phases = {"estimation_period": 100, "score_warmup_period": 100, "num_expansion_dimensions": 32}
    pipelines = [
        {
            "name": solver,
            "features": FEATURES,
            "steps": [{"one_class_svm": {"solver": solver, **phases}}],
            "threshold": "model",
            "warmup": 0,
        }
        for solver in ("scale-invariant", "sgd", "asgd")
    ]
    hosts = 4
    traffic = Traffic(hosts)
    with Deployment(kafka.bootstrap_servers, pipelines, partitions=2) as deployment:
        # Estimating, warming up and detecting; the last two in the middle of a mini-batch of ten.
        for reports in 87, 163, 457:
            deployment.feed(*traffic.take(hosts * reports - traffic.sent))
            worker = deployment.start_worker()
            deployment.await_committed(traffic.sent, worker)
            worker.kill()
        deployment.feed(*traffic.take(hosts * 200))
        deployment.run_to_end()
        output = deployment.output()
        assert output.differences(deployment.undisturbed_output()) == output.breaks_in_seen() == 0
    assert len(output.records) == len(pipelines) * traffic.sent
    assert all((record.status == "scored") == (record.seen >= 200) for record in output.decoded())


def test_keyless_events_of_one_host_become_one_stream_despite_kills(kafka):
    # A model that ignores time, since the reference's file has none.
    pipeline = {"name": "hosts", "features": FEATURES, "key": "host", "steps": ["min_max_scaler", "half_space_trees"]}
    traffic, events = Traffic(1), []

    with Deployment(kafka.bootstrap_servers, [pipeline], partitions=4) as deployment:

        def feed(count):
            values = [b'{"host":"web-1",' + value[1:] for value in traffic.take(count)[1]]
            deployment.feed([None] * count, values, partitions=itertools.cycle(range(4)))
            events.extend(values)

        workers = [deployment.start_worker(instance) for instance in "01"]
        for victim in 0, 1:
            deployment.await_while_running(lambda: all(worker.is_ready() for worker in workers), "both", *workers)
            feed(20_000)
            deployment.await_committed(len(events) - 19_000, *workers)
            workers[victim].kill()
            workers[victim] = deployment.start_worker(str(victim))
        feed(1000)
        wait_for(lambda: len(deployment.output().records) >= len(events), "all records")
        output = deployment.output()
        assert output.breaks_in_seen() == deployment.inputs_without_one_outcome(output) == 0
        records = output.decoded()
        assert {record.key for record in records} == {"web-1"}
        for partition in range(4):
            offsets = [record.offset for record in records if record.partition == partition]
            assert offsets == sorted(offsets)
        # Partitions interleave differently in each run, so the reference takes the events in this run's order.
        expected = deployment.score([events[4 * record.offset + record.partition] for record in records])
    assert [record.score for record in records] == [record.score for record in expected]
