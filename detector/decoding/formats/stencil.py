"""Reads JSON messages that differ from a sample only in their values, as most of one producer's messages do.

The parser reads the sample, and so says which of its values are wanted. A kernel then has only to compare the text
between the values. Whatever it is not sure of is left to the parser.
"""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import count
from typing import Any, Final, NamedTuple

import msgspec
import numpy as np

from detector.decoding.columns import Column, lengths_of, pick
from detector.decoding.documents import Documents
from detector.decoding.formats.kernel import Bytes, Numbers, kernel
from detector.decoding.identity import Which
from detector.decoding.shape import UNREAD, Branch, Leaf, Shape, descend
from detector.engine.fields import IntVector, Matrix
from detector.settings.paths import Steps

# What follows a piece of fixed text, unless it is the number for a column.
NOTHING, TEXT, UNWANTED = -1, -2, -3
NO_COLUMN: Final = -1
FITS: Final = -1
ALL: Final = slice(None)
WORD: Final = 8
MOST_DIGITS: Final = 15
"""These and their power of ten are exact as floats, so their quotient is rounded as the parser would round it."""
MOST_UNWANTED_DIGITS: Final = 30
POWERS_OF_TEN: Final = np.array([float(10**n) for n in range(MOST_UNWANTED_DIGITS + 1)])
HASH_FACTOR: Final = 109
NEWLINE, SPACE, QUOTE, MINUS, POINT, ZERO, NINE, BACKSLASH, TILDE = b'\n "-.09\\~'

_VALUES: Final = re.compile(rb'"(?:[^"\\]|\\.)*+"\s*:|"(?P<text>(?:[^"\\]|\\.)*+)"|(?P<number>-?\d[-+.\deE]*)', re.S)
_decode_lines = msgspec.json.Decoder().decode_lines


class Places(NamedTuple):
    """What a shape keeps, each with its column: the places that are read as numbers, and the others."""

    numbers: dict[Steps, int]
    others: dict[Steps, int]


class Tracing(NamedTuple):
    """What a stencil read of some messages. A misfit's numbers and spans mean nothing."""

    data: Bytes
    """The messages, end to end."""
    matrix: Matrix
    spans: Numbers
    """For each of the other places and each message: where its value starts and ends in `data`."""
    misfits: IntVector
    """For each message FITS, or else its place among those that do not."""


def places_of(shape: Shape) -> Places | None:
    """None if a stencil can read nothing for this shape."""
    ends = dict(_ends(shape, ()))
    leaves = {steps: end for steps, end in ends.items() if steps and isinstance(end, Leaf)}
    numbers = [steps for steps, leaf in leaves.items() if leaf.is_number]
    others = [steps for steps, leaf in leaves.items() if not leaf.is_number]
    return Places(*(dict(zip(each, count())) for each in (numbers, others))) if 0 < len(leaves) == len(ends) else None


def _ends(shape: Shape, steps: Steps) -> Iterator[tuple[Steps, Shape]]:
    if isinstance(shape, Branch):
        for step, child in shape.children.items():
            yield from _ends(child, (*steps, step))
    elif shape is not UNREAD:
        yield steps, shape


def cut(sample: bytes, places: Places, parse: Callable[[bytes], Documents | None]) -> Numbers | None:
    """The stencil of a message that is one event, if it has every wanted number, and a number or text at the others.

    It has a row for each piece of fixed text, of up to a word: its bytes, their mask, its length, what follows it, and
    the column in `others` of what follows it.
    """
    if not parse(sample):
        return None
    values = [(match.span(kind), kind == "text") for match in _VALUES.finditer(sample) if (kind := match.lastgroup)]
    edges = [0, *(edge for span, _ in values for edge in span), len(sample)]
    fixed = [sample[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True)]
    # No boolean reads as one of these marks, and no text of them as a number.
    marks = [f"#{mark}" if is_text else mark for mark, (_, is_text) in zip(count(2), values)]
    marked = parse(b"".join(map(bytes.__add__, fixed, [*(str(mark).encode() for mark in marks), b""])))
    if not marked:
        return None
    found = [marked.column(steps).values()[0] for steps in places.numbers | places.others]
    if not (all(isinstance(mark, Hashable) for mark in found) and set(found) <= set(marks)):
        return None
    numbers, others = (
        dict(zip(each, count())) for each in (found[: len(places.numbers)], found[len(places.numbers) :])
    )
    follows = [
        (TEXT if isinstance(mark, str) else numbers.get(mark, UNWANTED), others.get(mark, NO_COLUMN)) for mark in marks
    ]
    rows, no_value = [], (NOTHING, NO_COLUMN)
    for text, value in zip(fixed, [*follows, no_value], strict=True):
        for start in range(0, len(text), WORD):
            piece, is_last = text[start : start + WORD], start + WORD >= len(text)
            word, mask = (
                int.from_bytes(each.ljust(WORD, b"\0"), signed=True, byteorder="little")
                for each in (piece, b"\xff" * len(piece))
            )
            rows.append((word, mask, len(piece), *(value if is_last else no_value)))
    return np.array(rows, np.int64)


def trace(stencil: Numbers, values: list[bytes], places: Places) -> Tracing:
    # A zero byte fits no part of a stencil, so the kernel never goes past one.
    data = np.frombuffer(b"\0".join([*values, bytes(WORD)]), np.uint8)
    words = np.ndarray(len(data) - WORD + 1, "<i8", data, strides=(1,))
    matrix, misfits = np.empty((len(values), len(places.numbers))), np.empty(len(values), np.int64)
    spans = np.empty((len(places.others), len(values), 2), np.int64)
    _trace_all(stencil, data, words, lengths_of(values), matrix, spans, misfits)
    return Tracing(data, matrix, spans, misfits)


def warm_up(places: Places) -> None:
    """Compile now, and not during the first batch."""
    data, _, spans, misfits = trace(np.zeros((0, 5), np.int64), [b"?"], places)
    if places.others:
        _distinct_values(data, spans[0], misfits)


def _distinct_values(data: Bytes, spans: Numbers, misfits: IntVector) -> tuple[list[Any], IntVector]:
    """The values, and which of them each row has. One that repeats, such as a key, is parsed once."""
    seen, codes = np.full(4 << len(spans).bit_length(), -1), np.zeros(len(spans), np.int64)
    lines = np.empty(len(data), np.uint8)
    size = _list_distinct(data, spans, misfits, seen, codes, lines)
    return _decode_lines(lines[:size].data), codes


@kernel
def _trace_all(
    stencil: Numbers, data: Bytes, words: Numbers, lengths: Numbers, matrix: Any, spans: Numbers, misfits: Numbers
) -> None:
    start = misfit_count = 0
    for row in range(len(lengths)):
        at = start
        for piece in range(len(stencil)):
            if words[np.uint64(at)] & stencil[piece, 1] != stencil[piece, 0]:
                at = -1
                break
            at += stencil[piece, 2]
            first, follows, other = at, stencil[piece, 3], stencil[piece, 4]
            if follows == TEXT:
                while _is_plain(data[np.uint64(at)]):
                    at += 1
            elif follows != NOTHING:
                number, at = _number(data, at, MOST_DIGITS if follows >= 0 else MOST_UNWANTED_DIGITS)
                if at < 0:
                    break
                if follows >= 0:
                    matrix[row, np.uint64(follows)] = number
            if other != NO_COLUMN:
                quotes = int(follows == TEXT)
                spans[other, row, 0], spans[other, row, 1] = first - quotes, at + quotes
        fits = at == start + lengths[row]
        misfits[row] = FITS if fits else misfit_count
        start, misfit_count = start + lengths[row] + 1, misfit_count + (not fits)


@kernel
def _list_distinct(data: Bytes, spans: Numbers, misfits: Numbers, seen: Numbers, codes: Numbers, lines: Bytes) -> int:
    """`seen` has the last row with each hash. A collision costs a second line for a value, and never a search."""
    size = line_count = 0
    for row in range(len(spans)):
        if misfits[row] != FITS:
            continue
        value, slot = data[spans[row, 0] : spans[row, 1]], 0
        for byte in value:
            slot = (slot * HASH_FACTOR + int(np.int64(byte))) & len(seen) - 1
        earlier, seen[slot] = seen[slot], row
        if earlier >= 0 and _are_equal(value, data[spans[earlier, 0] : spans[earlier, 1]]):
            codes[row] = codes[earlier]
            continue
        for byte in value:
            lines[np.uint64(size)], size = byte, size + 1
        lines[size], codes[row] = NEWLINE, line_count
        size, line_count = size + 1, line_count + 1
    return size


def _are_equal(some: Bytes, others: Bytes) -> bool:
    same = 0
    while same < min(len(some), len(others)) and some[np.uint64(same)] == others[np.uint64(same)]:
        same += 1
    return same == len(some) == len(others)


def _is_plain(byte: int) -> bool:
    return SPACE <= byte <= TILDE and byte != QUOTE and byte != BACKSLASH


def _number(data: Bytes, at: int, most_digits: int) -> tuple[float, int]:
    """A plain decimal, and where it ends. That is negative if there is none."""
    is_negative = data[np.uint64(at)] == MINUS
    first = at + is_negative
    digits, point = _digits(data, first, 0)
    end, places = point, 0
    if data[np.uint64(point)] == POINT:
        digits, end = _digits(data, point + 1, digits)
        places = end - point - 1
    has_leading_zero = data[np.uint64(first)] == ZERO and point > first + 1
    if point == first or end == point + 1 or has_leading_zero or point - first + places > most_digits:
        return 0.0, -1
    number = digits / POWERS_OF_TEN[np.uint64(places)]
    # -0 is an integer, which has no sign.
    return -number if is_negative and (digits or places) else number, end


def _digits(data: Bytes, at: int, digits: int) -> tuple[int, int]:
    """Too many give nonsense, but no overflow."""
    while ZERO <= data[np.uint64(at)] <= NINE:
        digits, at = (digits & (1 << 56) - 1) * 10 + int(np.int64(data[np.uint64(at)])) - ZERO, at + 1
    return digits, at


class Traced(Documents):
    """Some `rows` of what a stencil read, with what the parser made of the misfits."""

    def __init__(self, places: Places, tracing: Tracing, parsed: Documents, rows: Which = ALL) -> None:
        self._places, self._tracing, self._parsed, self._rows = places, tracing, parsed, rows
        self._misfits = tracing.misfits[rows]
        self._columns: dict[Steps, Column] = {}

    def __len__(self) -> int:
        return len(self._misfits)

    def column(self, steps: Steps) -> Column:
        if steps not in self._columns:
            self._columns[steps] = self._read(steps)
        return self._columns[steps]

    def take(self, which: IntVector) -> "Traced":
        return Traced(
            self._places, self._tracing, self._parsed, np.arange(len(self._tracing.misfits))[self._rows][which]
        )

    def numbers(self, places: Sequence[Steps]) -> Matrix:
        if not all(steps in self._places.numbers for steps in places):
            return super().numbers(places)
        matrix, columns = self._tracing.matrix[self._rows], [self._places.numbers[steps] for steps in places]
        return matrix.copy() if columns == list(range(matrix.shape[1])) else matrix.take(columns, axis=1)

    def numbers_at(self, steps: Steps) -> Any:
        if steps in self._places.numbers:
            return self._tracing.matrix[self._rows, self._places.numbers[steps]]
        return super().numbers_at(steps)

    def shared_bytes(self, steps: Steps) -> None:
        return None

    def _read(self, steps: Steps) -> Column:
        if steps in self._places.others:
            spans = self._tracing.spans[self._places.others[steps]][self._rows]
            entries, codes = _distinct_values(self._tracing.data, spans, self._misfits)
        elif steps in self._places.numbers:
            entries, codes = self.numbers_at(steps).tolist(), np.arange(len(self))
        else:
            return self.column(steps[:-1]).map(lambda parents: [descend(each, steps[-1:]) for each in parents])
        if len(misfits := np.flatnonzero(self._misfits != FITS)):
            codes[misfits] = len(entries) + np.arange(len(misfits))
            entries += pick(self._parsed.column(steps).values(), self._misfits[misfits].tolist())
        return Column(entries, codes)
