"""Time any consumer group on a filled topic, from outside: its committed offsets against its processes' CPU clocks."""

import os
import re
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from connectors.errors import RetriableError
from connectors.interface import Partition
from tests.support.deployment import DETECTOR, Deployment, wait_for
from tests.support.kafka import LocalKafka

FAST_JVM = ("-Xmx1g", "-XX:+UseSerialGC", "-XX:-UsePerfData")
DISTINCT_MESSAGES = 50_021
CHUNK = 200_000
TAIL = 200_000
"""Events left unmeasured at the end, so that the client is fetching ahead throughout."""
PATIENCE = 900


def broker():
    # Deleted topics leave the disk at once, since a run writes tens of gigabytes.
    return LocalKafka(jvm=FAST_JVM, properties={"log.segment.delete.delay.ms": 0, "log.initial.task.delay.ms": 0})


def flat_json(reading, host):
    return msgspec.json.encode(reading)


def telegraf_json(reading, host):
    tags = {"cpu": "cpu-total", "host": host}
    return msgspec.json.encode({"fields": reading, "name": "cpu", "tags": tags, "timestamp": 1798761600})


def line_protocol(reading, host):
    fields = ",".join(f"{name}={value}" for name, value in reading.items())
    return f"cpu,cpu=cpu-total,host={host} {fields} 1798761600000000000".encode()


def json_with_host(reading, host):
    return msgspec.json.encode({"host": host, **reading})


@dataclass(frozen=True)
class Workload:
    """Healthy, correlated readings from keys that report in random order."""

    keys: int = 1000
    features: int = 8
    partitions: int = 6
    warm: int = 300_000
    """Events before the clock starts."""
    timed: int = 600_000
    bad: float = 0.0
    hot: float = 0.0
    """The share of events that come from one key."""
    write: object = flat_json

    @property
    def names(self):
        return [f"metric_{j}" for j in range(self.features)]

    def chunks(self, total=None):
        """Keys and values, drawn at random from a pool, since making each afresh would take longer than the race."""
        random, total = np.random.default_rng(0), total or self.warm + self.timed + TAIL
        shape = DISTINCT_MESSAGES, self.features
        rows = 50 + 6 * random.normal(size=(shape[0], 1)) + 8 * random.normal(size=shape)
        readings = (dict(zip(self.names, row, strict=True)) for row in rows.round(2).tolist())
        pool = np.array([self.write(each, f"host-{i % self.keys}") for i, each in enumerate(readings)], object)
        for i in np.flatnonzero(random.random(len(pool)) < self.bad):
            pool[i] = pool[i][:-9] if i % 2 else pool[i].replace(b"metric_0", b"renamed_")
        keys = np.array([b"host-%d" % i for i in range(self.keys)], object)
        for first in range(0, total, CHUNK):
            count = min(CHUNK, total - first)
            chosen = np.where(random.random(count) < self.hot, 0, random.integers(self.keys, size=count))
            yield keys[chosen].tolist(), random.choice(pool, count).tolist()


class Lap(NamedTuple):
    events: int
    cpu_seconds: float
    seconds: float
    peak_bytes: int
    log_bytes_per_event: float | None = None

    @property
    def per_cpu_second(self):
        return self.events / self.cpu_seconds

    @property
    def per_second(self):
        return self.events / self.seconds


def cpu_seconds(process):
    """Of all its threads. This is Linux's clock_getcpuclockid."""
    return time.clock_gettime(~process.pid << 3 | 2)


def peak_bytes(process):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) << 10


@contextmanager
def running(commands):
    """Processes that end with the block. If it fails, the error shows what they printed."""
    environment = {**os.environ, "DETECTOR_HTTP_LISTEN": "127.0.0.1:0"}
    with ExitStack() as stack:
        log, processes = stack.enter_context(tempfile.TemporaryFile("w+")), []
        for command in commands:
            processes.append(subprocess.Popen(command, env=environment, stdout=log, stderr=log))
            stack.callback(processes[-1].wait)
            stack.callback(processes[-1].kill)
        try:
            yield processes
        except Exception as error:
            log.seek(0)
            error.add_note(log.read()[-3000:])
            raise


class Track:
    """A topic filled with a workload, for one contender after another."""

    def __init__(self, kafka, workload):
        self.kafka, self.servers, self.workload = kafka, kafka.bootstrap_servers, workload
        self._owner = Deployment(self.servers, [], partitions=workload.partitions)
        self.topic, self.broker = self._owner.topic, self._owner.broker
        for keys, values in workload.chunks():
            self._owner.feed(keys, values)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._delete_topics(self.topic)
        self._owner.__exit__(*exception)

    def _folders(self, prefix):
        return [folder for folder in self.kafka.nodes[0].data.glob(f"{prefix}*") if not folder.name.endswith("-delete")]

    def _delete_topics(self, prefix):
        for topic in {folder.name.rpartition("-")[0] for folder in self._folders(prefix)}:
            wait_for(lambda topic=topic: self.broker.delete_topic(topic) is None, f"{topic} to go")

    def _log_bytes(self, group):
        return sum(file.stat().st_size for folder in self._folders(f"{group}.*.state") for file in folder.glob("*.log"))

    def _committed(self, group, topic):
        partitions = [Partition(topic, index) for index in range(self.workload.partitions)]
        try:
            return sum(each.offset for each in self.broker.committed(group, partitions).values() if each)
        except RetriableError:
            return 0

    def time(self, group, commands, *, warm=None, seconds=PATIENCE, topic=None):
        """Run commands that consume as `group`. Topics whose names start with it are deleted afterwards.

        The clock runs from the commit that passes `warm` events, for `seconds` or the workload's timed events.
        """
        warm, deadline = warm or self.workload.warm, time.monotonic() + PATIENCE
        end, start, last = self.workload.warm + self.workload.timed, None, 0
        with running(commands) as processes:
            while True:
                assert all(process.poll() is None for process in processes), "a contender exited"
                assert time.monotonic() < deadline, f"only {last} events were committed"
                time.sleep(0.02)
                if (done := self._committed(group, topic or self.topic)) <= last or (last := done) < warm:
                    continue
                now = np.array([done, sum(map(cpu_seconds, processes)), time.monotonic()])
                if start is None:
                    start, log_bytes = now, self._log_bytes(group)
                elif done >= end or now[2] - start[2] > seconds:
                    break
            events, cpu, wall = (now - start).tolist()
            log_bytes = (self._log_bytes(group) - log_bytes) / events or None
            lap = Lap(int(events), cpu, wall, sum(map(peak_bytes, processes)), log_bytes)
        self._delete_topics(group)
        return lap

    def output_topic(self, group):
        wait_for(lambda: self.broker.create_topic(f"{group}-out", self.workload.partitions) is None, "a topic")
        return f"{group}-out"

    def copy_loop(self):
        group = new_group()
        command = [sys.executable, "-m", "benchmarks.copy_loop", self.servers, group, self.topic]
        return self.time(
            group, [[*command, self.output_topic(group)]], warm=max(self.workload.warm - 2_000_000, 200_000)
        )

    def worker(self, *pipelines, workers=1, emit="all", input_format="json", prefix=()):
        """Each pipeline is settings beside `name` and `features`."""
        named = [{"name": f"p{i}", "features": self.workload.names, **each} for i, each in enumerate(pipelines)]
        shape = {"partitions": self.workload.partitions, "topic": self.topic, "kafka": {}}
        shape["input"] = {"topics": [self.topic], "format": input_format}
        output = {"topic": self.output_topic(group := new_group()), "emit": emit}
        with Deployment(self.servers, named, **shape, name=group, output=output) as deployment:
            # With a repartition, an event is done when the second stage commits it.
            topic = f"{group}.p0.repartition" if "key" in named[0] else None
            return self.time(group, [[*prefix, *DETECTOR, "run", deployment.config]] * workers, topic=topic)


def new_group():
    return f"g{uuid.uuid4().hex[:8]}"
