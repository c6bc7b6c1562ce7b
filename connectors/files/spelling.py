"""Numbers and dates as people and spreadsheets spell them.

What is not understood is passed on as text, so that the decoder rejects it by name.
"""

import re
import unicodedata

from connectors.files.options import DateOrder, DecimalMark

WORDS = {"true": "true", "false": "false"} | dict.fromkeys(
    ("", "-", "na", "n/a", "#n/a", "nan", "null", "none"), "null"
)
SIGNS = str.maketrans("−–－＋．，\u00a0\u202f\u2009’", "---+.,   '")
NEGATIVE = re.compile(r"-(.*)|\((.*)\)|(.*)-")


def _number_pattern(mark: str, other: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?P<group>[ '{other}])(?:\d{{2,3}}(?P=group))*\d{{3}}|\d*"
    return re.compile(rf"(?=[{mark}]?\d)(?P<whole>{whole})(?:[{mark}](?P<fraction>\d*))?(?P<exponent>e[-+]?\d+)?", re.A)


NUMBERS = {DecimalMark.POINT: _number_pattern(".", ","), DecimalMark.COMMA: _number_pattern(",", ".")}


def json_number(cell: str, mark: DecimalMark) -> str | None:
    """The cell as a JSON number, boolean or null.

    >>> json_number("(1.234,50)", DecimalMark.COMMA)
    '-1234.50'
    """
    text = cell.strip().lower()
    if not text.isascii():
        text = "".join(str(unicodedata.decimal(letter, letter)) for letter in text.translate(SIGNS))
    if text in WORDS:
        return WORDS[text]
    negative = NEGATIVE.fullmatch(text)
    number = NUMBERS[mark].fullmatch(negative[negative.lastindex or 0] if negative else text.removeprefix("+"))
    if not number:
        return None
    whole = number["whole"].replace(number["group"] or " ", "").lstrip("0") or "0"
    fraction = f".{number['fraction']}" if number["fraction"] else ""
    return f"{'-' if negative else ''}{whole}{fraction}{number['exponent'] or ''}"


def decimal_marks(cell: str) -> list[DecimalMark] | None:
    """The decimal marks under which the cell is a number, or None if it makes no difference."""
    readings = {mark: json_number(cell, mark) for mark in DecimalMark}
    return [mark for mark, number in readings.items() if number] if len(set(readings.values())) > 1 else None


MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH_NAME = rf"(?:{'|'.join(MONTHS)})[a-z]{{0,6}}"
DATE_TIME = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{{0,6}},? )?"
    rf"(?P<a>\d{{1,4}}|{MONTH_NAME})(?P<between>[-/. ]) ?(?P<b>\d\d?|{MONTH_NAME})[-/., ] ?(?P<c>\d{{1,4}})"
    r"(?:(?:,? +|t)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<zone_hours>[-+]\d\d)(?::?(?P<zone_minutes>\d\d))?)?)?",
    re.A,
)
FIRST_YEAR_OF_1900S = 69  # As POSIX reads two-digit years.


def _match_time(cell: str) -> re.Match[str] | None:
    return DATE_TIME.fullmatch(cell.strip().lower().translate(SIGNS))


def _dates(time: re.Match[str]) -> dict[DateOrder, str]:
    """The ISO date under each order that the spelling allows."""
    a, between, b, c = time.group("a", "between", "b", "c")
    readings = {DateOrder.DMY: (c, b, a), DateOrder.MDY: (c, a, b), DateOrder.YMD: (a, b, c)}
    if (between == "." or b.isalpha()) and len(a) <= 2:
        readings = {DateOrder.DMY: (c, b, a)}
    dates = {}
    for order, (year, month, day) in readings.items():
        if year.isdigit() and len(year) in (2, 4) and day.isdigit() and len(day) <= 2 and 1 <= int(day) <= 31:
            month_number = MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month)
            century = "" if len(year) == 4 else "19" if int(year) >= FIRST_YEAR_OF_1900S else "20"
            if 1 <= month_number <= 12:
                dates[order] = f"{century}{year}-{month_number:02}-{int(day):02}"
    return dates


def date_orders(cell: str) -> list[DateOrder] | None:
    """The orders under which the cell is a date, or None if it is none or it makes no difference."""
    dates = _dates(time) if (time := _match_time(cell)) else {}
    return None if not dates or (len(dates) > 1 and len(set(dates.values())) == 1) else list(dates)


def iso_time(cell: str, order: DateOrder | None) -> str | None:
    """The cell in ISO 8601. With no order, only a date that has one reading is understood.

    >>> iso_time("1/31/2024 1:05 PM", None)
    '2024-01-31T13:05:00'
    """
    if not (time := _match_time(cell)):
        return None
    dates = _dates(time)
    unique = set(dates.values())
    if order in dates:
        date = dates[order]
    elif len(unique) == 1 and (order is None or not (time["a"] + time["b"]).isdigit() or len(time["a"]) == 4):
        date = unique.pop()
    else:
        return None
    hour = int(time["hour"] or 0)
    if time["half"]:
        hour = hour % 12 + (12 if time["half"] == "pm" else 0)
    fraction = f".{time['fraction']}" if time["fraction"] else ""
    zone = f"{time['zone_hours']}:{time['zone_minutes'] or '00'}" if time["zone_hours"] else ""
    return f"{date}T{hour:02}:{time['minute'] or '00'}:{time['second'] or '00'}{fraction}{zone}"
