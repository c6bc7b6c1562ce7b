"""Run one pipeline over (key, seconds, values) events, as `detector score` does."""

import json
from functools import cache
from typing import NamedTuple

import numpy as np

from detector.records.encoder import encode_records
from detector.records.incidents import encode_incident
from detector.scoring import Scorer
from detector.settings.service import Output
from detector.streams.runner import StreamRunner
from detector.streams.streams import Streams
from tests.scoring.fleet import START, events_of, pipeline_settings

QUIET_MODEL = {"steps": [{"half_space_trees": {"n_trees": 1, "height": 1, "window_size": 4}}], "warmup": 10**6}


@cache
def _scorer(text):
    return Scorer(pipeline_settings(**json.loads(text)))


class Outcome(NamedTuple):
    records: list
    incidents: list
    rejected: list
    late: int
    batches: list

    def of(self, key):
        return [each for each in self.records if each["key"] == key]

    def values(self, key):
        """Each window's aggregates, by its start in seconds."""
        return {
            (start - START) / 1000: values
            for batch in self.batches
            for name, (start, _, _), values in zip(
                batch.events.keys, batch.events.windows.tolist(), batch.events.values.tolist(), strict=True
            )
            if name == key.encode()
        }


def run(moments, size=10**9, ticks=False, **settings):
    """With `ticks`, the clock runs on to the time of each part's first event, as it may in a merge.

    With `alert.labels`, each event has one, `at`, which is its time.
    """
    scorer = _scorer(json.dumps(QUIET_MODEL | settings))
    runner, batches, width = StreamRunner(Streams(scorer)), [], len(scorer.feature_names)
    for start in range(0, len(moments), size):
        part = moments[start : start + size]
        times = np.array([START + round(1000 * each[1]) for each in part])
        values = [[each[2] if len(each) > 2 else 1.0] * width for each in part]
        if ticks and not runner.held:
            runner.tick(int(times[0]))
            batches += iter(runner.catch_up, None)
        events = events_of([each[0].encode() for each in part], values, times, start + np.arange(len(part)))
        if scorer.settings.alert.labels:
            events.labels = [b'{"at":"%g"}' % each[1] for each in part]
        batches += runner.score(events)
    batches += runner.score(None)
    return Outcome(
        [json.loads(each) for batch in batches for each in encode_records(batch, Output())[1]],
        [json.loads(encode_incident(each)) for batch in batches for each in batch.changes],
        [each for batch in batches for each in batch.rejected],
        sum(batch.late for batch in batches),
        batches,
    )


def fleet(keys, start, stop, every=10, skews=()):
    """Each key reports every so many seconds, staggered. `skews` is the seconds by which some clocks are off."""
    names, skews = [f"k{each}" for each in range(keys)] if isinstance(keys, int) else keys, dict(skews)
    turns = np.arange(start, stop, every).tolist()
    return [(key, turn + every * i / len(names) + skews.get(key, 0)) for turn in turns for i, key in enumerate(names)]
