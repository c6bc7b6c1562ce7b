"""A session's records as lines."""

from itertools import chain

import numpy as np

from detector.offline.session import Scored


def record_lines(scored: Scored, *, only_anomalies: bool) -> bytes:
    """In the file's order, and for one event in the config's order, wherever the batches were cut."""
    positions, encoded = [], []
    for lane, events, sources, results in scored.shares:
        indexes, records = lane.encoder.records(
            results, events.keys, events.timestamps, sources, events.fields, only_anomalies=only_anomalies
        )
        positions.append(events.positions[indexes])
        encoded.append(records)
    lines = list(chain.from_iterable(encoded))
    if len(encoded) > 1:
        lines = list(map(lines.__getitem__, np.argsort(np.concatenate(positions), kind="stable").tolist()))
    lines.append(b"")
    return b"\n".join(lines)
