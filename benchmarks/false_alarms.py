"""False alarms of the default pipeline on healthy streams, and how often it catches an 8σ spike.

    python -m benchmarks.false_alarms [--streams 50] [--events 22000]

A cell is the share of events flagged, divided by `false_alarm_rate`. The first three are for the events after a
stream's 2,000th, and the last for those before it, at the default rate.
"""

import argparse

import numpy as np

from benchmarks.judging import run_stream, scorer_for
from tests.support.healthy import FAMILIES, healthy

RATES = (1e-3, 1e-4, 1e-5)
DEFAULT_RATE = 1e-4
WARMUP = 128
SETTLED = 2000
WIDTHS = (1, 8)


def names(width):
    return [f"x{j}" for j in range(width)]


def false_alarms(family, width, streams, events):
    scorers = {rate: scorer_for(names(width), threshold={"false_alarm_rate": rate}) for rate in RATES}
    flags = {rate: [] for rate in RATES}
    for seed in range(streams):
        values = healthy(family, events, width, seed)
        for rate, scorer in scorers.items():
            flags[rate].append(run_stream(scorer, values).table["anomaly"].copy())
    settled = [np.mean(np.array(flags[rate])[:, SETTLED:]) / rate for rate in RATES]
    return [*settled, np.mean(np.array(flags[DEFAULT_RATE])[:, WARMUP:SETTLED]) / DEFAULT_RATE]


def spikes_caught(width, age, trials):
    """The share of streams that flag 8σ added to one feature of their last event, and name it first."""
    scorer, caught = scorer_for(names(width)), 0
    for seed in range(trials):
        values = healthy("gaussian", age + 1, width, seed)
        values[-1, seed % width] += 8
        results = run_stream(scorer, values)
        last = results.table[-1]
        caught += last["anomaly"] and results.why[last["detail"], :, 2].argmax() == seed % width
    return caught / trials


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--streams", type=int, default=50, help="for each row")
    parser.add_argument("--events", type=int, default=22_000, help="in each stream")
    options = parser.parse_args()
    if options.events <= SETTLED or options.streams < 1:
        parser.error(f"give one stream or more, of over {SETTLED} events")

    print("| Values | Features | 1e-3 | 1e-4 | 1e-5 | Before event 2,000 |\n|---|--:|--:|--:|--:|--:|")
    for family in FAMILIES:
        for width in WIDTHS:
            ratios = false_alarms(family, width, options.streams, options.events)
            print(f"| {family} | {width} |", " | ".join(f"{ratio:.2f}" for ratio in ratios), "|", flush=True)

    ages = (300, 1000, 2000, 10_000)
    print("\n| Features |", " | ".join(f"8σ spike at event {age:,}" for age in ages), "|\n|--:|" + "--:|" * len(ages))
    for width in WIDTHS:
        shares = (spikes_caught(width, age, 10 * options.streams) for age in ages)
        print(f"| {width} |", " | ".join(f"{share:.1%}" for share in shares), "|", flush=True)


if __name__ == "__main__":
    main()
