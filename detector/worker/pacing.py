"""How much work the next transaction takes on, and how long to wait for it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final

from connectors.clock import Clock
from connectors.messages import Messages
from detector.cluster.outbox import Outbox
from detector.records.write import Write, headers_size
from detector.streams import planner
from detector.streams.planner import Budget
from detector.worker.throughput import Throughput

FIRST_BATCH: Final = 1000
# Smaller batches spend more on transactions, and larger ones gain little.
MOST_MESSAGES: Final = 50_000
# A batch that outlasted the probes or the group's patience would never be committed.
MOST_SECONDS: Final = 2.0
# Of input and output together. With its objects and the clients' copies, a batch takes several times this.
MOST_BYTES: Final = 32 << 20
# A few messages say little about the many that may follow.
MOST_GROWTH: Final = 8
# Measuring every message would cost a hundredth of the worker's time.
STRIDE: Final = 13
# The loop must turn for signals, probes and commands, however long the commit interval is.
LONGEST_WAIT: Final = 5.0
# What a message or a window is taken to write, until that has been measured.
USUAL_BYTES: Final = 500.0
RECORD_OVERHEAD: Final = 10


class Pacing:
    """A batch is gathered for up to the commit interval, and sized by what the last cost the worker and the broker."""

    def __init__(self, clock: Clock, commit_interval: float, throughput: Throughput) -> None:
        self._clock, self._interval, self._throughput = clock, min(commit_interval, LONGEST_WAIT), throughput
        self._began = float("inf")
        self._budget, self._given = Budget(), (0, 0)
        self._affordable = FIRST_BATCH
        """The messages that this worker's own time and memory allow."""
        self._message_bytes = self._window_bytes = USUAL_BYTES

    @property
    def time_to_wait(self) -> float:
        return min(max(self._began + self._interval - self._clock.monotonic(), 0.0), self._interval)

    @property
    def limit(self) -> int:
        return max(min(self._affordable, int(self._throughput.allowance / self._message_bytes)), 1)

    def begin(self, budget: Budget) -> None:
        self._began, self._budget = self._clock.monotonic(), budget
        budget.messages = budget.merged = self.limit
        budget.windows = max(min(planner.MOST_WINDOWS, int(self._throughput.allowance / self._window_bytes)), 1)
        self._given = budget.messages, budget.windows

    def finish(self, batches: Sequence[Messages], written: float) -> None:
        """`written` is the bytes that the turn has caused."""
        budget, (messages, windows) = self._budget, self._given
        if (closed := windows - budget.windows) > windows / 2:
            self._window_bytes = max(written / closed, 1.0)
        if not (count := messages - min(budget.messages, budget.merged)):
            return
        self._message_bytes = max(written / count, 1.0)
        nbytes = written + sum(_estimated_bytes(batch.values) for batch in batches)
        seconds = self._clock.monotonic() - self._began
        fullness = max(count / MOST_MESSAGES, seconds / MOST_SECONDS, nbytes / MOST_BYTES)
        self._affordable = min(round(count / fullness), max(MOST_GROWTH * count, FIRST_BATCH))


def bytes_of(outboxes: Iterable[Outbox]) -> float:
    """About what the broker will receive, before any compression."""
    return sum(_write_bytes(write) for outbox in outboxes for write in outbox.writes)


def _write_bytes(write: Write) -> float:
    headers = _estimated_bytes(write.headers or (), headers_size)
    return _estimated_bytes(write.keys) + _estimated_bytes(write.values) + headers + RECORD_OVERHEAD * len(write.values)


def _estimated_bytes(values: Sequence[Any], size: Callable[[Any], int] = len) -> float:
    sample = values[::STRIDE] if len(values) > FIRST_BATCH else values
    return sum(map(size, filter(None, sample))) * len(values) / max(len(sample), 1)
