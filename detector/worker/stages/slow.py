"""Finds the senders whose clocks are behind. An input partition's order shows when they really sent."""

from statistics import median_high

import numpy as np

from connectors.messages import NO_TIMESTAMP
from detector.decoding.events import Events, Key
from detector.streams.entries import Ints
from detector.streams.tail import Tail


def lags_of(tail: Tail, events: Events, key_hashes: Ints, harmless: float) -> dict[Key, int]:
    """The minority of keys that are always more than `harmless` behind the events around them, and by how much."""
    times = np.append(tail.timestamps, events.timestamps)
    if (np.maximum.accumulate(times) - times).max() <= harmless:
        return {}
    hashes, senders = np.unique(np.append(tail.key_hashes, key_hashes), return_inverse=True)
    keys = dict(zip(senders[len(tail.key_hashes) :].tolist(), events.keys, strict=True))
    latest = np.full(len(hashes), NO_TIMESTAMP)
    np.maximum.at(latest, senders, times)
    leads = (latest - median_high(latest.tolist()))[senders]
    reached = np.maximum.accumulate(np.where(leads > harmless, NO_TIMESTAMP, times))
    # Nothing shows the lag of an event that comes before the first of an ordinary sender.
    start = int((np.abs(leads) <= harmless).argmax())
    senders, times, reached = senders[start:], times[start:], reached[start:]
    # After a pause in the partition, only the next event shows the time.
    is_in_step, lags = reached[1:] - times[:-1] <= harmless, reached - times
    rows = np.flatnonzero(~np.isin(senders, senders[:-1][is_in_step]))
    rows = rows[np.lexsort((lags[rows], senders[rows]))]
    _, firsts, counts = np.unique(senders[rows], return_index=True, return_counts=True)
    medians = rows[firsts + counts // 2]
    slow = {int(senders[row]): int(lags[row]) for row in medians[lags[medians] > harmless].tolist()}
    return {keys[each]: lag for each, lag in slow.items() if each in keys} if 2 * len(slow) < len(hashes) else {}
