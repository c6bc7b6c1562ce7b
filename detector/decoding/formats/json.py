"""JSON objects: one to a message, an array of them, or one to a line."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from types import GenericAlias
from typing import Any, Final

import msgspec
import numpy as np

from detector.decoding.columns import concatenated, pick
from detector.decoding.documents import Structs
from detector.decoding.formats import WHOLE, Contents, Division, Fault, Faults, Format, Run, Wanted, too_many
from detector.decoding.formats.json_pieces import BYTE_ORDER_MARK, divide_split, lines_of, may_hold_several, pieces_of
from detector.decoding.formats.nesting import measure
from detector.decoding.formats.stencil import FITS, Places, Traced, cut, places_of, trace, warm_up
from detector.decoding.numbers import show
from detector.decoding.shape import Branch, Splits
from detector.engine.fields import IntMatrix
from detector.settings.limits import MAX_NESTING, MAX_VALUES

TOO_DEEP = ("too_deep", f"the message nests more than {MAX_NESTING} levels deep")
# A stencil is tried on this many short messages. If it fits under a quarter, so many runs pass until another is cut.
FEWEST_TRACED: Final = 64
LONGEST_TRACED: Final = 16_384
RESTING_RUNS: Final = 16

_is_nearly_json = re.compile(rb"NaN|Infinity|\xef\xbb\xbf").search
_FAILURES = (msgspec.DecodeError, UnicodeError, RecursionError)
_CROWDED = ("", "it could take too much memory if it were given its shape before its events are counted")

Read = tuple[list[Any], Faults, list[int] | None]
"""Entries, their faults, and each message's count, as in `Contents`."""


class Reader(Format):
    def __init__(self, wanted: Wanted) -> None:
        super().__init__(wanted)
        event = self.shape.struct if isinstance(self.shape, Branch) else dict[str, Any]
        self._decode_one = msgspec.json.Decoder(event, strict=False).decode
        self._decode_array = msgspec.json.Decoder(GenericAlias(list, event), strict=False).decode
        self._decode_several = msgspec.json.Decoder(event | GenericAlias(list, event), strict=False).decode_lines
        self._places = places_of(self.shape)
        self._stencil: IntMatrix | None = None
        self._resting = 0
        if self._places:
            warm_up(self._places)

    def parse(self, run: Run) -> Contents:
        self._resting -= 1
        if self._places and self._resting < 0 and len(run.values) >= FEWEST_TRACED and run.longest <= LONGEST_TRACED:
            if contents := self._traced(run, self._places):
                return contents
            self._stencil, self._resting = None, RESTING_RUNS
        return self.contents(*self.read(run.values, run.longest))

    def _traced(self, run: Run, places: Places) -> Contents | None:
        """The same as the parser would give, but sooner."""
        if self._stencil is None:
            stencils = (cut(sample, places, self._one_event) for sample in run.values[:4])
            self._stencil = next((each for each in stencils if each is not None), None)
        if self._stencil is None:
            return None
        tracing = trace(self._stencil, run.values, places)
        rows = np.flatnonzero(tracing.misfits != FITS).tolist()
        if 4 * len(rows) > 3 * len(run.values):
            return None
        entries, faults, counts = self.read(pick(run.values, rows), run.longest) if rows else ([], {}, None)
        if counts is not None and any(count != WHOLE for count in counts):
            return None
        parsed = Structs(self.shape, entries)
        if rows and places.numbers:
            tracing.matrix[rows] = parsed.numbers(list(places.numbers))
        return Contents(Traced(places, tracing, parsed), {rows[at]: each for at, each in faults.items()})

    def _one_event(self, value: bytes) -> Structs | None:
        """A message that is one event, in strict JSON."""
        try:
            return None if self._held_back([value], len(value)) else Structs(self.shape, [self._decode_one(value)])
        except _FAILURES:
            return None

    def read(self, values: list[bytes], longest: int) -> Read:
        """Messages are taken for single events, then for arrays, which is quickest, until one turns out otherwise."""
        held_back = self._held_back(values, longest)
        entries: list[Any] = []
        faults: Faults = {}
        if not held_back:
            self._read_each(values, entries, faults, "message", may_hold_several)
            if len(entries) == len(values):
                return entries, faults, None
        counts = [WHOLE] * len(entries)
        if not held_back:
            arrays: list[Any] = []
            with suppress(*_FAILURES):
                arrays.extend(map(self._decode_array, values[len(counts) :]))
            entries += concatenated(arrays)
            counts += map(len, arrays)
        for position, value in enumerate(values[len(counts) :], len(counts)):
            try:
                documents = [] if position in held_back else self._decode_several(value)
            except _FAILURES:
                documents = []
            if not documents:
                counts.append(self._read_slowly(value, held_back.get(position), entries, faults))
            elif len(documents) > 1:
                before = len(entries)
                entries += _flattened(documents) if b"[" in value else documents
                counts.append(len(entries) - before)
            elif type(only := documents[0]) is list:
                entries += only
                counts.append(len(only))
            else:
                entries.append(only)
                counts.append(WHOLE)
        return entries, faults, counts

    def divide_one(self, value: bytes, splits: Splits, groups: list[list[int]]) -> Division:
        pieces = self._pieces(value, self._held_back([value], len(value)).get(0)) or [value]
        if splits:
            return divide_split(pieces, self.read([value], len(value))[1], splits, groups)
        return [b"\n".join(pick(pieces, group)) for group in groups]

    @staticmethod
    def _pieces(value: bytes, caution: Fault | None) -> list[bytes] | None:
        return lines_of(value) if caution is TOO_DEEP else pieces_of(value)

    def _held_back(self, values: list[bytes], longest: int) -> Faults:
        """The values that must not be handed to the parser as they are. Each level takes two bytes."""
        if longest <= 2 * MAX_NESTING:
            return {}
        depths, containers = measure(values)
        found = np.flatnonzero((depths > MAX_NESTING) | (containers * self.shape.size > MAX_VALUES)).tolist()
        return {each: TOO_DEEP if depths[each] > MAX_NESTING else _CROWDED for each in found}

    def _read_each(
        self,
        values: list[bytes],
        entries: list[Any],
        faults: Faults,
        noun: str,
        stops: Callable[[bytes], bool] | None = None,
    ) -> None:
        """Add an entry for each value, up to the first at which it `stops`."""
        remaining, before = map(self._decode_one, values), len(entries)
        while True:
            try:
                # What was parsed before a bad value is kept, and the same iterator goes on after it.
                entries.extend(remaining)
                return
            except _FAILURES as error:
                value = values[len(entries) - before]
                if stops and stops(value):
                    return
                entry, fault = self._second_look(value, error, noun)
            if fault:
                faults[len(entries)] = fault
            entries.append(entry)

    def _read_slowly(self, value: bytes, caution: Fault | None, entries: list[Any], faults: Faults) -> int:
        """Add a message's events one by one, so that a bad one costs the others nothing. Gives their count."""
        pieces = self._pieces(value, caution)
        if pieces is not None and len(pieces) > self.most_events:
            self._add(self.shape.blank, too_many(self.most_events), entries, faults)
            return WHOLE
        texts, noun = ([value], "message") if pieces is None else (pieces, "event")
        held_back = self._held_back(texts, len(value)) if caution else {}
        for start, stop in zip([-1, *held_back], [*held_back, len(texts)], strict=True):
            self._read_each(texts[start + 1 : stop], entries, faults, noun)
            if held_back.get(stop) is TOO_DEEP:
                self._add(self.shape.blank, TOO_DEEP, entries, faults)
            elif stop in held_back:
                self._add(*self._second_look(texts[stop], None, noun), entries, faults)
        return WHOLE if pieces is None else len(pieces)

    @staticmethod
    def _add(entry: Any, fault: Fault | None, entries: list[Any], faults: Faults) -> None:
        if fault:
            faults[len(entries)] = fault
        entries.append(entry)

    def _second_look(self, value: bytes, error: Exception | None, noun: str) -> tuple[Any, Fault | None]:
        """A value of the wrong type concerns only the pipelines that read it, and Python producers write NaN."""
        if error and not isinstance(error, msgspec.ValidationError) and not _is_nearly_json(value):
            return self.shape.blank, _not_json(value, error, noun)
        try:
            document = read_leniently(value)
        except (ValueError, RecursionError) as second_error:
            return self.shape.blank, _not_json(value, second_error, noun)
        if not isinstance(document, dict):
            return self.shape.blank, ("not_an_object", f"the {noun} is {show(document)}, not a JSON object")
        return self.shape.fill(document), None


def _flattened(documents: list[Any]) -> list[Any]:
    return [event for each in documents for event in (each if type(each) is list else [each])]


def read_leniently(value: bytes) -> Any:
    try:
        return msgspec.json.decode(value)
    except msgspec.DecodeError:
        document = json.loads(value.removeprefix(BYTE_ORDER_MARK).decode())
    msgspec.json.encode(document)  # refuses half a surrogate pair, as msgspec's parser does
    return document


def _not_json(value: bytes, error: Exception, noun: str) -> Fault:
    if value[:1] == b"\0":
        cause = "it starts with a zero byte, as Schema Registry framing does (see input.format)"
    elif isinstance(error, UnicodeError):
        cause = "it is not valid UTF-8"
    elif isinstance(error, RecursionError):
        cause = "its brackets are never closed"
    else:
        cause = str(error).removeprefix("JSON is malformed: ")[:200] if value else "it is empty"
    return "invalid_json", f"the {noun} is not JSON: {cause}"
