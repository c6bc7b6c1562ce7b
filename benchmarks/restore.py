"""What a restore costs as a deployment ages, as it gains streams, and after a flood of one-off keys.

The real worker writes and restores its log on the embedded broker, so the figures leave out the network.
"""

import argparse
import gc
import json
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from connectors.clock import ManualClock
from connectors.interface import Partition
from connectors.memory import MemoryCluster
from detector.settings import parse
from detector.worker.worker import Worker
from tests.support.memory import memory

FEATURES = [f"x{index}" for index in range(8)]
INPUT = Partition("in", 0)
BATCH = 10_000
STREAMS, EVENTS_EACH, FLOOD = 1000, 200, 1_000_000


class Site:
    def __init__(self, **pipeline):
        self.cluster = MemoryCluster(ManualClock())
        self.cluster.create_topic(INPUT.topic, 1)
        self.settings = parse(
            {
                "name": "d",
                "kafka": {"bootstrap.servers": "embedded"},
                "input": {"topics": [INPUT.topic]},
                "output": {"topic": "out", "emit": "anomalies"},
                "state": {"history": "1s"},
                "pipelines": [{"name": "p", "features": FEATURES, **pipeline}],
            }
        )
        rows = np.random.default_rng(0).normal(50, 5, (BATCH + 7, len(FEATURES))).round(3).tolist()
        self._values = [json.dumps(dict(zip(FEATURES, row, strict=True))).encode() for row in rows]
        self._seconds = 0

    def worker(self):
        return Worker(self.settings, self.cluster.connect())

    def learn(self, count, key_of):
        """Each batch takes a second of event time."""
        log = self.cluster.log(INPUT)
        with closing(self.worker()) as worker:
            for _ in range(count // BATCH):
                numbers, self._seconds = range(log.end, log.end + BATCH), self._seconds + 1
                values = [self._values[number % len(self._values)] for number in numbers]
                times = [1000 * self._seconds] * BATCH
                self.cluster.append(INPUT.topic, list(map(key_of, numbers)), values, partition=0, timestamps=times)
                while not worker.partitions or worker.partitions[INPUT].offset != log.end:
                    worker.turn()
                log.trim(log.end)
                self.cluster.clock.sleep(1)

    def restore(self):
        with closing(self.worker()) as worker:
            gc.collect()
            Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
            before, began = memory("VmRSS"), time.process_time()
            while not worker.health.ready:
                worker.turn()
            seconds, peak = time.process_time() - began, memory("VmHWM") - before
            owned = worker.partitions[INPUT]
            commit = owned.running.writer.head.commit
            return {
                "seconds": seconds,
                "read_bytes": commit.written - commit.floor.written,
                "state_bytes": owned.nbytes,
                "peak_bytes": peak,
            }

    def best_restore(self):
        """The time is the best of nine, and the peak the worst."""
        runs = [self.restore() for _ in range(9)]
        return runs[0] | {
            "seconds": min(run["seconds"] for run in runs),
            "peak_bytes": max(run["peak_bytes"] for run in runs),
        }


def measure(streams, events_each, flood=0):
    site = Site(**{"streams": {"idle_ttl": "5s"}} if flood else {})

    def regular(number):
        return b"host-%d" % (number % streams)

    site.learn(streams * events_each, regular)
    if flood:
        site.learn(flood * 10 // 9, lambda number: b"once-%d" % number if number % 10 else regular(number // 10))
        site.learn(30 * BATCH, regular)
    return site.best_restore()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flood", action="store_true", help="add the case of a million one-off keys (takes 2 GB)")
    parser.add_argument("--measure", type=int, nargs="+", help="one case, as JSON: STREAMS EVENTS_EACH [FLOOD]")
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(measure(*arguments.measure)))
        return
    cases = {
        f"{STREAMS:,} streams, {EVENTS_EACH} events each": (STREAMS, EVENTS_EACH),
        "10× the events": (STREAMS, 10 * EVENTS_EACH),
        "10× the streams": (10 * STREAMS, EVENTS_EACH),
    }
    if arguments.flood:
        cases[f"After {FLOOD:,} one-off keys have expired"] = STREAMS, EVENTS_EACH, FLOOD
    print(
        "| Case | CPU s | Ratio | Log read, MB | State, MB | Peak memory added, MB | Ratio |\n|---" + "|---:" * 6 + "|"
    )
    base = None
    for name, case in cases.items():
        # A process each, so that no case finds memory that another has freed.
        command = [sys.executable, "-m", "benchmarks.restore", "--measure", *map(str, case)]
        seconds, read, state, peak = json.loads(
            subprocess.run(command, capture_output=True, check=True).stdout
        ).values()
        base = base or (seconds, peak)
        print(
            f"| {name} | {seconds:.3f} | {seconds / base[0]:.2f} | {read / 1e6:.1f} | {state / 1e6:.1f} "
            f"| {peak / 1e6:.1f} | {peak / base[1]:.2f} |"
        )


if __name__ == "__main__":
    main()
