"""The part of a message that a config reads, as msgspec structs. The parser skips all the rest."""

import math
import re
import struct
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, starmap
from operator import attrgetter, call
from types import GenericAlias
from typing import Any, Final, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from detector.decoding.numbers import Numeric, to_number
from detector.settings.paths import Steps, parse_path

EACH: Final = -1
"""The step from an array that is split to its item."""
Splits = tuple[Steps, ...]
"""The places of the arrays that a pipeline splits, in turn."""

_NOT_FOR_STRUCTS = re.compile(r'[\\"\x00-\x1f\ud800-\udfff]')
_to_msgpack = msgspec.msgpack.Encoder(enc_hook=float).encode


def descend(value: Any, steps: Steps) -> Any:
    """What lies along these steps in a plain document, or None."""
    for step in steps:
        if isinstance(step, str):
            value = value.get(step) if isinstance(value, dict) else None
        else:
            value = value[step] if isinstance(value, list) and step < len(value) else None
    return value


def place_in(splits: Splits, steps: Steps) -> Steps:
    """Where a path leads in a message, for an event that is an item of these arrays.

    >>> place_in((("metrics",),), ("metrics", "name")) == ("metrics", EACH, "name")
    True
    """
    for array in splits:
        if steps[: len(array)] == array:
            steps = (*array, EACH, *steps[len(array) :])
    return steps


def splits_of(paths: Iterable[str]) -> Splits:
    splits: Splits = ()
    for path in paths:
        splits += (place_in(splits, parse_path(path).steps),)
    return splits


def items_of(value: Any) -> list[Any]:
    """What splitting a value gives. Some producers write a list of one as that one, and an empty list as null."""
    return value if isinstance(value, list) else [] if value is None else [value]


class Leaf:
    """A place whose value is kept: as a number if nothing else is wanted of it, else as it is."""

    size = 1

    def __init__(self, is_number: bool) -> None:
        self.is_number = is_number
        self.annotation: Any = Numeric if is_number else Any
        self.blank: Any = math.nan if is_number else None
        self.fill: Callable[[Any], Any] = to_number if is_number else lambda value: value

    def fill_all(self, documents: list[Any]) -> list[Any]:
        return list(map(self.fill, documents))


UNREAD: Final = Leaf(is_number=False)
"""An array's item that only holds the place of those after it."""


class Unfilled(list[Any]):
    """Items that are still plain. They are given their shape only once they have been counted."""


class Items:
    """An array that is split, with one shape for all its items."""

    blank = None

    def __init__(self, item: "Shape") -> None:
        self.item = item
        self.size: int = item.size
        self.annotation: Any = GenericAlias(list, item.annotation) | None

    def fill(self, value: Any) -> Unfilled:
        return Unfilled(items_of(value))


class Branch:
    """An object or array of which only some entries are kept, in a struct."""

    def __init__(self, children: "dict[Any, Shape]") -> None:
        self.is_array = any(isinstance(step, int) for step in children)
        if self.is_array:
            children = {index: children.get(index, UNREAD) for index in range(max(children) + 1)}
        self.children = children
        self.size: int = 1 + sum(child.size for child in children.values())
        """The values that one event takes in memory."""
        self.attributes = {step: f"f{position}" for position, step in enumerate(children)}
        self.struct: Any = msgspec.defstruct(
            "Fields",
            [(self.attributes[step], child.annotation, child.blank) for step, child in children.items()],
            rename=None if self.is_array else {attribute: step for step, attribute in self.attributes.items()},
            array_like=self.is_array,
            frozen=True,
            gc=False,
        )
        self.annotation: Any = self.struct | None
        self.blank: Any = self.struct()
        self._list_type: Any = GenericAlias(list, self.struct)
        numbers = [step for step, child in children.items() if isinstance(child, Leaf) and child.is_number]
        self.numbers = {step: column for column, step in enumerate(numbers)}
        self._fills = [child.fill for child in children.values()]
        self._number_places = [place for place, step in enumerate(children) if step in self.numbers]
        # Any object can be packed as a boolean, which holds the place of an entry that is no number.
        self._pack = struct.Struct("=" + "".join("d" if step in self.numbers else "?7x" for step in children)).pack
        self._packed = np.dtype([("", "f8")] * len(self.numbers))
        self._wire = self._wire_format() if children and len(self.numbers) == len(children) else None

    def fill(self, value: Any) -> Any:
        """The struct for any plain value. Much slower than msgspec, but nothing is the wrong type for it."""
        if not isinstance(value, list if self.is_array else dict):
            return self.blank
        entries = value if isinstance(value, list) else map(value.get, self.children)
        return self.struct(*map(call, self._fills, entries))

    def fill_all(self, documents: list[Any]) -> list[Any]:
        try:
            return msgspec.convert(documents, self._list_type, strict=False)  # type: ignore[no-any-return]
        except (msgspec.ValidationError, UnicodeError):
            return list(map(self.fill, documents))

    def matrix(self, structs: Sequence[Any]) -> NDArray[np.float64]:
        """The `numbers` of these structs, a row for each."""
        count, width = len(structs), len(self.numbers)
        if self._wire is not None:
            # In MessagePack every float takes nine bytes, so a list of these structs is an array of fixed records.
            # A null or a boolean is shorter, which leaves the whole too short.
            encoded = _to_msgpack(structs)
            start = 1 if count < 16 else 3 if count < 65_536 else 5
            if len(encoded) == start + count * self._wire.itemsize:
                records = np.frombuffer(encoded, self._wire, offset=start)
                return records.astype(self._packed).view(np.float64).reshape(count, width)
        try:
            packed = bytearray().join(starmap(self._pack, map(msgspec.structs.astuple, structs)))
        except struct.error:  # a null, which numpy reads as NaN
            get = attrgetter(*[self.attributes[step] for step in self.numbers])
            numbers = map(get, structs) if width == 1 else chain.from_iterable(map(get, structs))
            return np.fromiter(numbers, np.float64, count * width).reshape(count, width)
        return np.frombuffer(packed).reshape(count, len(self.children)).take(self._number_places, axis=1)

    def _wire_format(self) -> np.dtype[Any]:
        entries = [9 if self.is_array else len(_to_msgpack(step)) + 9 for step in self.children]
        size = len(_to_msgpack(self.blank))
        offsets = size - sum(entries) + np.cumsum(entries) - 8
        layout: Any = {"names": self._packed.names, "formats": [">f8"] * len(entries), "offsets": offsets.tolist()}
        wire: np.dtype[Any] = np.dtype(layout | {"itemsize": size})
        return wire


Shape = Leaf | Items | Branch


def shape_of(numbers: Iterable[Steps], values: Iterable[Steps], arrays: Iterable[Steps] = ()) -> Leaf | Branch:
    """The tree that keeps these places, and the items of these arrays."""
    wanted = dict.fromkeys(numbers, True) | dict.fromkeys(values, False)
    for item in sorted(((*array, EACH) for array in arrays), key=len, reverse=True):
        if not any(steps[: len(item)] == item for steps in wanted):
            wanted[item] = False
    return cast("Leaf | Branch", _node(wanted))


def node_at(shape: Shape, steps: Steps) -> Shape | None:
    node: Shape | None = shape
    for step in steps:
        node = node.children.get(step) if isinstance(node, Branch) else None
    return node


def _node(wanted: dict[Steps, bool]) -> Shape:
    if () in wanted:
        return Leaf(is_number=len(wanted) == 1 and wanted[()])
    below: dict[str | int, dict[Steps, bool]] = {}
    for steps, is_number in wanted.items():
        below.setdefault(steps[0], {})[steps[1:]] = is_number
    if EACH in below:
        return Items(_node(below[EACH])) if len(below) == 1 else Leaf(is_number=False)
    names = [step for step in below if isinstance(step, str)]
    if 0 < len(names) < len(below) or any(map(_NOT_FOR_STRUCTS.search, names)):
        return Leaf(is_number=False)
    return Branch({step: _node(rest) for step, rest in below.items()})
