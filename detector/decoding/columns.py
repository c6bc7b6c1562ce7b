"""Ways to treat a whole column of values with little or no Python per value."""

import math
from collections.abc import Callable, Iterable, Sequence, Sized
from functools import reduce
from operator import iadd
from typing import Any, Final, NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from detector.engine.fields import IntVector

T = TypeVar("T")

MOST_DIMENSIONS: Final = 31
"""What every release of numpy can ravel."""

_to_json = msgspec.json.Encoder(enc_hook=float).encode


class Column(NamedTuple):
    """A value for each row. One that rows share, as a batch's events share its host, is worked on only once."""

    entries: list[Any]
    codes: IntVector | None = None
    """Which entry each row has. None if each has its own."""

    def values(self) -> list[Any]:
        if self.codes is None:
            return self.entries
        return np.fromiter(self.entries, object, len(self.entries))[self.codes].tolist()  # type: ignore[no-any-return]

    def take(self, which: IntVector) -> "Column":
        return Column(self.entries, which if self.codes is None else self.codes[which])

    def map(self, function: Callable[[list[Any]], list[Any]]) -> "Column":
        """`function` gives a result for each of a list's values."""
        return Column(function(self.entries), self.codes)

    def array(self, function: Callable[[list[Any]], NDArray[Any]]) -> NDArray[Any]:
        """Each row's result, of a function that gives an array for a list."""
        return function(self.entries) if self.codes is None else function(self.entries)[self.codes]

    def sizes(self) -> IntVector:
        """Each row's bytes, as JSON."""
        return self.array(lambda values: lengths_of(list(map(_to_json, values))))


def together(columns: Sequence[Column]) -> tuple[list[list[Any]], IntVector | None]:
    """The columns with one set of codes for all: a combination of shared values that rows repeat is there once."""
    sizes, codes = (
        [len(column.entries) for column in columns],
        [each.codes for each in columns if each.codes is not None],
    )
    if len(codes) < len(columns) or len(codes) > MOST_DIMENSIONS or not 0 < math.prod(sizes) < 2**62:
        return [column.values() for column in columns], None
    combinations, rows = np.unique(np.ravel_multi_index(codes, sizes, mode="wrap"), return_inverse=True)
    distinct = zip(columns, np.unravel_index(combinations, sizes), strict=True)
    return [Column(column.entries, which).values() for column, which in distinct], rows


def longest_of(entries: Iterable[Sized]) -> int:
    """A set is quicker to fill than lengths are to compare."""
    return max(set(map(len, entries)), default=0)


def lengths_of(entries: Sequence[Sized]) -> IntVector:
    return np.fromiter(map(len, entries), np.int64, len(entries))


def per_distinct(function: Callable[[Any], T], values: Sequence[Any]) -> list[T]:
    """Map a pure function, calling it once for each distinct value. It must treat 2 and 2.0 alike."""
    try:
        distinct = set(values)
    except TypeError:
        return list(map(function, values))
    # To a set, true is 1 and false is 0.
    if (0 in distinct or 1 in distinct) and bool in (kinds := set(map(type, values))) and kinds & {int, float}:
        return list(map(function, values))
    results = dict(zip(distinct, map(function, distinct), strict=True))
    if len(outcomes := set(results.values())) == 1:
        return [*outcomes] * len(values)
    return list(map(results.__getitem__, values))


def pick(values: Sequence[T], positions: Sequence[int]) -> list[T]:
    return [values[position] for position in positions]


def concatenated(lists: Iterable[Sequence[T]]) -> list[T]:
    """Whole lists are copied at once, where `chain` would take their entries one by one."""
    return reduce(iadd, lists, [])
