"""The one-class SVM on public data: MATLAB's two census examples, long streams, and scikit-learn's exact SVM.

    python -m benchmarks.svm_accuracy DATA

DATA holds census/adult.csv.gz (UCI Adult's training file, with a header) and tabular/NAME.csv.gz (ADBench sets, with
a `label` column). Exits with 1 if a figure is outside its accepted range.
"""

import argparse
import math
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score
from sklearn.svm import OneClassSVM

from detector.model import IncrementalOneClassSVM, fit_one_class_svm
from detector.model.svm.options import SOLVERS

SEEDS = range(10)
LEAST_AUC = {"shuttle": 0.98, "http": 0.98, "cardio": 0.91, "pageblocks": 0.87}


def census_chunks(folder):
    rows = pd.read_csv(folder / "census/adult.csv.gz", na_values="?").dropna().select_dtypes("number")
    return np.split(rows.to_numpy()[:30_100], 301)


def default_census_run(chunks, seed):
    model, flagged, thresholds, medians = IncrementalOneClassSVM(seed=seed), 0, [], []
    for chunk in chunks:
        model.fit(chunk)
        flags, scores = model.is_anomaly(chunk)
        flagged += flags.sum()
        thresholds.append(model.score_threshold)
        medians.append(np.median(scores))
    return flagged, max(thresholds), np.argmax(thresholds) + 1, thresholds[-1], medians[0], np.abs(medians[-100:]).max()


def default_census(chunks):
    flagged, peak, peak_chunk, final, first_median, late_median = np.transpose(
        [default_census_run(chunks, seed) for seed in SEEDS]
    )
    yield "Census, defaults: anomalies (MATLAB: 0)", flagged, 0, 0
    yield "highest threshold", peak, 0.5, 3.5
    yield "chunk that reaches it", peak_chunk, 1, 20
    yield "final threshold", final, 0.08, 0.6
    yield "its median (MATLAB: 0.18)", np.median(final), 0.14, 0.26
    yield "median score of the first chunk", first_median, -1.7, -0.5
    yield "largest absolute median of the last 100 chunks", late_median, 0, 0.3


def contaminated_census_run(chunks, seed):
    model = IncrementalOneClassSVM(
        contamination_fraction=0.001,
        standardize_data=True,
        estimation_period=2000,
        score_warmup_period=10_000,
        seed=seed,
    )
    flags, scores, thresholds = zip(*((*model.fit(chunk), model.score_threshold) for chunk in chunks), strict=True)
    return np.sum(flags), np.isnan(scores).sum(), model.num_training_observations, np.abs(thresholds[:20]).max()


def contaminated_census(chunks):
    flagged, unscored, trained, early = np.transpose([contaminated_census_run(chunks, seed) for seed in SEEDS])
    yield "Census, contamination 0.001: anomalies", flagged, 8, 28
    yield "their mean (MATLAB: 18)", flagged.mean(), 15, 21
    yield "rows without a score", unscored, 12_000, 12_000
    yield "rows trained on", trained, 28_100, 28_100
    yield "threshold through chunk 20", early, 0, 0


def long_stream(name, rows, labels):
    """The service preset with each solver, on the set repeated in random order."""
    random = np.random.default_rng(0)
    order = np.concatenate([random.permutation(len(rows)) for _ in range(math.ceil(150_000 / len(rows)))])[:150_000]
    aucs = []
    for solver in SOLVERS:
        model = IncrementalOneClassSVM(**IncrementalOneClassSVM.service_parameters({"solver": solver}))
        thirds = zip(np.split(labels[order], 3), np.split(model.process_many(rows[order]), 3), strict=True)
        aucs.append([roc_auc_score(*third) for third in list(thirds)[1:]])
    middle, last = np.transpose(aucs)
    yield f"{name}: ROC AUC, events 100,001 to 150,000", last, LEAST_AUC[name], 1
    yield "change from the 50,000 before", np.abs(last - middle), 0, 0.01


def batch_agreement(rows):
    rows = np.random.default_rng(0).permutation(rows)
    training, later = rows[: min(3000, len(rows) - 1000)], rows[-1000:]
    model, _, scores = fit_one_class_svm(
        training, standardize_data=True, kernel_scale="auto", num_expansion_dimensions=256, seed=0
    )
    z = (training - model.mu) / model.sigma
    exact = OneClassSVM(nu=0.5, gamma=1 / (2 * model.kernel_scale**2)).fit(z)
    yield "batch model's rank correlation with scikit-learn", spearmanr(scores, -exact.score_samples(z))[0], 0.9, 1
    streamed = [model.to_incremental(solver=solver).process_many(later) for solver in SOLVERS]
    correlations = [spearmanr(model.is_anomaly(later)[1], scores)[0] for scores in streamed]
    yield "and with its conversion, over 1,000 events", correlations, 0.9, 1


def figures(folder):
    chunks = census_chunks(folder)
    yield from default_census(chunks)
    yield from contaminated_census(chunks)
    for name in LEAST_AUC:
        frame = pd.read_csv(folder / f"tabular/{name}.csv.gz")
        labels = frame.pop("label").to_numpy()
        yield from long_stream(name, frame.to_numpy(), labels)
        yield from batch_agreement(frame.to_numpy())


def span(*values):
    return " to ".join(dict.fromkeys(f"{round(value, 3):,g}" for value in (min(values), max(values))))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    print("| Figure | Measured | Accepted | |\n|---|--:|--:|---|")
    all_met = True
    for name, measured, low, high in figures(folder):
        values = np.atleast_1d(measured)
        met = ((low <= values) & (values <= high)).all()
        all_met &= met
        print(f"| {name} | {span(*values)} | {span(low, high)} | {'met' if met else '**missed**'} |", flush=True)
    sys.exit(0 if all_met else 1)


if __name__ == "__main__":
    main()
