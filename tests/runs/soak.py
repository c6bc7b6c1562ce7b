"""One worker on Apache Kafka at a steady rate, while keys come and go. Do its memory and its own topics level off?

    python -m tests.runs.soak [--minutes N] [--rate EVENTS_PER_SECOND]

One pipeline scores events, and one windows and silence, with `key`. `detector deliver` sends the incidents to a
webhook. Exits 1 if one is lost, or if a peak in the last third is over 10% above that of the middle third. In a run of
under 12 minutes, keys live and are remembered for a shorter time.
"""

import argparse
import json
import time
from contextlib import suppress

from tests.deliver.servers import WebServer
from tests.deliver.sites import Process
from tests.support.deployment import Deployment, Report, wait_for
from tests.support.kafka import LocalKafka, exit_on_sigterm
from tests.support.memory import memory
from tests.support.traffic import FEATURES, Traffic, steady_load

AGGREGATES = {kind: {"path": "x0", "aggregate": kind} for kind in ("count", "mean", "p99")}
WINDOWS = {"name": "windows", "key": "$key", "window": {"every": "2s", "grace": "2s"}, "features": AGGREGATES}
IDLE_TTL, HISTORY, SILENT_FOR, FULL_MINUTES = 60, 120, 30, 12
HOSTS = 200
REPORTS_PER_HOST = 400
SAMPLES = 30
TOLERANCE = 1.1


def pipelines(scale):
    streams = {"streams": {"idle_ttl": f"{scale * IDLE_TTL:.0f}s"}}
    return [
        {"name": "hosts", "features": FEATURES} | streams,
        WINDOWS | streams | {"alert": {"silent_for": f"{scale * SILENT_FOR:.0f}s"}},
    ]


def sample(kafka, deployment, worker, deliver):
    suffixes = f"{deployment.topic}.state", "windows.repartition.state", "windows.repartition"
    topics = [f"{deployment.name}.{suffix}" for suffix in suffixes]
    segments = [segment for topic in topics for segment in kafka.nodes[0].data.glob(f"{topic}-*/*.log")]
    batches = (batch for topic in topics for batch in deployment.batches(topic))
    return {
        "Streams": worker.metric("detector_streams"),
        # Not the resident size, which falls when Linux evicts the libraries' pages, and so could hide a leak.
        "Anonymous MB": memory("RssAnon", worker.process.pid) / 1e6,
        "Anonymous MB of deliver": memory("RssAnon", deliver.process.pid) / 1e6,
        "Own topics MB": sum(len(value) for batch in batches for value in batch.values) / 1e6,
        "On disk MB": sum(segment.stat().st_size for segment in segments) / 1e6,
        "Lag": worker.metric("detector_consumer_lag_records"),
    }


def run(kafka, minutes, rate):
    scale = min(minutes / FULL_MINUTES, 1)
    traffic, samples = Traffic(HOSTS, bad=0.01, lifetime=round(scale * REPORTS_PER_HOST)), []
    settings = {"partitions": 2, "kafka": {}, "state": {"history": f"{scale * HISTORY:.0f}s"}}
    with (
        WebServer() as hook,
        Deployment(kafka.bootstrap_servers, pipelines(scale), deliver={"webhook": hook.url}, **settings) as deployment,
        Process(deployment.config) as deliver,
    ):
        worker = deployment.start_worker()
        deployment.await_while_running(worker.is_ready, "the worker to be ready", worker)
        deliver.await_ready()
        with steady_load(deployment, traffic, rate):
            start = time.monotonic()
            for number in range(1, SAMPLES + 1):
                time.sleep(max(0, start + 60 * minutes * number / SAMPLES - time.monotonic()))
                assert worker.is_running, worker.obituary()
                samples.append(
                    {"Minute": (time.monotonic() - start) / 60, **sample(kafka, deployment, worker, deliver)}
                )
                if number == 1:
                    print("| " + " | ".join(samples[0]) + " |\n" + "|---:" * len(samples[0]) + "|")
                print("| " + " | ".join(f"{value:.1f}" for value in samples[-1].values()) + " |", flush=True)
        deployment.await_committed(traffic.sent, worker)
        worker.stop()
        output = deployment.output()
        changes = {(each["incident"], each["status"]) for each in (json.loads(value) for _, value in output.incidents)}
        with suppress(TimeoutError):
            wait_for(lambda: len(hook.accepted) >= len(changes), "the last deliveries", 30)
        figures = {
            "Events": traffic.sent,
            "Keys": len({key for key, _ in output.records}),
            "Records of windows": output.windows(),
            "Incident records": len(changes),
        }
        errors = {
            "Inputs without exactly one outcome": deployment.inputs_without_one_outcome(output),
            "Incident records not delivered": len(
                changes - {(each["incident"], each["status"]) for each in hook.bodies()}
            ),
        }
    third = SAMPLES // 3
    for name in "Anonymous MB", "Anonymous MB of deliver", "Own topics MB":
        middle, last = (max(row[name] for row in rows) for rows in (samples[third:-third], samples[-third:]))
        figures[f"{name}: peak of the middle third, of the last"] = f"{middle:.1f}, {last:.1f}"
        errors[f"{name} still growing"] = int(last > TOLERANCE * middle)
    print()
    return Report(figures, errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--rate", type=int, default=1000)
    arguments = parser.parse_args()
    exit_on_sigterm()
    with LocalKafka(properties={"log.retention.check.interval.ms": 10_000}) as kafka:
        report = run(kafka, arguments.minutes, arguments.rate)
    report.print_and_exit()


if __name__ == "__main__":
    main()
