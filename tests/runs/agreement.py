"""Do the worker on Apache Kafka, `detector score` and the Python one-event calls give the same scores, bit for bit?

    python -m tests.runs.agreement DATA/smd DATA/skab

A folder's gzip CSV files share their columns, and each file is one key. `timestamp` and `label` are not features.
Rows are given times a minute apart. The Python calls have no `adapt_after`, so their match is a pipeline that never
adapts.
"""

import argparse
import struct
from collections import Counter
from pathlib import Path

import msgspec
import pandas as pd

from detector.model import Auto, OnlineIsolationForest
from detector.transform import StandardScaler
from tests.support.deployment import Deployment, Report
from tests.support.kafka import exit_on_sigterm, start_kafka

STEPS = {
    "forest": ["standard_scaler", {"online_isolation_forest": {"num_trees": 32, "window_size": 2048}}],
    "auto": ["auto"],
}
IN_PYTHON = {
    "forest": lambda: StandardScaler() | OnlineIsolationForest(num_trees=32, window_size=2048, seed=0),
    "auto": lambda: Auto(seed=0),
}
ADAPTATIONS = {"": {"adapt_after": 10**9}, "-adapting": {"adapt_after": "1h"}}


def milliseconds_of(row):
    return 1_700_000_000_000 + 60_000 * row


def bits(score):
    return None if score is None else struct.pack("d", score)


def one_event_scores(streams):
    scores = {}
    for name, build in IN_PYTHON.items():
        for key, events in streams.items():
            pipeline = build()
            for seen, event in enumerate(events):
                when = milliseconds_of(seen)
                scores[name, key, seen] = bits(pipeline.score_one(event, timestamp=when)) if pipeline.is_ready else None
                pipeline.learn_one(event, timestamp=when)
    return scores


def scores_of(records):
    return {(record.pipeline, record.key, record.seen): bits(record.score) for record in records}


def run(bootstrap_servers, streams):
    """`streams` maps each key to its events, as dicts."""
    features = list(next(iter(streams.values()))[0])
    pipelines = [
        {"name": name + suffix, "timestamp": "time", "features": features, "steps": steps} | adaptation
        for name, steps in STEPS.items()
        for suffix, adaptation in ADAPTATIONS.items()
    ]
    keys = [key.encode() for key, events in streams.items() for _ in events]
    lines = [
        msgspec.json.encode({"source": key, **event, "time": milliseconds_of(row)})
        for key, events in streams.items()
        for row, event in enumerate(events)
    ]
    with Deployment(bootstrap_servers, pipelines, partitions=3, kafka={}) as deployment:
        deployment.feed(keys, lines)
        deployment.run_to_end()
        records = deployment.output().decoded()
        offline = scores_of(deployment.score(lines, "--key", "source"))
    worker, python = scores_of(records), one_event_scores(streams)
    # The Python calls have no warm-up, so they also score events that the worker does not.
    scored = {event: score for event, score in worker.items() if score is not None}
    unadapted = {event: score for event, score in scored.items() if event[0] in STEPS}
    figures = {
        "Streams": len(streams),
        "Events": len(lines),
        "Scores compared": len(scored),
        "Scores that a new baseline changed": sum(
            worker.get((f"{name}-adapting", key, seen)) != score for (name, key, seen), score in unadapted.items()
        ),
    }
    expected = {(name + suffix, key, seen) for name, key, seen in python for suffix in ADAPTATIONS}
    errors = {
        "Records missing or extra": abs(len(records) - len(expected)) + len(worker.keys() ^ expected),
        "Scores that differ from `detector score`": len(worker.items() ^ offline.items()),
        "Scores that differ from the Python calls": len(unadapted.items() - python.items()),
    }
    return Report(figures, errors)


def read_streams(folder):
    frames = {path.name: pd.read_csv(path) for path in sorted(folder.glob("*.csv.gz"))}
    return {
        name: frame.drop(columns=["timestamp", "label"], errors="ignore").astype(float).to_dict("records")
        for name, frame in frames.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", type=Path, nargs="+")
    folders = parser.parse_args().folders
    exit_on_sigterm()
    total = Report(Counter(), Counter())
    with start_kafka() as kafka:
        for folder in folders:
            report = run(kafka.bootstrap_servers, read_streams(folder))
            total.figures.update(report.figures)
            total.errors.update(report.errors)
    total.print_and_exit()


if __name__ == "__main__":
    main()
