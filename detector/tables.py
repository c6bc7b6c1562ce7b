"""Arrays and data frames in and out of the `*_many` calls, with no dependency on a frame library."""

import struct
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from detector.fields import Matrix


class Table(NamedTuple):
    names: tuple[str, ...] | None
    """None if the columns are positional."""
    values: Matrix
    """NaN wherever a value is not a number."""


def number_or_nan(value: Any) -> float:
    """Unlike float(), this does not read text."""
    try:
        number: float = struct.unpack("d", struct.pack("d", value))[0]
    except (struct.error, OverflowError):
        return np.nan
    return number


def _columns_of(events: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    names = dict.fromkeys(name for event in events for name in event)
    return {name: [event.get(name) for event in events] for name in names}


def read_table(rows: Any) -> Table:
    """An array, a frame, a mapping of columns, or a list of events."""
    if isinstance(rows, Sequence) and rows and isinstance(rows[0], Mapping):
        rows = _columns_of(rows)
    labels = list(rows) if isinstance(rows, Mapping) else list(getattr(rows, "columns", ()))
    values = np.asarray(list(rows.values()) if isinstance(rows, Mapping) else rows)
    if values.dtype.kind not in "fiub":
        cells = np.asarray(list(rows.values()) if isinstance(rows, Mapping) else rows, object)
        values = np.vectorize(number_or_nan, otypes=[np.float64])(cells)
    if values.shape == (0,):
        values = values.reshape(0, 0)
    if values.ndim != 2:
        raise ValueError(f"expected a 2-D array or a data frame with a row for each event, not shape {values.shape}")
    if len(set(labels)) < len(labels):
        raise ValueError(f'column "{max(labels, key=labels.count)}" appears more than once')
    named = bool(labels) and all(isinstance(label, str) for label in labels)
    return Table(tuple(labels) if named else None, values.T if isinstance(rows, Mapping) else values)


def positional_names(count: int) -> tuple[str, ...]:
    """Names that sort in column order."""
    return tuple(f"x{j:0{len(str(count - 1))}d}" for j in range(count))


def epoch_milliseconds(timestamps: Any) -> Any:
    """Numbers are taken as they are. Datetimes without a zone are UTC."""
    if isinstance(timestamps, datetime):
        aware = timestamps if timestamps.tzinfo else timestamps.replace(tzinfo=UTC)
        return round(aware.timestamp() * 1000)
    values = np.asarray(timestamps)
    if values.dtype.kind == "M":
        return (values - np.datetime64(0, "ms")) // np.timedelta64(1, "ms")
    return [epoch_milliseconds(each) for each in values] if values.dtype.kind == "O" and values.ndim else values


def like(rows: Any, names: Sequence[str], values: Matrix) -> Any:
    """Transformed rows, as a frame if a frame came in."""
    if not hasattr(rows, "columns"):
        return values
    index = {"index": rows.index} if hasattr(rows, "index") else {}
    return type(rows)(dict(zip(names, values.T, strict=True)), **index)
