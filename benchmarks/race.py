"""Time processes from outside: the events that they have finished, against their CPU clocks.

A shared machine's speed drifts by a third within a minute. So contenders take short turns, each stopped while
the other runs, and whatever slows one slows both.
"""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from typing import IO, NamedTuple

import numpy as np

from tests.support.memory import memory

PATIENCE = 900
TURNS = 15
WARM_TURN = 100_000
"""Events in a turn of the warm-up, at most."""
LONGEST_STOP = 11
"""Seconds. After 12 a transaction times out, and the lap would include a restore."""


class Contender(NamedTuple):
    commands: list
    finished: Callable[[], int]
    warm: int
    """Events before the clock starts."""
    log_bytes: Callable[[], int] = int
    stdout: IO | None = None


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


class Runner:
    """A contender's processes, which stand still between calls of `run_to`."""

    def __init__(self, contender, processes):
        self._contender, self._processes = contender, processes
        self.finished, self.seconds, self._stopped = 0, 0.0, time.monotonic()
        self.run_to(1)

    @property
    def warm(self):
        return self._contender.warm

    def start_clock(self):
        self._start, self.seconds = self._readings(), 0.0

    def run_to(self, count):
        began = time.monotonic()
        assert began - self._stopped < LONGEST_STOP, "a contender stood still for too long: is the machine busy?"
        self._signal(signal.SIGCONT)
        while self.finished < count:
            for process in self._processes:
                assert process.poll() is None, f"{process.args} exited with status {process.returncode}"
            assert time.monotonic() < began + PATIENCE, f"only {self.finished} events were finished"
            time.sleep(0.02)
            self.finished = max(self.finished, self._contender.finished())
        self._signal(signal.SIGSTOP)
        self._stopped = time.monotonic()
        self.seconds += self._stopped - began

    def lap(self):
        events, cpu, log_bytes = (self._readings() - self._start).tolist()
        peak_bytes = sum(memory("VmHWM", process.pid) for process in self._processes)
        return Lap(int(events), cpu, self.seconds, peak_bytes, log_bytes / events or None)

    def _readings(self):
        return np.array([self.finished, sum(map(cpu_seconds, self._processes)), self._contender.log_bytes()])

    def _signal(self, number):
        for process in self._processes:
            process.send_signal(number)


@contextmanager
def started(entry):
    """Processes that have finished their first events, and end with the block. An error shows what they printed."""
    environment = {**os.environ, "DETECTOR_HTTP_LISTEN": "127.0.0.1:0"}
    with entry as contender, tempfile.TemporaryFile("w+") as log, ExitStack() as stack:
        processes = []
        for command in contender.commands:
            processes.append(subprocess.Popen(command, env=environment, stdout=contender.stdout or log, stderr=log))
            stack.callback(processes[-1].wait)
            stack.callback(processes[-1].kill)
        try:
            yield Runner(contender, processes)
        except Exception as error:
            log.seek(0)
            error.add_note(log.read()[-3000:])
            raise


def take_turns(runners, goals, turns):
    starts = [runner.finished for runner in runners]
    for turn in range(1, turns + 1):
        for runner, start, goal in zip(runners, starts, goals, strict=True):
            runner.run_to(start + (goal - start) * turn // turns)


def warm_up(stack, entries):
    runners = [stack.enter_context(started(entry)) for entry in entries]
    goals = [runner.warm for runner in runners]
    take_turns(runners, goals, 1 + max(goals) // WARM_TURN)
    for runner in runners:
        runner.start_clock()
    return runners


def race(events, *entries, slow=1):
    """A lap for each entry, which is a context that gives a `Contender`.

    The first waits while the others warm up, and must not lose its place in its group: name the slowest first.
    If several are `slow`, they warm up in turns.
    """
    with ExitStack() as stack:
        runners = warm_up(stack, entries[:slow])
        for entry in entries[slow:]:
            runners += warm_up(stack, [entry])
        take_turns(runners, [runner.finished + events for runner in runners], TURNS)
        return [runner.lap() for runner in runners]


def time_alone(entry, seconds):
    """For a contender that commits too seldom to take turns: up to its first commit after so many seconds."""
    with ExitStack() as stack:
        (runner,) = warm_up(stack, [entry])
        while runner.seconds < seconds:
            runner.run_to(runner.finished + 1)
        return runner.lap()
