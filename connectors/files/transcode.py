"""CSV rows to JSON objects, compiled, so that a cell never becomes a Python object.

Numbers are copied digit for digit, which leaves their rounding to the one JSON decoder. A number or a time in
an unusual spelling is written between control bytes, for `spelling` to put right.
"""

from collections.abc import Callable
from typing import Final, NamedTuple, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]

# What a cell is used as. The first two also open an unusual spelling in the output, and END_ODD closes it.
NUMBER: Final = 1
TIME: Final = 2
TEXT: Final = 3
ANY: Final = 4
END_ODD: Final = 5

# What `split_row` returns in place of a cell count.
OPEN_QUOTE: Final = -1
STRAY_QUOTE: Final = -2

MAX_QUOTED_BYTES: Final = 1 << 20
OUTPUT_BYTES: Final = 1 << 22
MAX_GROWTH: Final = 6  # A control byte becomes \u00XX.

NEWLINE, QUOTE, BACKSLASH, SPACE, TAB, MINUS, PLUS, POINT, COMMA, ZERO, NINE, LOWER_E, UPPER_E, ZULU = (
    b'\n"\\ \t-+.,09eEZ'
)
NULL = np.frombuffer(b"null", np.uint8)
ESCAPE = np.frombuffer(b"\\u00", np.uint8)
HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
ISO_SHAPE = np.frombuffer(b"0000-00-00 00:00:00", np.uint8)

# Columns of `cells`, and of `rows`.
START, END, QUOTED = range(3)
LINE, WIDTH = 2, 3

Kernel = TypeVar("Kernel")
# Nothing here allocates, and without the runtime a slice costs no reference counting.
compiled: Callable[[Kernel], Kernel] = numba.njit(cache=True, nogil=True, forceinline=True, _nrt=False)


class Template(NamedTuple):
    """A JSON object with holes: literal 0, hole 0, literal 1, ..., the last literal."""

    literals: Bytes
    bounds: Ints
    """Literal i is literals[bounds[i]:bounds[i + 1]]."""
    columns: Ints
    kinds: Ints


@compiled
def transcode(
    data: Bytes, final: bool, separator: int, mark: int, template: Template, cells: Ints, rows: Ints, out: Bytes
) -> tuple[int, int, int, int]:
    """Write a line of JSON for each row of `data`, and an empty line for each malformed row.

    `mark` is the decimal mark, or 0 while it is unknown. `cells` is scratch, with an entry per column. `rows`
    receives each row's START, END, LINE and WIDTH. Returns the rows, bytes and lines read, and the bytes written.
    """
    count = at = line = written = 0
    while at < len(data) and count < len(rows) and written < OUTPUT_BYTES:
        end, lines, width, filled = split_row(data, at, separator, cells)
        if width == OPEN_QUOTE and not final and len(data) - at < MAX_QUOTED_BYTES:
            break
        if width < 0:
            # Only this line is given up, so that one quote cannot swallow the rows after it.
            end, lines = at + 1, 1
            while data[end - 1] != NEWLINE:
                end += 1
        if filled:
            if filled <= len(cells) <= width:
                width = len(cells)
                written = _write_row(data, cells, mark, template, out, written)
            out[written] = NEWLINE
            written += 1
            rows[count, START], rows[count, END], rows[count, LINE], rows[count, WIDTH] = at, end - 1, line, width
            count += 1
        at = end
        line += lines
    return count, at, line, written


@compiled
def split_row(data: Bytes, at: int, separator: int, cells: Ints) -> tuple[int, int, int, int]:
    """Find one row's cells. Returns its end, its lines, its width, and its width without empty cells at the end."""
    width = filled = 0
    lines = 1
    while True:
        at = _skip_spaces(data, at, separator)
        quoted = data[at] == QUOTE
        if quoted:
            start = at = at + 1
            while at < len(data) and (data[at] != QUOTE or data[at + 1] == QUOTE):
                if data[at] == NEWLINE:
                    lines += 1
                at += 2 if data[at] == QUOTE else 1
            if at == len(data):
                return at, lines, OPEN_QUOTE, 1
            end = at
            at = _skip_spaces(data, at + 1, separator)
            if data[at] != separator and data[at] != NEWLINE:
                return at, lines, STRAY_QUOTE, 1
        else:
            start = at
            while data[at] != separator and data[at] != NEWLINE:
                at += 1
            end = at
            while end > start and (data[end - 1] == SPACE or data[end - 1] == TAB):
                end -= 1
        if width < len(cells):
            cells[width, START], cells[width, END], cells[width, QUOTED] = start, end, quoted
        width += 1
        if end > start:
            filled = width
        at += 1
        if data[at - 1] == NEWLINE:
            return at, lines, width, filled


@compiled
def _skip_spaces(data: Bytes, at: int, separator: int) -> int:
    while data[at] == SPACE or (data[at] == TAB and separator != TAB):
        at += 1
    return at


@compiled
def _write_row(data: Bytes, cells: Ints, mark: int, template: Template, out: Bytes, at: int) -> int:
    literals, bounds, columns, kinds = template
    for hole in range(len(columns)):
        at = _copy(literals[bounds[hole] : bounds[hole + 1]], out, at)
        column, kind = columns[hole], kinds[hole]
        cell = data[cells[column, START] : cells[column, END]]
        if len(cell) == 0:
            at = _copy(NULL, out, at)
        elif kind != TEXT and _is_number(cell, POINT if mark == 0 and kind != NUMBER else mark):
            number = out[at:]
            for i in range(len(cell)):
                number[i] = POINT if cell[i] == COMMA else cell[i]
            at += len(cell)
        else:
            odd = kind == NUMBER or (kind == TIME and not _is_iso_time(cell))
            out[at] = kind if odd else QUOTE
            at = _escape(cell, cells[column, QUOTED], out, at + 1)
            out[at] = END_ODD if odd else QUOTE
            at += 1
    return _copy(literals[bounds[len(columns)] :], out, at)


@compiled
def _copy(text: Bytes, out: Bytes, at: int) -> int:
    target = out[at:]
    for i in range(len(text)):
        target[i] = text[i]
    return at + len(text)


@compiled
def _escape(cell: Bytes, quoted: int, out: Bytes, at: int) -> int:
    i = 0
    while i < len(cell):
        byte = cell[i]
        if byte < SPACE or byte == QUOTE or byte == BACKSLASH:  # noqa: SIM109
            at = _copy(ESCAPE, out, at)
            out[at], out[at + 1] = HEX[byte >> 4], HEX[byte & 15]
            at += 2
        else:
            out[at] = byte
            at += 1
        i += 2 if quoted and byte == QUOTE else 1
    return at


@compiled
def _is_number(cell: Bytes, mark: int) -> bool:
    """Whether the cell is a JSON number, but for its decimal mark."""
    start = 1 if cell[0] == MINUS else 0
    at = _skip_digits(cell, start)
    if at == start or (cell[start] == ZERO and at > start + 1):
        return False
    if mark != 0 and at < len(cell) and cell[at] == mark:
        start = at + 1
        at = _skip_digits(cell, start)
    if start < at < len(cell) - 1 and (cell[at] == LOWER_E or cell[at] == UPPER_E):
        start = at + (2 if cell[at + 1] == MINUS or cell[at + 1] == PLUS else 1)
        at = _skip_digits(cell, start)
    return start < at == len(cell)


@compiled
def _skip_digits(cell: Bytes, at: int) -> int:
    while at < len(cell) and ZERO <= cell[at] <= NINE:
        at += 1
    return at


@compiled
def _is_iso_time(cell: Bytes) -> bool:
    if len(cell) < len(ISO_SHAPE):
        return False
    for i in range(len(ISO_SHAPE)):
        if ISO_SHAPE[i] == ZERO:
            if not ZERO <= cell[i] <= NINE:
                return False
        elif ISO_SHAPE[i] != SPACE and ISO_SHAPE[i] != cell[i]:
            return False
    for byte in cell[len(ISO_SHAPE) :]:
        if byte == SPACE or byte == COMMA:  # noqa: SIM109
            return False
    return bool(cell[-1] == ZULU or ZERO <= cell[-1] <= NINE)
