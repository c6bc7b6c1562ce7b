"""The event clock's kernel. Each event is its stream's vote on the time, and the clock follows the median.

A time is *far* if it is more than the tolerance ahead of the clock. Near votes move the clock once most of the streams
that are still sending have reached them. Far ones need most of all the streams of the last five minutes.
"""

from typing import Final

import numpy as np

from connectors.messages import NO_TIMESTAMP
from detector.engine.fields import Component, IntMatrix, IntVector, Vector
from detector.maths.random import INCREMENT
from detector.maths.selection import select

SECOND, MINUTE, DAY = 1000, 60_000, 86_400_000
YEAR: Final = 365 * DAY

FIRST_EVENTS: Final = 64  # heard before the clock starts, since the very first may be the wrong one
LONGEST_STEP: Final = MINUTE  # the most that one round of the streams counts for, however slowly they send
STILL_SENDING: Final = 90 * SECOND  # the longest that near votes wait for a stream
REMEMBERED: Final = 5 * MINUTE
# Far events in a row: so many are believed whoever is missing, and a leap of over a year needs the fewer.
MOST_DOUBTED, FEWEST_FOR_A_YEAR = 10_000, 1000
FEWEST_AT_THE_END: Final = 3  # for a leap that nothing follows, if it is far longer than any before
AGE_STEPS: Final = 4

# In place of a key's hash: what the clock is told besides events.
TICK: Final = -1  # this time has come
WALL: Final = -2  # the wall clock's time, which breaks a tie at the start
SETTLE: Final = -3  # no more events are coming for now, and the wall clock says this
END: Final = -4  # the input has ended, and other partitions have reached this time

# The clock's state begins with times. LIVED is the clock without its gaps, by which idle streams age.
MEDIAN, TICKED, HIGHEST, LIVED, STARTED, WALL_TIME, NEWEST, NEWEST_FAR, PREVIOUS = range(9)
# ELAPSED measures how long a stream has been missing. It runs with the streams that send, and never leaps.
# FLOW is the time that events have filled and the median has yet to pass.
ELAPSED, COUNTED_AT, NEAR_AT, HEARD, LAST_NEAR, DOUBTED, NEW_VOTES, MEMBERS, USED, FLOW, LONGEST_LEAP = range(9, 20)
FIRST_TIME: Final = 20
N_TIMES, STATE_SIZE = 9, 21

# A voter is a row of an open-addressed table.
KEY, LATEST, VOTE, USUAL_STEP, HEARD_AT, NUMBER, STANDING = range(7)
VOTER_SIZE: Final = 7
# A stream is AHEAD once it has been far twice while others went on at the clock's time.
BEHIND, IN_STEP, AHEAD = -1, 0, 1

# The columns of an event's reading, and its verdicts. ACTIVE is the age from which its stream counts as idle.
NOW, AGE, VERDICT, ACTIVE = range(4)
READING_SIZE: Final = 4
BELIEVED, SKEWED, UNDECIDED = range(3)

Rules = tuple[int, int, int]
"""The tolerance, the shortest wait for a stream, and the most that one advance ages idle streams."""


def now_of(state: IntVector) -> int:
    return int(max(state[MEDIAN], state[TICKED]))


def age_of(state: IntVector, rules: Rules) -> int:
    """In steps, so that expiry cuts a run of events only so often."""
    step = max(rules[2] // AGE_STEPS, 1)
    return int(state[LIVED] if state[LIVED] == NO_TIMESTAMP else state[LIVED] - state[LIVED] % step)


def activity_of(state: IntVector, time: int, rules: Rules) -> int:
    """The most that the age can be when the clock reaches this time, so that no stream expires early."""
    if state[LIVED] == NO_TIMESTAMP:
        return NO_TIMESTAMP
    lag = min(max(time, state[MEDIAN]) - state[MEDIAN], max(rules[0], state[FLOW] + rules[2]))
    return int(age_of(state, rules) + lag + rules[2] // AGE_STEPS)


def is_far(state: IntVector, time: int, tolerance: int) -> bool:
    return bool(state[MEDIAN] != NO_TIMESTAMP and time > now_of(state) + tolerance)


def is_remembered(state: IntVector, voter: IntVector) -> bool:
    return bool(voter[KEY] != 0 and state[ELAPSED] - voter[HEARD_AT] <= REMEMBERED)


def slot_of(voters: IntMatrix, key: int) -> int:
    slot = np.int64(np.uint64(key) * INCREMENT >> np.uint64(33)) & len(voters) - 1
    while voters[slot, KEY] != key and voters[slot, KEY] != 0:
        slot = slot + 1 & len(voters) - 1
    return int(slot)


def hear(state: IntVector, voter: IntVector, key: int, time: int, rules: Rules) -> None:
    tolerance, far, step = rules[0], is_far(state, time, rules[0]), SECOND
    if is_remembered(state, voter):
        # A stream whose clock has just been set forward must not make the others look overdue.
        own = min(max(time - voter[LATEST], 0), LONGEST_STEP)
        step = min(own, 2 * voter[USUAL_STEP] + SECOND)
        voter[USUAL_STEP] = max(own, voter[USUAL_STEP] - voter[USUAL_STEP] // 8)
    else:
        state[USED] += voter[KEY] == 0
        voter[KEY], voter[USUAL_STEP], voter[HEARD_AT], voter[STANDING] = key, LONGEST_STEP, state[ELAPSED], IN_STEP
        voter[LATEST] = voter[VOTE] = NO_TIMESTAMP
    newest, was_far = NEWEST_FAR if far else NEWEST, is_far(state, voter[LATEST], tolerance)
    if time > state[newest] != NO_TIMESTAMP:
        state[ELAPSED] = max(state[ELAPSED], min(state[ELAPSED] + time - state[newest], voter[HEARD_AT] + step))
        state[FLOW] += 0 if voter[STANDING] == AHEAD else min(time - state[newest], rules[2])
    state[newest] = max(state[newest], time)
    state[FIRST_TIME] = state[FIRST_TIME] if state[HEARD] else time
    state[HEARD] += 1
    if state[MEDIAN] == NO_TIMESTAMP:
        before = voter[LATEST]
        voter[LATEST] = time
        voter[VOTE] = time if before == NO_TIMESTAMP else max(min(before, time), min(max(before, time), voter[VOTE]))
    elif far:
        if was_far and voter[NUMBER] < state[LAST_NEAR] and voter[LATEST] > state[NEWEST] + tolerance:
            voter[STANDING] = AHEAD
        # One event alone is no vote for a far time.
        voter[VOTE] = max(min(time, max(voter[LATEST], state[PREVIOUS])), state[MEDIAN])
        voter[LATEST] = time
        state[DOUBTED] += 1
    else:
        voter[LATEST] = voter[VOTE] = time if was_far else max(voter[LATEST], time)
        earliest = state[MEDIAN] - tolerance
        voter[STANDING] = BEHIND if voter[LATEST] < earliest else IN_STEP
        if time >= earliest:
            state[NEWEST_FAR], state[DOUBTED] = NO_TIMESTAMP, 0
            state[NEAR_AT], state[LAST_NEAR] = state[ELAPSED], state[HEARD]
    voter[HEARD_AT], voter[NUMBER], state[PREVIOUS] = state[ELAPSED], state[HEARD], time
    state[NEW_VOTES] += 1


def is_count_due(state: IntVector, rules: Rules) -> bool:
    """A count visits every voter, so it waits for a share of them to vote anew, or for time to pass."""
    if state[MEDIAN] == NO_TIMESTAMP:
        return bool(state[HEARD] >= FIRST_EVENTS)
    since = state[ELAPSED] - state[COUNTED_AT]
    return bool(state[NEW_VOTES] * (8 if since >= SECOND else 2) >= state[MEMBERS] or since >= rules[1])


def move(state: IntVector, time: int, rules: Rules) -> None:
    if state[MEDIAN] == NO_TIMESTAMP:
        state[LIVED] = state[STARTED] = time
        state[NEWEST] = min(state[NEWEST], time + rules[0])
        state[FLOW] = 0
    else:
        lived = min(max(time - state[MEDIAN], 0), state[FLOW] + rules[2])
        state[LIVED], state[FLOW] = state[LIVED] + lived, max(state[FLOW] - lived, 0)
        state[LONGEST_LEAP] = max(state[LONGEST_LEAP], time - state[MEDIAN])
        if time < state[MEDIAN]:
            state[TICKED] = NO_TIMESTAMP
        if time < state[MEDIAN] or is_far(state, time, rules[0]):
            state[NEWEST], state[NEWEST_FAR] = time, NO_TIMESTAMP
    state[MEDIAN], state[HIGHEST] = time, max(state[HIGHEST], time)


def count_all(state: IntVector, voters: IntMatrix, ballots: Vector, rules: Rules, at_end: bool) -> None:
    """Follow most of all remembered streams: at the start, through a leap, or back from a wrong time."""
    members = behind = far = vouching = 0
    for voter in voters:
        if is_remembered(state, voter):
            vote = voter[LATEST] if at_end else voter[VOTE]
            ballots[members], members = vote, members + 1
            behind += voter[STANDING] == BEHIND
            if is_far(state, vote, rules[0]):
                far, vouching = far + 1, vouching + (voter[STANDING] != AHEAD)
    state[MEMBERS] = members
    if state[MEDIAN] == NO_TIMESTAMP and members:
        lower, upper = int(select(ballots[:members], (members - 1) // 2)), int(select(ballots[:members], members // 2))
        is_present = state[WALL_TIME] != NO_TIMESTAMP and abs(upper - state[WALL_TIME]) <= REMEMBERED
        move(state, upper if is_present else lower, rules)
    elif 2 * behind > members:
        move(state, int(select(ballots[:members], behind - 1)), rules)
        for voter in voters:
            voter[STANDING] = IN_STEP
    elif 2 * far > members or (far and state[DOUBTED] >= MOST_DOUBTED):
        time = int(select(ballots[:members], max((members - 1) // 2, members - far)))
        is_vouched = vouching > 0 or time <= state[HIGHEST] or state[ELAPSED] - state[NEAR_AT] > DAY
        if is_vouched and (time - now_of(state) < YEAR or state[DOUBTED] >= FEWEST_FOR_A_YEAR):
            move(state, time, rules)


def count_near(state: IntVector, voters: IntMatrix, ballots: Vector, rules: Rules) -> None:
    """Follow most of the streams that are in step, and not overdue by their own rhythm."""
    members, longest = 0, min(STILL_SENDING, 2 * rules[0])
    for voter in voters:
        patience = min(max(5 * voter[USUAL_STEP] // 2, rules[1]), longest)
        is_sending = voter[KEY] != 0 and state[ELAPSED] - voter[HEARD_AT] <= patience
        # While the clock waited for a stream, the others went on.
        if is_sending and voter[STANDING] == IN_STEP and not is_far(state, voter[VOTE], rules[0] + 2 * longest):
            ballots[members], members = voter[VOTE], members + 1
    time = int(select(ballots[:members], (members - 1) // 2)) if members else NO_TIMESTAMP
    if time > state[MEDIAN]:
        move(state, time, rules)


def settle(state: IntVector, voters: IntMatrix, latest: int, since: int, rules: Rules) -> None:
    """Go on to the newest time, up to `latest`, among the streams in step that were heard after event `since`."""
    time = state[MEDIAN]
    for voter in voters:
        if voter[KEY] != 0 and voter[NUMBER] > since and voter[STANDING] == IN_STEP and voter[LATEST] <= latest:
            time = max(time, voter[LATEST])
    if time > state[MEDIAN]:
        move(state, time, rules)


def is_borne_out(state: IntVector, keys: IntVector, times: IntVector, i: int, last: int, tolerance: int) -> bool:
    """Whether the event's stream goes on from it in order, up to event `last`, and does not get far ahead."""
    time = NO_TIMESTAMP
    for j in range(i + 1, last + 1):
        if keys[j] == keys[i]:
            if times[j] < times[i] - tolerance:
                return False
            time = times[j]
    return time != NO_TIMESTAMP and not is_far(state, time, tolerance)


def is_slow(state: IntVector, keys: IntVector, times: IntVector, i: int, last: int, tolerance: int) -> bool:
    """Whether the event's stream is next heard far behind another that is not ahead, up to event `last`."""
    newest = NO_TIMESTAMP
    for j in range(i + 1, last + 1):
        if keys[j] == keys[i] and newest != NO_TIMESTAMP:
            return bool(times[j] + tolerance < newest)
        if keys[j] >= 0 and times[j] > times[i] + tolerance and not is_far(state, times[j], tolerance):
            newest = max(newest, times[j])
    return False


def decide(
    state: IntVector,
    keys: IntVector,
    times: IntVector,
    readings: IntMatrix,
    pending: IntVector,
    later: int,
    tolerance: int,
) -> int:
    """Judge the far events that wait. The clock may have come near one, or a later event may be far behind it."""
    left, reached = 0, state[MEDIAN]
    for i in pending:
        is_credible = state[MEDIAN] - YEAR <= times[i] <= state[MEDIAN] + tolerance
        if is_credible and (
            readings[i, NOW] != NO_TIMESTAMP or not is_slow(state, keys, times, i, pending[-1], tolerance)
        ):
            reached = times[i] - tolerance
            break
    for i in pending:
        is_out_of_line = False
        if readings[i, NOW] == NO_TIMESTAMP:
            # It came before the clock started, so it is judged by its neighbours.
            is_out_of_line = i < pending[-1] and times[i] - tolerance > times[i + 1] >= reached
            is_out_of_line = is_out_of_line and not is_borne_out(state, keys, times, i, pending[-1], tolerance)
            if not (is_out_of_line or is_far(state, times[i], tolerance)):
                reached = max(reached, times[i] - tolerance)
            readings[i, NOW] = reached
        if not (is_out_of_line or is_far(state, times[i], tolerance)):
            readings[i, NOW], readings[i, VERDICT] = max(readings[i, NOW], times[i] - tolerance), BELIEVED
        elif is_out_of_line or times[i] - tolerance > later:
            readings[i, VERDICT] = SKEWED
        else:
            pending[left], left = i, left + 1
    return left


class Election(Component):
    """The kernel's entry points. All state is in the arrays."""

    def run(
        self,
        state: IntVector,
        voters: IntMatrix,
        rules: Rules,
        keys: IntVector,
        times: IntVector,
        readings: IntMatrix,
        ballots: Vector,
        pending: IntVector,
        first: int,
        waiting: int,
    ) -> tuple[int, int]:
        """Read the clock at each event from `first` on, until the table is too full or too empty.

        `pending[:waiting]` are the undecided events. Gives how far it came, and how many are undecided then.
        """
        tolerance, highest = rules[0], NO_TIMESTAMP if waiting == 0 else 1 << 62
        for i in range(first, len(keys)):
            if 2 * state[USED] >= len(voters) or (i > first and 32 * (state[MEMBERS] + 8) < state[USED]):
                return i, waiting
            key, time, before, later, standing = keys[i], times[i], now_of(state), 1 << 62, IN_STEP
            is_event = key >= 0 and time != NO_TIMESTAMP
            if is_event:
                voter = voters[slot_of(voters, key + 1)]
                was_behind = is_remembered(state, voter) and voter[STANDING] == BEHIND
                hear(state, voter, key + 1, time, rules)
                standing = voter[STANDING]
                if before != NO_TIMESTAMP and not was_behind and time >= state[MEDIAN] - tolerance:
                    later = time
            elif key == TICK and state[MEDIAN] != NO_TIMESTAMP:
                state[TICKED] = max(state[TICKED], time)
            elif key == WALL:
                state[WALL_TIME] = time
            if is_count_due(state, rules) if is_event else key <= SETTLE:
                count_all(state, voters, ballots, rules, key == END)
                count_near(state, voters, ballots, rules)
                state[NEW_VOTES], state[COUNTED_AT] = 0, state[ELAPSED]
            if key <= SETTLE and state[MEDIAN] != NO_TIMESTAMP:
                reach = YEAR if state[DOUBTED] >= FEWEST_AT_THE_END else min(2 * state[LONGEST_LEAP], YEAR) + tolerance
                latest = time + tolerance if key == SETTLE else max(time + tolerance, now_of(state) + reach)
                settle(state, voters, latest, state[LAST_NEAR] if key == SETTLE else 0, rules)
                later = NO_TIMESTAMP

            now = now_of(state)
            if waiting and now != NO_TIMESTAMP and (now != before or highest - tolerance > later):
                waiting, highest = (
                    decide(state, keys, times, readings, pending[:waiting], later, tolerance),
                    NO_TIMESTAMP,
                )
                for each in pending[:waiting]:
                    highest = max(highest, times[each])
            readings[i, NOW], readings[i, AGE], readings[i, VERDICT] = now, age_of(state, rules), BELIEVED
            readings[i, ACTIVE] = activity_of(state, time, rules)
            if is_event and (now == NO_TIMESTAMP or time > now + tolerance):
                readings[i, VERDICT] = SKEWED if standing == AHEAD else UNDECIDED
                if standing != AHEAD:
                    pending[waiting], waiting, highest = i, waiting + 1, max(highest, time)
        return len(keys), waiting

    def seat(self, members: IntMatrix, voters: IntMatrix) -> None:
        """Fill an empty table."""
        for member in members:
            voter = voters[slot_of(voters, member[KEY])]
            for column in range(VOTER_SIZE):
                voter[column] = member[column]
