"""Workers on the embedded broker, where any call can meet a crash, a stall, a lost reply, a fence or a rebalance.

python -m tests.worker.simulation 10000
"""

import argparse
import json
import logging
import random
import sys
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from itertools import pairwise
from typing import NamedTuple
from unittest.mock import patch

from connectors.errors import RefusedError, RetriableError
from detector.cluster import reader
from detector.decoding import parts
from detector.operate.rollback import plan_rollback, roll_back
from detector.statelog import framing, writer
from detector.streams import planner, tail
from detector.worker import pacing
from detector.worker.seeding.watch import LOOK_EVERY
from detector.worker.stages import route, router
from detector.worker.telemetry.metrics import Metrics
from tests.seeds.history import learn_from, stamped
from tests.support.embedded import (
    INCIDENTS,
    INPUT,
    NAME,
    OUTPUT,
    Crash,
    Site,
    configure,
    events,
    is_at_rest,
    shared_scorers,
)
from tests.worker.outcomes import check_outcomes

PARTITIONS, EVENTS, INPUTS = 3, 160, 8
SESSION_TIMEOUT, TRANSACTION_TIMEOUT = 6, 4
MOST_FAULTS = 8
SECOND = {"name": "q", "features": {"x": {"path": "x", "as": "delta"}}, "include": ["host"]}
HOUR = 3_600_000
SUMS = {"x": {"aggregate": "sum"}, "n": {"aggregate": "count"}}
WINDOWS = {
    "features": SUMS,
    "window": {"every": "6h", "grace": "1h"},
    "alert": {"silent_for": "30h", "labels": ["host", "x"]},
}
TICKING = {"features": SUMS, "window": {"every": "9s", "grace": "1s"}, "alert": {"silent_for": "25s", "labels": ["x"]}}
KEYED = {"key": "host"}
TIMED = {"timestamp": "t"}
CHANGES = (
    [{}],
    [KEYED | {"version": 2}, SECOND],
    [KEYED | {"version": 2}],
    [{"key": "$key", "version": 3}, SECOND],
    [KEYED | WINDOWS | {"version": 4}],
    [WINDOWS | {"version": 5}, SECOND],
    [KEYED | {"partitioned_by_key": True, "version": 6}],
)
WIDTH_FROM = {60: 5, 110: 6}
"""By the number of the event that first meets it."""


class Kind(NamedTuple):
    pipelines: list
    settings: dict | None = None
    step: int = 1000
    """Milliseconds of event time between events. With an hour, the wall time that a run takes decides nothing."""
    scattered: bool = False
    ticks: bool = False
    """All the input is there at the start, and the run goes on until every stream is silent."""
    goes_back: str | None = None
    batched: bool = False
    history: int = 0
    """So many of the events are learned beforehand, and the last third of those come again."""
    grows: bool = False
    changes: tuple[list, ...] = ()
    """Other pipelines, to which the config changes in mid-run, and back."""


CONFIGS = {
    "trimmed": Kind([{}, SECOND], {"state": {"history": "2s"}}),
    "bounded": Kind([{"streams": {"idle_ttl": "12s", "max": 3}, "warmup": 1}], goes_back="offsets"),
    "repartitioned": Kind([KEYED, SECOND], {"state": {"history": "2s"}}),
    "plain": Kind([{}], goes_back="offsets"),
    "merged": Kind([KEYED, SECOND | KEYED], scattered=True, goes_back="rollback"),
    "windows": Kind([WINDOWS, SECOND], step=HOUR),
    "merged windows": Kind([WINDOWS | KEYED], {"state": {"history": "2s"}}, step=HOUR, scattered=True),
    "batches": Kind([{}, SECOND | KEYED], goes_back="rollback", batched=True),
    "seeded": Kind([TIMED, SECOND | KEYED | TIMED], history=60, goes_back="rollback"),
    "grown": Kind([{}, SECOND], grows=True, goes_back="rollback"),
    "grown windows": Kind([WINDOWS], {"state": {"history": "2s"}}, step=HOUR, grows=True),
    "changed": Kind([{}, SECOND], changes=CHANGES),
    "ticks": Kind([TICKING], ticks=True),
    "merged ticks": Kind([TICKING | KEYED], scattered=True, ticks=True),
}
# The others only touch the client's own memory, so they cannot time out.
REMOTE_CALLS = {
    "initialize", "send_offsets", "commit", "abort", "committed", "start_offsets", "end_offsets", "offsets_for_times",
    "delete_records", "topics", "topic_config", "create_topic", "grow_topic", "topic_names", "group_members",
}  # fmt: skip
TRANSACTION_CALLS = {"consume", "membership", "begin", "produce", "send_offsets", "commit", "abort"}
FAULTS = ["crash", "stall", "stall", "fence", "rebalance", "signal"]
METRICS = Metrics()


@contextmanager
def in_miniature():
    """Limits so small that a few events make shares span records, and rewinds span transactions."""
    with ExitStack() as stack:
        stack.enter_context(shared_scorers())
        stack.enter_context(patch.object(framing, "MAX_RECORD_BYTES", 3000))
        stack.enter_context(patch.object(writer, "BURST_BYTES", 1))
        stack.enter_context(patch.object(writer, "CHECKPOINT_PART", 1))
        stack.enter_context(patch.object(reader, "RECORDS_PER_CALL", 5))
        stack.enter_context(patch.object(reader, "SMALL_BYTES", 0))
        stack.enter_context(patch.object(reader, "WAIT", 0.3))
        stack.enter_context(patch.object(pacing, "FIRST_BATCH", 25))
        stack.enter_context(patch.object(pacing, "MOST_MESSAGES", 25))
        stack.enter_context(patch.object(parts, "SMALL_BYTES", 150))
        stack.enter_context(patch.object(planner, "MOST_WINDOWS", 9))
        for name, value in {"MOST_AHEAD": 15, "LEAST_AHEAD": 5}.items():
            stack.enter_context(patch.object(route, name, value))
        stack.enter_context(patch.object(tail, "TAIL", 4))
        stack.enter_context(patch.object(router, "RECORD_BYTES", 400))
        stack.callback(logging.disable, logging.NOTSET)
        logging.disable()
        yield


def is_all_silent(site, pairs):
    last = {each["key"]: each for each in site.records(INCIDENTS)}
    return sum((each["status"], each["cause"]) == ("opened", "silence") for each in last.values()) == len(dict(pairs))


def site_for(kind, settings, **cluster):
    site = Site(settings, PARTITIONS, kind.step, **cluster)
    if kind.step == HOUR:
        # Every partition gets to the same last time, so the same windows have closed by the end.
        site.time_stops_at = EVENTS - 40
    return site


def prepare(kind, site, pairs):
    """Gives the events to feed."""
    if kind.history:
        pairs = stamped(site, pairs)
        learn_from(site, pairs[: kind.history])
        site.fed = 2 * kind.history // 3
    if kind.grows:
        site.run()
    return pairs[site.fed :]


def feed(kind, site, pairs):
    for some in ([pair] for pair in pairs) if kind.grows else [pairs]:
        if kind.grows and site.fed in WIDTH_FROM:
            # Workers count the partitions once a second, and two growths within that time are one to them.
            site.clock.sleep(LOOK_EVERY)
            site.cluster.grow_topic(INPUT, WIDTH_FROM[site.fed])
        (site.scatter if kind.scattered else site.feed)(some)


def in_batches(pairs):
    """Arrays of up to seven events, under the key of the first."""
    starts = [start for start in range(len(pairs)) if start % 13 in (0, 7, 8, 10)]
    batches = [pairs[start:stop] for start, stop in pairwise([*starts, len(pairs)])]
    return [(batch[0][0], b"[%b]" % b",".join(value for _, value in batch)) for batch in batches]


@cache
def reference(name, number):
    kind = CONFIGS[name]
    settings = configure(*kind.pipelines, commit_interval="1s", **kind.settings or {})
    pairs = events(EVENTS, keys=12, seed=number, bad=0 if kind.ticks else 0.05)
    if kind.batched:
        pairs = in_batches(pairs)
    site = site_for(kind, settings)
    feed(kind, site, prepare(kind, site, pairs))
    if kind.ticks or kind.step == HOUR:
        with closing(site.worker()) as worker:
            site.idle(400, worker)
    if not kind.ticks:
        site.run()
    return settings, pairs, site.output(), site.values()


class Simulation:
    def __init__(self, seed):
        self.random = random.Random(seed)
        name = list(CONFIGS)[seed % len(CONFIGS)]
        settings, self.pairs, self.expected, self.records = reference(name, self.random.randrange(INPUTS))
        self.kind = CONFIGS[name]
        timeouts = {"session_timeout": SESSION_TIMEOUT, "transaction_timeout": TRANSACTION_TIMEOUT}
        self.site = site_for(self.kind, settings, **timeouts)
        self.pending = prepare(self.kind, self.site, self.pairs)
        self.site.cluster.marker_delay = self.random.choice([0, 0, 0.5, 3])
        self.rate = self.random.choice([0.005, 0.02, 0.05])
        self.has_stable_names = self.random.random() < 0.5
        self.faults, self.allowed = Counter(), 0
        self.workers, self.in_a_call, self.started = {}, set(), 0

    def run(self):
        self.storm()
        if self.kind.ticks:
            # Empty windows go on for as long as the workers do.
            for place, written in self.site.output().items():
                assert written == self.expected[place][: len(written) if place[0] == OUTPUT else None], (
                    "the ticks' output differs"
                )
            return self.faults
        if self.kind.step == HOUR or self.kind.changes:
            self.site.run()
            self.site.clock.sleep(self.site.cluster.marker_delay + 1)
        if self.kind.changes:
            check_outcomes(self.site)
            return self.faults
        assert self.site.output() == self.expected, "the output differs from an undisturbed run's"
        for _ in range(self.random.choice([1, 2]) if self.kind.goes_back else 0):
            self.go_back()
        return self.faults

    def storm(self):
        self.allowed = MOST_FAULTS
        for _ in range(1500):
            self.step()
            is_done = not self.pending and self.is_caught_up() and all(map(is_at_rest, self.workers.values()))
            if is_done and (not self.kind.ticks or is_all_silent(self.site, self.pairs)):
                self.allowed = 0
                for worker in self.workers.values():
                    worker.close()
                self.workers = {}
                self.site.clock.sleep(2 * SESSION_TIMEOUT)
                return
        raise AssertionError("the workers never reached the end of the input")

    def is_caught_up(self):
        """After a change, the last run must finish what is left."""
        return self.site.is_caught_up() or (self.kind.changes and self.random.random() < 0.1)

    def go_back(self):
        """Move the offsets back, or roll back. Under more faults, the same records must come again, once."""
        self.site.fresh()
        if self.kind.goes_back == "rollback":
            moment, operator = self.site.time(self.random.randrange(len(self.pairs))), self.site.operator()
            roll_back(operator, plan_rollback(operator, moment, None))
            again = [each for each in self.records if json.loads(each)["timestamp"] >= moment]
        else:
            targets = [self.random.randrange(self.site.log(INPUT, index).end + 1) for index in range(PARTITIONS)]
            for index, offset in enumerate(targets):
                self.site.move_offset(offset, index)
            again = [each for each in self.records if (at := json.loads(each))["offset"] >= targets[at["partition"]]]
        self.storm()
        assert self.site.fresh() == sorted(again), "the records after a rollback differ from the first ones"

    def step(self):
        if self.pending and (self.kind.ticks or self.random.random() < 0.6):
            count = EVENTS if self.kind.ticks else self.random.choice([self.random.randint(1, 24)] * 9 + [100])
            count = self.random.randint(1, 4) if self.kind.changes else count
            feed(self.kind, self.site, self.pending[:count])
            self.pending = self.pending[count:]
        slot = self.random.choice("aab" if self.allowed and self.random.random() < 0.9 else "abc")
        if slot in self.in_a_call:
            return
        if self.kind.changes and self.pending and self.random.random() < 0.06:
            pipelines = self.random.choice([self.kind.pipelines, *self.kind.changes])
            self.site.settings = configure(*pipelines, commit_interval="1s")
        if slot in self.workers and self.workers[slot].settings != self.site.settings and self.random.random() < 0.2:
            self.workers[slot].stop()
        if slot not in self.workers:
            self.started += 1
            name = slot if self.has_stable_names else f"{slot}{self.started}"
            self.workers[slot] = self.site.worker(
                name=name, metrics=METRICS, hook=lambda call: self.disturb(slot, call)
            )
        worker = self.workers[slot]
        self.in_a_call.add(slot)
        try:
            worker.turn()
            if worker.finished:
                worker.close()
                del self.workers[slot]
        except Crash:
            worker.broker.kill()
            del self.workers[slot]
        finally:
            self.in_a_call.remove(slot)

    def disturb(self, slot, call):
        rate = self.rate if call.name in TRANSACTION_CALLS else self.rate / 4
        if not self.allowed or self.random.random() > rate:
            return
        faults = FAULTS + 3 * ["lost"] * (call.name in REMOTE_CALLS)
        faults += 3 * ["refusal"] * ((call.name, call.done) == ("produce", False))
        fault, worker, cluster = self.random.choice(faults), self.workers[slot], self.site.cluster
        self.allowed -= 1
        self.faults[fault] += 1
        match fault:
            case "crash":
                raise Crash
            case "lost":
                raise RetriableError(f"{call.name} timed out")
            case "refusal":
                raise RefusedError("unknown partition")
            case "fence":
                cluster.fence(f"{NAME}-{call.process}")
            case "rebalance":
                cluster.rebalance(NAME)
            case "signal":
                worker.stop()
            case "stall":
                worker.broker.freeze()
                self.site.clock.sleep(self.random.choice([1, TRANSACTION_TIMEOUT + 1, SESSION_TIMEOUT + 1]))
                for _ in range(self.random.randrange(16)):
                    self.step()
                worker.broker.thaw()


def simulate(seeds):
    """The faults that were injected. A failure names its seed."""
    faults = Counter()
    with in_miniature():
        for seed in seeds:
            try:
                faults += Simulation(seed).run()
            except Exception as error:
                error.add_note(f"Repeat it with: python -m tests.worker.simulation 1 --first {seed}")
                raise
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("seeds", type=int)
    parser.add_argument("--first", type=int, default=0)
    arguments = parser.parse_args()
    faults, stop = Counter(), arguments.first + arguments.seeds
    for start in range(arguments.first, stop, 500):
        faults += simulate(range(start, min(start + 500, stop)))
        print(f"seeds below {min(start + 500, stop)} passed", file=sys.stderr)
    print(f"{arguments.seeds:,} seeds, {faults.total():,} faults, no lost, repeated or different record")
    print(", ".join(f"{name} {count:,}" for name, count in faults.most_common()))


if __name__ == "__main__":
    main()
