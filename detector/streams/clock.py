"""The event clock: the time that a pipeline's events in one partition agree on."""

from collections.abc import Sequence
from typing import Final, Self
from zlib import crc32

import numpy as np

from connectors.messages import NO_TIMESTAMP
from detector.decoding.events import Key
from detector.engine.execution import plain, stateless_kernel
from detector.engine.fields import IntMatrix
from detector.settings import PipelineSettings
from detector.streams import votes
from detector.streams.entries import Ints

SHORTEST_WAIT: Final = 20_000
"""For a stream that is overdue, unless the pipeline's own times are shorter. Agents often flush every 10 s."""
GAPS_PER_TTL: Final = 8
AGES: Final = [votes.AGE, votes.ACTIVE]


def milliseconds(seconds: float | None) -> int:
    """0 for none."""
    return max(round(seconds * 1000), 1) if seconds else 0


def duration_text(seconds: float) -> str:
    """As a config would have it.

    >>> duration_text(7200), duration_text(90_000.25)
    ('2h', '1d1h250ms')
    """
    left, text = milliseconds(seconds), ""
    for unit, size in ("d", votes.DAY), ("h", 60 * votes.MINUTE), ("m", votes.MINUTE), ("s", votes.SECOND), ("ms", 1):
        count, left = divmod(left, size)
        text += f"{count}{unit}" if count else ""
    return text or "0s"


def hash_keys(keys: Sequence[Key]) -> Ints:
    return np.fromiter(map(crc32, keys if all(keys) else [key or b"" for key in keys]), np.int64, len(keys))  # type: ignore[arg-type]


def rules_of(settings: PipelineSettings) -> votes.Rules | None:
    """None if the pipeline needs no clock."""
    silent_for, ttl = milliseconds(settings.alert.silent_for), milliseconds(settings.streams.idle_ttl)
    spans = [span for span in (settings.window and settings.window.tolerance, silent_for // 2, ttl // 2) if span]
    if not (settings.window or silent_for or ttl):
        return None
    spans = spans or [1]
    return spans[0], min(*spans, SHORTEST_WAIT), max(ttl // GAPS_PER_TTL, 1)


class Clock:
    """Its state is a function of all that it has been told, whatever the batches."""

    def __init__(self, rules: votes.Rules, saved: Ints | None = None) -> None:
        self.rules = rules
        self._state = np.zeros(votes.STATE_SIZE, np.int64) if saved is None else saved[: votes.STATE_SIZE].copy()
        if saved is None:
            self._state[: votes.N_TIMES] = NO_TIMESTAMP
        rows = (self._state[:0] if saved is None else saved[votes.STATE_SIZE :]).reshape(-1, votes.VOTER_SIZE)
        count = int(np.argmax(np.append(rows[:, votes.KEY], 0) == 0))
        self._seat(rows[:count])
        self._unticked = Clock(rules, rows[count + 1 :].ravel()) if count < len(rows) and self._ages_streams else None
        """A twin from the first tick on, which hears no ticks. Their timing varies, so streams age by the twin."""

    @property
    def _ages_streams(self) -> bool:
        return self.rules[2] > 1

    @property
    def now(self) -> int:
        """NO_TIMESTAMP until it has started."""
        return votes.now_of(self._state)

    @property
    def median(self) -> int:
        """The time by the events alone."""
        return int(self._state[votes.MEDIAN])

    @property
    def newest(self) -> int:
        """The time of the newest event that was not far ahead."""
        return int(self._state[votes.NEWEST])

    @property
    def lived(self) -> int:
        """The time without its gaps, by which idle streams age."""
        return int((self._unticked or self)._state[votes.LIVED])

    @property
    def started(self) -> int:
        return int(self._state[votes.STARTED])

    @property
    def earliest(self) -> int:
        """The time of the first event that it heard."""
        return int(self._state[votes.FIRST_TIME])

    @property
    def nbytes(self) -> int:
        """About what `saved` takes."""
        return self._voters.nbytes // 4 + (self._unticked.nbytes if self._unticked else 0)

    def saved(self) -> Ints:
        """The state and the voters. After an empty voter, the same of its twin."""
        twin = [np.zeros(votes.VOTER_SIZE, np.int64), self._unticked.saved()] if self._unticked else []
        return np.concatenate([self._state, self._members().ravel(), *twin])

    def copy(self) -> Self:
        new = object.__new__(type(self))
        new.rules, new._state, new._voters = self.rules, self._state.copy(), self._voters.copy()
        new._unticked = self._unticked and self._unticked.copy()
        return new

    def tell(self, key_hashes: Ints, times: Ints) -> IntMatrix:
        """Hear events, and the other news that `votes` names. Gives the reading at each."""
        if self._ages_streams and not self._unticked and votes.TICK in key_hashes:
            self._unticked = self.copy()
        readings = self._hear(key_hashes, times)
        if self._unticked:
            unticked = self._unticked._hear(key_hashes, np.where(key_hashes == votes.TICK, NO_TIMESTAMP, times))
            readings[:, AGES] = unticked[:, AGES]
        return readings

    def _hear(self, key_hashes: Ints, times: Ints) -> IntMatrix:
        readings, pending = np.empty((len(times), votes.READING_SIZE), np.int64), np.empty(len(times), np.int64)
        news, done, waiting = (plain(key_hashes, np.int64), plain(times, np.int64), readings), 0, 0
        while True:
            run, ballots = stateless_kernel(votes.Election, "run"), np.empty(len(self._voters))
            done, waiting = run(self._state, self._voters, self.rules, *news, ballots, pending, done, waiting)
            if done == len(times):
                return readings
            self._seat(self._members())

    def share_at(self, time: int) -> float:
        """Of the streams that it remembers, how many have come to this time."""
        latest = self._members()[:, votes.LATEST]
        return np.count_nonzero(latest >= time) / max(len(latest), 1)

    def _members(self) -> IntMatrix:
        voters = self._voters
        is_recent = self._state[votes.ELAPSED] - voters[:, votes.HEARD_AT] <= votes.REMEMBERED
        return voters.compress((voters[:, votes.KEY] != 0) & is_recent, axis=0)

    def _seat(self, members: IntMatrix) -> None:
        self._voters = np.zeros((1 << (3 * len(members) + 4).bit_length(), votes.VOTER_SIZE), np.int64)
        self._state[votes.USED] = len(members)
        if len(members):
            stateless_kernel(votes.Election, "seat")(plain(members, np.int64), self._voters)
