"""The compiled loop that adds events to their streams' windows, and closes the windows that the clock has passed."""

import math
from typing import Any, Final

from connectors.messages import NO_TIMESTAMP
from detector.engine.addresses import address_of, context_of, invoke, moved_to, prefetch_at
from detector.engine.fields import Component, Cube, IntMatrix, IntVector, Matrix, Vector, derived, learned, scratch
from detector.windows.aggregate import ADD, CLOSE

MOST_EMPTY: Final = 1440
"""Empty windows in a row, after which a stream rests until its next event."""
NO_STREAM: Final = -1
LOOK_AHEAD: Final = 4

# Columns of the plan, which has a row for each feature's aggregate.
ENTRY_POINT, TABLE, STATE = range(3)
# Columns of a closed window: the stream's row, the event that closed it, its number and how many events it had.
ROW, CLOSED_BY, NUMBER, EVENTS = range(4)
# Where a call has come to.
EVENT, STREAM, CLOSED, CLOSED_TO = range(4)


class WindowKernel(Component):
    """One stream's open windows. A window's number is its start over its length, and its slot that modulo `slots`."""

    every: int
    slots: int
    aggregates: Any

    plan: IntMatrix = derived()
    cell: Vector = scratch(1)

    is_awake: bool = learned()
    has_rested: bool = learned()
    """So it was watched all through its first window, which otherwise is partial."""
    oldest: int = learned()
    """The oldest window that is still open."""
    first: int = learned()
    empty_run: int = learned()
    events: IntVector = learned("slots")

    def prepare(self) -> None:
        self.plan = self.aggregates.plan

    def start(self) -> None:
        self.oldest = NO_TIMESTAMP

    def run(
        self,
        addresses: IntVector,
        rows: IntVector,
        timestamps: IntVector,
        values: Matrix,
        open_from: IntVector,
        late: IntVector,
        closed: IntMatrix,
        results: Cube,
        at: IntVector,
    ) -> None:
        """Before each event, close every stream's windows below its `open_from`. Stops when `closed` is full."""
        for i in range(at[EVENT], len(rows)):
            at[EVENT] = i
            for row in range(at[STREAM], len(addresses) if open_from[i] > at[CLOSED_TO] else 0):
                at[STREAM] = row
                stream = moved_to(self, addresses[row])
                while stream.is_awake and stream.oldest < open_from[i]:
                    if at[CLOSED] == len(closed):
                        return
                    window = closed[at[CLOSED]]
                    window[ROW], window[CLOSED_BY] = row, i
                    at[CLOSED] += int(stream.close_oldest(addresses[row], open_from[i], window, results[at[CLOSED]]))
            at[STREAM], at[CLOSED_TO] = 0, open_from[i]
            if rows[i] != NO_STREAM:
                prefetch_at(addresses[max(rows[min(i + LOOK_AHEAD, len(rows) - 1)], 0)])
                stream = moved_to(self, addresses[rows[i]])
                late[i] = not stream.add(addresses[rows[i]], timestamps[i], values[i], open_from[i])
        at[EVENT] = len(rows)

    def add(self, address: int, timestamp: int, values: Vector, open_from: int) -> bool:
        number, oldest = timestamp // self.every, max(self.oldest, open_from)
        if not oldest <= number < oldest + self.slots:
            return False
        if not self.is_awake:
            self.is_awake, self.oldest, self.first, self.empty_run = True, oldest, number, 0
        self.first, self.event_time, slot = min(self.first, number), float(timestamp), number % self.slots
        self.events[slot] += 1
        for j in range(len(values)):
            if not math.isnan(values[j]):
                self.ask(j, ADD + 2 * slot, address, values[j], 0)
        return True

    def close_oldest(self, address: int, open_from: int, window: IntVector, results: Matrix) -> bool:
        """Whether it gives an event."""
        number, slot = self.oldest, self.oldest % self.slots
        if number < self.first:
            self.oldest = min(self.first, open_from)
            return False
        window[NUMBER], window[EVENTS] = number, self.events[slot]
        for j in range(len(results)):
            results[j, :] = math.nan
            self.ask(j, CLOSE + 2 * slot, address, float(self.events[slot]), address_of(results[j]))
        self.empty_run = 0 if self.events[slot] else self.empty_run + 1
        self.oldest, self.events[slot] = number + 1, 0
        is_whole = number > self.first or self.has_rested
        if self.empty_run >= MOST_EMPTY:
            self.is_awake, self.has_rested = False, True
            for events in self.events:
                self.is_awake |= events > 0
        return is_whole

    def ask(self, j: int, operation: int, address: int, x: float, out: int) -> None:
        plan, self.cell[0] = self.plan[j], x
        invoke(
            plan[ENTRY_POINT],
            operation,
            address + plan[STATE],
            plan[TABLE],
            context_of(self),
            address_of(self.cell),
            out,
        )

    def census(self, addresses: IntVector) -> tuple[int, int]:
        """How many streams have windows open, and the oldest of those."""
        awake, oldest = 0, 1 << 62
        for address in addresses:
            stream = moved_to(self, address)
            if stream.is_awake:
                awake, oldest = awake + 1, min(oldest, stream.oldest)
        return awake, oldest
