"""The largest difference between the deterministic transformers' output and aberrant's.

    python -m benchmarks.transformer_agreement DATA

Reads every .csv.gz file under DATA whose features are numeric; `timestamp` and `label` are left out. Each event
is transformed, then learned. Differences are absolute, or relative where the value exceeds 1. PCA is compared
up to each component's sign, and only where its eigenvalue stands apart. Exits 1 if a limit is passed.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from aberrant.transform import preprocessing, projection

from detector import transform

LIMITS = {
    "FeatureSchemaGuard": 1e-9,
    "MinMaxScaler": 1e-9,
    "StandardScaler": 1e-9,
    "RollingRobustScaler": 1e-9,
    "IncrementalPCA": 1e-6,
}
DISTINCT = 1e-6  # the least gap to the next eigenvalue or to zero, as a share of the largest


def differences(name, frame):
    """One for each output value that can be compared."""
    is_pca = name == "IncrementalPCA"
    parameters = {"n_components": min(3, frame.shape[1])} if is_pca else {}
    ours = getattr(transform, name)(**parameters).process_many(frame)
    peer = getattr(projection if is_pca else preprocessing, name)(**parameters)
    theirs = np.full(ours.shape, np.nan)
    for i, event in enumerate(frame.to_dict("records")):
        if i >= (peer.n0 if is_pca else 1):
            result = peer.transform_one(event)
            theirs[i] = [result[column] for column in ours.columns]
            if is_pca:
                gaps = -np.diff([np.inf, *peer.values, 0])
                theirs[i, np.minimum(gaps[:-1], gaps[1:]) <= DISTINCT * peer.values[0]] = np.nan
        peer.learn_one(event)
    compared = ~np.isnan(theirs)
    ours, theirs = ours.to_numpy()[compared], theirs[compared]
    return np.abs(np.abs(ours) - np.abs(theirs) if is_pca else ours - theirs) / np.maximum(np.abs(theirs), 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=1000, help="rows read from each file")
    options = parser.parse_args()
    frames = {
        path.name: pd.read_csv(path, nrows=options.rows).drop(columns=["timestamp", "label"], errors="ignore")
        for path in sorted(options.folder.rglob("*.csv.gz"))
    }
    frames = {name: frame for name, frame in frames.items() if frame.select_dtypes("number").shape == frame.shape}
    if not frames:
        parser.error(f"no numeric .csv.gz files under {options.folder}")

    print("| Transformer | Files | Values | Largest difference | In | Limit |\n|---|--:|--:|--:|---|--:|")
    passed = True
    for name, limit in LIMITS.items():
        found = {file: np.nan_to_num(differences(name, frame), nan=np.inf) for file, frame in frames.items()}
        worst = max(found, key=lambda file: found[file].max(initial=0))
        largest, values = found[worst].max(), sum(map(len, found.values()))
        passed &= largest <= limit
        where = worst.removesuffix(".csv.gz") if largest else ""
        print(f"| {name} | {len(found)} | {values:,} | {largest:.1e} | {where} | {limit:.0e} |", flush=True)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
