"""The Python calls beside aberrant's and River's, in one run.

    python -m benchmarks.steps

An event costs one transform or score, and one learn. Times are CPU microseconds per event, the best of
several rounds, after the windows have filled.
"""

import argparse
import time

import numpy as np
from aberrant.model.iforest import OnlineIsolationForest as AberrantForest
from aberrant.transform import preprocessing, projection
from river import anomaly
from river import preprocessing as river_preprocessing

from detector import model, transform

ROUNDS = 5
SECONDS_PER_ROUND = 0.03
WARMUP = 2500


def pairs(width):
    """Each step's name, the peer's name, our step and the peer's."""
    components = min(3, width)
    for module, name, parameters in [
        (preprocessing, "FeatureSchemaGuard", {}),
        (preprocessing, "MinMaxScaler", {}),
        (preprocessing, "StandardScaler", {}),
        (preprocessing, "RollingRobustScaler", {}),
        (projection, "IncrementalPCA", {"n_components": components}),
        (projection, "RandomProjection", {"n_components": components, "seed": 0}),
    ]:
        yield name, "aberrant", getattr(transform, name)(**parameters), getattr(module, name)(**parameters)
    forest = {"num_trees": 32, "window_size": 2048, "seed": 0}
    yield "OnlineIsolationForest", "aberrant", model.OnlineIsolationForest(**forest), AberrantForest(**forest)
    yield (
        "MinMaxScaler \\| HalfSpaceTrees",
        "River",
        transform.MinMaxScaler() | model.HalfSpaceTrees(seed=0),
        river_preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0),
    )


def one_by_one(step):
    is_model = getattr(step, "is_model", hasattr(step, "score_one"))
    evaluate, learn = step.score_one if is_model else step.transform_one, step.learn_one

    def run(events):
        for event in events:
            evaluate(event)
            learn(event)

    return run


def microseconds(*jobs):
    """Time (function, rows) jobs in alternating rounds, so that a busy spell slows all of them alike."""

    def per_row(run, rows, first, count):
        rows = rows[first % (len(rows) - count + 1) :][:count]
        start = time.thread_time()
        run(rows)
        return (time.thread_time() - start) / count

    counts = [int(np.clip(SECONDS_PER_ROUND / per_row(run, rows, 0, 10), 10, len(rows))) for run, rows in jobs]
    counts = [len(rows) if isinstance(rows, np.ndarray) else n for (_, rows), n in zip(jobs, counts, strict=True)]
    rounds = [[per_row(*job, 10 + i * n, n) for job, n in zip(jobs, counts, strict=True)] for i in range(ROUNDS)]
    return np.min(rounds, axis=0) * 1e6


def compare(width):
    rows = np.random.default_rng(0).normal(size=(WARMUP + 10_000, width))
    events = [dict(zip([f"x{j:02}" for j in range(width)], row, strict=True)) for row in rows.tolist()]
    for name, peer_name, ours, peer in pairs(width):
        for event in events[:WARMUP]:
            ours.learn_one(event)
        if isinstance(peer, AberrantForest):  # one at a time, this would take ten seconds
            for chunk in np.split(rows[:WARMUP].astype(np.float32), WARMUP // 20):
                peer.learn_batch(chunk)
        else:
            for event in events[:300]:
                peer.learn_one(event)
        theirs, one, many = microseconds(
            (one_by_one(peer), events[WARMUP:]), (one_by_one(ours), events[WARMUP:]), (ours.process_many, rows[WARMUP:])
        )
        cells = f"{theirs:,.1f} | {one:.2f} | {theirs / one:,.1f}× | {many:.3f} | {theirs / many:,.0f}×"
        print(f"| {width} | {name} | {peer_name} | {cells} |", flush=True)


def compare_windows(width):
    rows = np.random.default_rng(0).normal(size=(20_000, width))
    scalers = [transform.RollingRobustScaler(window) for window in (256, 4096)]
    for scaler in scalers:
        scaler.learn_many(rows)
    small, large = microseconds(*((scaler.process_many, rows) for scaler in scalers))
    print(f"| {width} | {small:.2f} | {large:.2f} | {large / small:.1f}× |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--features", type=int, nargs="+", default=[2, 8, 64])
    widths = parser.parse_args().features
    print("| Features | Step | Peer | Peer µs | One-event µs | Speed-up | `process_many` µs | Speed-up |")
    print("|--:|---|---|--:|--:|--:|--:|--:|")
    for width in widths:
        compare(width)
    print("\n| Features | RollingRobustScaler µs, window 256 | Window 4,096 | Cost ratio |\n|--:|--:|--:|--:|")
    for width in widths:
        compare_windows(width)


if __name__ == "__main__":
    main()
