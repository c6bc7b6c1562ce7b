"""How long a `read_committed` reader hears nothing of a partition when workers die or restart, at default time-outs.

    python -m benchmarks.pauses

Two workers, 6 partitions, 1,000 warm streams of the default model, 2,000 events a second, on Apache Kafka.
"""

import threading
import time
from contextlib import closing, contextmanager

from connectors.interface import Partition
from tests.support.deployment import Deployment, decode_record, wait_for
from tests.support.kafka import exit_on_sigterm, start_kafka
from tests.support.traffic import FEATURES, Traffic, steady_load

HOSTS = 1000
RATE = 2000
SETTLING = 3


class Listener:
    """Notes the longest silence of each input partition in the output."""

    def __init__(self, deployment):
        self.deployment = deployment
        self.heard = dict.fromkeys(range(len(deployment.partitions)), time.monotonic())
        self.longest = dict.fromkeys(self.heard, 0.0)
        self._stopping = threading.Event()

    @contextmanager
    def listening(self):
        thread = threading.Thread(target=self._listen, daemon=True)
        thread.start()
        try:
            yield self
        finally:
            self._stopping.set()
            thread.join()

    def await_all_heard(self):
        since = time.monotonic() + SETTLING
        wait_for(lambda: min(self.heard.values()) > since, "output from every partition")

    def _listen(self):
        broker, topic = self.deployment.broker, self.deployment.output_topic
        partitions = [Partition(topic, index) for index in range(broker.topics([topic])[topic].partitions)]
        with closing(broker.reader(self.deployment.name)) as reader:
            for partition, end in broker.end_offsets(partitions, stable=True).items():
                reader.start(partition, end)
            while not self._stopping.is_set():
                batches, now = reader.consume(10_000, 0.02).batches, time.monotonic()
                for source in {decode_record(value).partition for batch in batches for value in batch.values}:
                    self.longest[source] = max(self.longest[source], now - self.heard[source])
                    self.heard[source] = now


def start_ready(deployment, instance):
    worker = deployment.start_worker(instance)
    deployment.await_while_running(worker.is_ready, "a worker to be ready", worker)
    return worker


def measure(deployment):
    """Yields the name of each disturbance once it has been made."""
    workers = {instance: start_ready(deployment, instance) for instance in "01"}
    time.sleep(SETTLING)
    yield None
    yield "Nothing"
    for instance, worker in workers.items():
        worker.stop()
        workers[instance] = start_ready(deployment, instance)
        time.sleep(SETTLING)
    yield "Rolling restart"
    workers["1"].kill()
    workers["1"] = start_ready(deployment, "1")
    yield "SIGKILL, restarted at once under the same name"
    workers["1"].kill()
    yield "SIGKILL, not replaced"


def main():
    exit_on_sigterm()
    traffic, pipeline = Traffic(HOSTS), {"name": "hosts", "features": FEATURES}
    print("| Disturbance | Longest pause of each partition, seconds |\n|---|---|")
    with start_kafka() as kafka, Deployment(kafka.bootstrap_servers, [pipeline], partitions=6, kafka={}) as deployment:
        deployment.feed(*traffic.take(300 * HOSTS))
        deployment.run_to_end()
        with steady_load(deployment, traffic, RATE), Listener(deployment).listening() as listener:
            for disturbance in measure(deployment):
                listener.await_all_heard()
                pauses, listener.longest = sorted(listener.longest.values()), dict.fromkeys(listener.longest, 0.0)
                if disturbance:
                    print(f"| {disturbance} | {', '.join(f'{pause:.1f}' for pause in pauses)} |", flush=True)


if __name__ == "__main__":
    main()
