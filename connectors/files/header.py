"""Finding a table's separator and its row of column names, which may stand below a title."""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass

SEPARATORS = ",;\t|"
HEAD_LINES = 50
ROWS_COMPARED = 8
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
    """Whether most of the next rows are as wide."""

    @property
    def words(self) -> int:
        return len({name for name in self.names if STARTS_AS_WORD.match(name)})


def comparable(name: str) -> str:
    """A column name without the differences that people do not mean: case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_header(head: bytes, wanted: Collection[str]) -> Header | None:
    """The first row that names the most wanted columns, or else looks most like column names."""
    lines = [line.decode(errors="replace") + "\n" for line in head.split(b"\n", HEAD_LINES)[:-1]]
    names = set(map(comparable, wanted))
    candidates = [header for separator in SEPARATORS for header in _candidates(lines, separator, names)]
    best = max(candidates, key=lambda row: (row.matches, row.fits_data, row.words, -row.lines), default=None)
    return best if best and (best.matches or best.words) else None


def _candidates(lines: list[str], separator: str, wanted: set[str]) -> Iterator[Header]:
    rows = list(_rows(lines, separator))
    for index, (line, cells) in enumerate(rows):
        below = [len(row) == len(cells) for _, row in rows[index + 1 : index + 1 + ROWS_COMPARED]]
        names = [cell.strip() for cell in cells]
        while not names[-1]:
            names.pop()
        matches = len(wanted.intersection(map(comparable, names)))
        yield Header(separator, names, line, matches, fits_data=bool(below) and 2 * sum(below) >= len(below))


def _rows(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield reader.line_num, cells
    except csv.Error:  # A cell past the module's size limit: the header stands above it, if anywhere.
        return
