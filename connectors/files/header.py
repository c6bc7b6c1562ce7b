"""Finding a table's separator and its row of column names, which may stand below a title."""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache

SEPARATORS = ",;\t|"
HEAD_LINES = 50
ROWS_COMPARED = 8
DECIMAL_OR_TIME = re.compile(r"-?\d+[.,]\d+|[-/.\d]+[T ]\d\d?:.*")
STARTS_AS_WORD = re.compile(r"[\W_]*[^\W\d_]")


@dataclass(frozen=True, slots=True)
class Header:
    separator: str
    names: list[str]
    lines: int
    """How many lines stand above the data."""
    matches: int
    """How many of the wanted names it has."""
    fits_data: bool
    """Whether most of the next rows would be accepted under it."""

    @property
    def words(self) -> int:
        return len({name for name in self.names if STARTS_AS_WORD.match(name)})

    @property
    def looks_like_data(self) -> bool:
        return not self.words or (2 * self.words <= len(self.names) and any(map(DECIMAL_OR_TIME.fullmatch, self.names)))


@lru_cache(maxsize=8192)
def comparable(name: str) -> str:
    """A column name without the differences that people do not mean: case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_header(head: bytes, wanted: Collection[str]) -> Header | None:
    """The first row that names the most wanted columns, or else looks most like column names."""
    lines = [line.decode(errors="replace") + "\n" for line in head.split(b"\n", HEAD_LINES)[:-1]]
    names = set(map(comparable, wanted))
    candidates = [header for separator in SEPARATORS for header in _candidates(lines, separator, names)]
    best = max(candidates, key=lambda row: (row.matches, row.fits_data, row.words, -row.lines), default=None)
    return best if best and (best.matches or not best.looks_like_data) else None


def _candidates(lines: list[str], separator: str, wanted: set[str]) -> Iterator[Header]:
    rows = list(_rows(lines, separator))
    for index, (line, names, _) in enumerate(rows):
        below = [len(cells) <= len(names) <= width for _, cells, width in rows[index + 1 : index + 1 + ROWS_COMPARED]]
        matches = len(wanted.intersection(map(comparable, names)))
        yield Header(separator, names, line, matches, fits_data=bool(below) and 2 * sum(below) >= len(below))


def _rows(lines: list[str], separator: str) -> Iterator[tuple[int, list[str], int]]:
    """Each row's last line, its cells up to the last that is filled, and its full width."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield reader.line_num, cells, len(row)
    except csv.Error:  # A cell past the module's size limit: the header stands above it, if anywhere.
        return
