"""From a run of raw events to the closed windows, each of which is one event to the steps."""

from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from detector.decoding.columns import pick
from detector.decoding.events import Events
from detector.scoring import Scorer
from detector.scoring.batch import ScoredBatch
from detector.scoring.results import FAILED, REJECTED, UNREACHED, Results
from detector.streams.entries import Ints
from detector.streams.labels import LATE
from detector.streams.table import ABSENT
from detector.windows.aggregate import LOW, VALUE
from detector.windows.kernel import CLOSED_BY, EVENTS, NUMBER, ROW

if TYPE_CHECKING:
    from detector.streams.streams import Streams


def closed_windows(
    streams: "Streams", rows: Ints, events: Events, open_from: Ints, only: Ints | None
) -> tuple[Ints, Events, int]:
    """Add the events. Gives the windows that close, by time and key, with their rows; and how many events were late.

    With `only`, there is no event to add, and those rows alone close windows.
    """
    table, windowing = streams.table, streams.row.windowing
    assert windowing
    addresses = (table.addresses if only is None else table.addresses[only]) + streams.row.windows_at
    closed, results, late = windowing.add(
        addresses, rows, events.timestamps, events.values, open_from, streams.open_from
    )
    if only is not None:
        closed[:, ROW] = only[closed[:, ROW]]
    elif len(open_from):
        streams.open_from = int(open_from[-1])

    # Rows lie in another order after a restore.
    distinct, which = np.unique(closed[:, ROW], return_inverse=True)
    names = [key or b"" for key in pick(table.keys, distinct.tolist())]
    ranks = np.argsort(sorted(range(len(names)), key=names.__getitem__))
    order = np.lexsort((ranks[which], closed[:, NUMBER], closed[:, CLOSED_BY]))
    closed, results = closed[order], results[order]

    closers, ends = closed[:, CLOSED_BY], (closed[:, NUMBER] + 1) * windowing.every
    keys = pick(table.keys, closed[:, ROW].tolist())
    windows = Events(events.positions[closers], events.ids.at(closers), keys, ends, results[:, :, VALUE].copy())
    windows.windows = np.column_stack([ends - windowing.every, ends, closed[:, EVENTS]])
    windows.intervals, windows.merged = results[:, :, LOW:].copy(), events.log_offsets[closers]
    if streams.scorer.settings.alert.labels:
        if events.labels:
            numbers = np.where(late, LATE, events.timestamps // windowing.every).tolist()
            labelled = zip(events.keys, events.labels, numbers, strict=True)
            streams.labels.note(compress(labelled, (rows != ABSENT).tolist()))
        windows.labels = list(map(streams.labels.close, keys, closed[:, NUMBER].tolist()))
    return closed[:, ROW], windows, int(late.sum())


def score_windows(scorer: Scorer, addresses: Ints, windows: Events, explain: bool) -> ScoredBatch:
    """A window has no message to be tried again, so one on which a step breaks is refused like any other."""
    results, errors = _process_all(scorer, addresses, windows, explain)
    refused = [(windows.select(slice(i, i + 1)), *errors[i]) for i in sorted(errors)]
    return ScoredBatch(scorer.settings, windows, results, refused=refused)


def _process_all(
    scorer: Scorer, addresses: Ints, windows: Events, explain: bool
) -> tuple[Results, dict[int, tuple[str, str]]]:
    """Goes on past failures. Also gives the reason and error of each window that was refused."""
    results = scorer.process(addresses, windows, explain)
    refused = np.flatnonzero((results.outcomes == REJECTED) | (results.outcomes == FAILED))
    errors = {i: scorer.rejection(results, i) for i in refused.tolist()}
    if not len(rest := np.flatnonzero(results.outcomes == UNREACHED)):
        return results, errors
    parts, places = [results], np.arange(len(results))
    places[rest] = len(results) + np.arange(len(rest))
    for half in np.array_split(rest, 2):  # Otherwise a step that always fails would take quadratic time.
        part, more = _process_all(scorer, addresses[half], windows.select(half), explain)
        parts.append(part)
        errors |= {int(half[i]): error for i, error in more.items()}
    return Results.join(parts).select(places), errors
