"""ROC AUC of the online isolation forest beside aberrant's, at equal settings.

    python -m benchmarks.forest_accuracy DATA/tabular

Each file is a gzip CSV with numeric features and a `label` column. Every event is scored, then learned.
aberrant takes milliseconds per event, so both get only each file's first rows.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from aberrant.model.iforest import OnlineIsolationForest as AberrantForest
from sklearn.metrics import roc_auc_score

from detector.model import OnlineIsolationForest

SETTINGS = {"num_trees": 32, "max_leaf_samples": 32, "window_size": 2048}
WARMUP = 128


def our_scores(features, seed):
    return OnlineIsolationForest(**SETTINGS, seed=seed).process_many(features)


def aberrant_scores(features, seed):
    forest, scores = AberrantForest(**SETTINGS, seed=seed), []
    for event in features.to_dict("records"):
        scores.append(forest.score_one(event))
        forest.learn_one(event)
    return np.array(scores)


def mean_auc(scorer, frame, seeds):
    features, labels = frame.drop(columns="label"), frame["label"][WARMUP:]
    return np.mean([roc_auc_score(labels, scorer(features, seed)[WARMUP:]) for seed in range(seeds)])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=1000, help="rows read from each file")
    parser.add_argument("--seeds", type=int, default=20, help="runs averaged for our forest")
    parser.add_argument("--peer-seeds", type=int, default=1, help="runs averaged for aberrant's")
    options = parser.parse_args()
    paths = sorted(options.folder.glob("*.csv.gz"))
    if not paths:
        parser.error(f"no .csv.gz files in {options.folder}")

    print("| File | Rows | Anomalies | detector | aberrant |\n|---|--:|--:|--:|--:|")
    results = []
    for path in paths:
        frame = pd.read_csv(path, nrows=options.rows)
        anomalies = int(frame["label"][WARMUP:].sum())
        cells = "n/a | n/a"
        if anomalies:
            results.append(
                [mean_auc(our_scores, frame, options.seeds), mean_auc(aberrant_scores, frame, options.peer_seeds)]
            )
            cells = "{:.3f} | {:.3f}".format(*results[-1])
        print(f"| {path.name.split('.')[0]} | {len(frame):,} | {anomalies:,} | {cells} |", flush=True)
    print("| **Mean** | | | **{:.3f}** | **{:.3f}** |".format(*np.mean(results, axis=0)))


if __name__ == "__main__":
    main()
