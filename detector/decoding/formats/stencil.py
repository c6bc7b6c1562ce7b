"""Reads JSON messages that differ from a sample only in their values, as most of one producer's messages do.

The parser reads the sample, and so says which of its values are wanted. A kernel then has only to compare the text
between the values. Whatever it is not sure of is left to the parser.
"""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import count
from typing import Any, Final, NamedTuple, cast

import msgspec
import numpy as np

from detector.decoding.columns import Column, lengths_of
from detector.decoding.documents import Documents
from detector.decoding.formats.kernel import Bytes, Numbers, kernel
from detector.decoding.shape import Branch, Leaf, Shape, descend
from detector.engine.fields import IntVector, Matrix
from detector.settings.paths import Steps

# What follows a piece of fixed text, unless it is the number for a column.
NOTHING, TEXT, UNWANTED = -1, -2, -3
FITS: Final = -1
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
    """All that a shape keeps, as numbers or as it is written, and each one's column."""

    numbers: dict[Steps, int]
    others: dict[Steps, int]


class Tracing(NamedTuple):
    """What a stencil read of some messages. A misfit's numbers and values mean nothing."""

    matrix: Matrix
    others: list[Column]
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
    else:
        yield steps, shape


def cut(sample: bytes, places: Places, parse: Callable[[bytes], Documents | None]) -> Numbers | None:
    """The stencil of a message that is one event, with a number at each place for one, and one or a text at the others.

    It has a row for each piece of fixed text, of up to a word: its bytes, their mask, its length, what follows it, and
    which of the other values that is.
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
    position = dict(zip(marks, count()))
    if not all(isinstance(mark, Hashable) and mark in position for mark in found):
        return None
    follows = [*([TEXT if is_text else UNWANTED, NOTHING] for _, is_text in values), [NOTHING, NOTHING]]
    for column, mark in enumerate(found[: len(places.numbers)]):
        follows[position[mark]][0] = column
    for column, mark in enumerate(found[len(places.numbers) :]):
        follows[position[mark]][1] = column
    rows = []
    for text, value in zip(fixed, follows, strict=True):
        for start in range(0, len(text), WORD):
            piece, is_last = text[start : start + WORD], start + WORD >= len(text)
            word, mask = (
                int.from_bytes(each.ljust(WORD, b"\0"), signed=True, byteorder="little")
                for each in (piece, b"\xff" * len(piece))
            )
            rows.append((word, mask, len(piece), *(value if is_last else follows[-1])))
    return np.array(rows, np.int64)


def trace(stencil: Numbers, values: list[bytes], places: Places) -> Tracing:
    # A zero byte fits no part of a stencil, so the kernel never goes past one.
    data = np.frombuffer(b"\0".join([*values, bytes(WORD)]), np.uint8)
    words = np.ndarray(len(data) - WORD + 1, "<i8", data, strides=(1,))
    matrix, misfits = np.empty((len(values), len(places.numbers))), np.empty(len(values), np.int64)
    spans = np.empty((len(places.others), len(values), 2), np.int64)
    _trace_all(stencil, data, words, lengths_of(values), matrix, spans, misfits)
    return Tracing(matrix, [_column(data, each, misfits) for each in spans], misfits)


def _column(data: Bytes, spans: Numbers, misfits: IntVector) -> Column:
    """The parser reads the values, and one that messages repeat, such as a key, only once."""
    seen, codes = np.full(4 << len(spans).bit_length(), -1), np.zeros(len(spans), np.int64)
    lines = np.empty(len(data), np.uint8)
    size = _list_distinct(data, spans, misfits, seen, codes, lines)
    return Column(_decode_lines(lines[:size].data), codes)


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
            if other >= 0:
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
    """Events that a stencil read, with what the parser made of the misfits."""

    def __init__(self, places: Places, tracing: Tracing, parsed: Documents) -> None:
        self._places, self._tracing, self._parsed = places, tracing, parsed

    def __len__(self) -> int:
        return len(self._tracing.misfits)

    def column(self, steps: Steps) -> Column:
        (_, others, misfits), places = self._tracing, self._places
        if steps in places.others:
            entries, codes = others[places.others[steps]]
        elif steps in places.numbers:
            entries, codes = self.numbers_at(steps).tolist(), np.arange(len(self))
        else:
            return self.column(steps[:-1]).map(lambda parents: [descend(each, steps[-1:]) for each in parents])
        if not self._parsed:
            return Column(entries, codes)
        parsed = self._parsed.column(steps).values()
        return Column(entries + parsed, np.where(misfits == FITS, cast(IntVector, codes), len(entries) + misfits))

    def take(self, which: IntVector) -> "Traced":
        matrix, others, misfits = self._tracing
        taken = Tracing(matrix[which], [column.take(which) for column in others], misfits[which])
        return Traced(self._places, taken, self._parsed)

    def numbers(self, places: Sequence[Steps]) -> Matrix:
        matrix, columns = self._tracing.matrix, [self._places.numbers.get(steps, NOTHING) for steps in places]
        if NOTHING in columns:
            return super().numbers(places)
        return matrix.copy() if columns == list(range(matrix.shape[1])) else matrix.take(columns, axis=1)

    def numbers_at(self, steps: Steps) -> Any:
        if steps in self._places.numbers:
            return self._tracing.matrix[:, self._places.numbers[steps]]
        return super().numbers_at(steps)

    def shared_bytes(self, steps: Steps) -> None:
        return None
