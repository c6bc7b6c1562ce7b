"""A new worker, from its start to its first committed record, beside `import numba` and a bare consumer's join.

    python -m benchmarks.start [--image stream-detector [--engine docker]]

With `--image`, it runs in a read-only container with an empty compile cache, and the time that the engine takes to
start an idle container is taken off. Without, it runs on this machine, whose kernels are compiled first.
"""

import argparse
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from statistics import median

import confluent_kafka

from connectors.kafka.properties import for_reader
from tests.runs.image import containers
from tests.support.deployment import DETECTOR, Deployment, partitions_of
from tests.support.kafka import exit_on_sigterm, start_kafka
from tests.support.traffic import FEATURES, Traffic

ROUNDS, HOSTS, PARTITIONS = 7, 100, 3


def seconds(command):
    began = time.monotonic()
    subprocess.run(command, check=True)
    return time.monotonic() - began


def first_message(consumer, worker=None):
    while not (message := consumer.poll(0.01)):
        assert not worker or worker.is_running, worker.obituary()
    assert not message.error(), message.error()


def join(deployment):
    """Until a bare consumer with the worker's settings has joined a group and has its first message."""
    began = time.monotonic()
    properties = for_reader({"bootstrap.servers": deployment.servers}, f"bare-{began}")
    with closing(confluent_kafka.Consumer({**properties, "auto.offset.reset": "earliest"})) as consumer:
        consumer.subscribe([deployment.topic])
        first_message(consumer)
        return time.monotonic() - began


def first_record(deployment, traffic, program):
    deployment.feed(*traffic.take(HOSTS))
    ends = deployment.broker.end_offsets(partitions_of(deployment.broker, deployment.output_topic))
    properties = {"bootstrap.servers": deployment.servers, "group.id": "watch", "fetch.wait.max.ms": 10}
    with closing(confluent_kafka.Consumer(properties)) as reader:
        reader.assign([confluent_kafka.TopicPartition(*partition, end) for partition, end in ends.items()])
        began = time.monotonic()
        worker = deployment.start_worker(f"new-{traffic.sent}", program=program)
        first_message(reader, worker)
        taken = time.monotonic() - began
    deployment.await_committed(traffic.sent, worker)
    worker.stop()
    return taken


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--image")
    parser.add_argument("--engine", default="docker")
    arguments = parser.parse_args()
    exit_on_sigterm()
    with ExitStack() as stack:
        servers, traffic = stack.enter_context(start_kafka()).bootstrap_servers, Traffic(HOSTS)
        pipelines = [{"name": "hosts", "features": FEATURES}]
        deployment = stack.enter_context(Deployment(servers, pipelines, partitions=PARTITIONS, kafka={}))
        program, python, idle = DETECTOR, [sys.executable], ["true"]
        if arguments.image:
            image = stack.enter_context(containers(arguments.engine, arguments.image, deployment.directory))
            program, python, idle = image.command(), *(image.command("--entrypoint", it) for it in ("python", "true"))
        deployment.feed(*traffic.take(200 * HOSTS))
        deployment.run_to_end(program=program)
        rounds = [
            (
                seconds(idle),
                seconds([*python, "-c", "import numba"]),
                join(deployment),
                first_record(deployment, traffic, program),
            )
            for _ in range(ROUNDS)
        ]
    nothing, numba, joining, record = map(median, zip(*rounds, strict=True))
    numba, record = numba - nothing, record - nothing
    print("| | Seconds | Beside `import numba` |\n|---|--:|--:|")
    rows = {"`import numba`": numba, "The join": joining, "First record": record, "Less the join": record - joining}
    for name, taken in rows.items():
        print(f"| {name} | {taken:.2f} | {taken / numba:.1f}× |")


if __name__ == "__main__":
    main()
