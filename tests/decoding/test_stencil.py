"""A stencil must give what the parser alone gives."""

import json
import random

import pytest

from detector.decoding import extraction
from detector.decoding.decoder import Decoder
from detector.decoding.formats import json as json_format
from detector.decoding.formats.stencil import FITS, _list_distinct, _trace_all, places_of
from detector.decoding.shape import shape_of
from detector.engine.compiler import compiled_function
from tests.decoding.harness import messages, settings_for

LAYOUTS = {
    '{"a":@,"b":@}': ["a", "b"],
    '{"b": @, "host": "$", "at": @, "a": @}\n': ["a", "b"],
    '{"a":@,"x":[@,"$",true,null,{"a":@}],"a":@,"7\\":":"$"}': ["a"],
    '{"fields":{"é":@,"\\u0062":@},"tags":{"host":"$"},"v":[@,@]}': ["fields.é", "v[0]", "fields.b", "v[1]"],
}
ODD_NUMBERS = [
    "0",
    "-0",
    "-0.0",
    "0.0",
    "00",
    "01",
    "-01",
    "1.",
    ".5",
    "-",
    "+1",
    "1e3",
    "1E-2",
    "1e999",
    "1.2.3",
    "0x1",
    "NaN",
    "-Infinity",
    "null",
    "true",
    "false",
    '"5"',
    '"x"',
    "[]",
    "{}",
    "999999999999999",
    "9007199254740993",
    "0.000000000000001",
    "0.30000000000000004",
    "123456789012345678901234567890",
]
ODD_TEXTS = [b"", b'\\"', b"\\", b'"', b"\\ud800", b"\xff", b"\x00", b"\n", "é".encode(), b"[[", b'","a":"', b"\x7f"]
ODD_MESSAGES = [b"", None, b"null", b"{}", b"7", b"\x00"]


def message(rng, layout, odd):
    def number():
        digits = rng.randrange(1, 15)
        usual = f"{rng.uniform(-1, 1) * 10 ** rng.randrange(digits):.{rng.randrange(15 - digits)}f}"
        return (rng.choice([*ODD_NUMBERS, "9" * 400]) if rng.random() < odd else usual).encode()

    fillers = {"@": number, "$": lambda: rng.choice(ODD_TEXTS) if rng.random() < odd else b"web-%d" % rng.randrange(99)}
    value = b"".join(fillers[each]() if each in fillers else each.encode() for each in layout)
    if rng.random() < odd:
        at = rng.randrange(len(value))
        changed = value[:at] + bytes([rng.choice(b'\0 "-.09,:}e\\')]) + value[at + rng.randrange(2) :]
        return rng.choice([value[:at], changed, changed, value + b" ", value + b"x", rng.choice(ODD_MESSAGES)])
    return value


def decoded(decoder, values):
    result = decoder.decode(messages(values))
    return result.count, [
        (
            *(column.tolist() for column in (each.positions, each.ids.items, each.timestamps)),
            *(each.values.tobytes(), each.keys, each.fields, each.labels, each.rejected, each.skipped),
        )
        for each in result.events
    ]


@pytest.fixture
def fitted(monkeypatch):
    """How many messages each run's stencil has read."""
    counts, traced = [], json_format.Traced
    monkeypatch.setattr(
        json_format, "Traced", lambda *args: counts.append(int((args[1].misfits == FITS).sum())) or traced(*args)
    )
    return counts


@pytest.mark.parametrize("odd", [0, 0.1])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_numbers_and_faults_are_those_of_the_parser(layout, odd, fitted, monkeypatch):
    rng, features = random.Random(0), LAYOUTS[layout]
    values = [message(rng, layout, 0), *(message(rng, layout, odd) for _ in range(1900))]
    values = [value for value in values if not json_format.pieces_of(value or b"")]
    lenient = [{"path": path, "missing": 1, "missing_values": [0, "x"]} for path in reversed(features)]
    settings = settings_for({"features": features}, {"features": {f"f{i}": each for i, each in enumerate(lenient)}})
    traced = decoded(Decoder(settings), values)
    assert fitted[0] > len(values) / 3 if odd else fitted == [len(values)]
    monkeypatch.setattr(json_format, "FEWEST_TRACED", 10**9)
    assert traced == decoded(Decoder(settings), values) and len(fitted) == 1


NESTED = '{"name":"$","tags":{"host":"$","core":@},"fields":{"a":@,"b":@},"at":@,"v":[@,"$"]}'
READING_OTHERS = [
    {"key": "tags.host"},
    {"key": ["tags.core", "tags.host"], "where": {"name": "web-1*"}, "unless": {"tags.host": "web-2"}},
    {"timestamp": {"path": "at", "unit": "ms"}, "include": ["fields.a", "tags.core", "v[1]", "name", "name.first"]},
    {"alert": {"labels": {"host": "tags.host", "core": "tags.core"}}},
    {"features": {"a": {"path": "fields.a", "where": {"name": "web-?"}, "missing": "ignore"}, "core": "tags.core"}},
    {"features": {"name": {"path": "name", "categories": ["web-1", "web-2"]}}, "key": "tags.host"},
    {"features": {"hosts": {"path": "tags.host", "aggregate": "distinct"}}, "window": "1m"},
]


@pytest.mark.parametrize("odd", [0, 0.1])
@pytest.mark.parametrize("pipelines", [*([each] for each in READING_OTHERS), READING_OTHERS])
def test_keys_times_and_other_values_are_those_of_the_parser(pipelines, odd, fitted, monkeypatch):
    rng = random.Random(0)
    values = [message(rng, NESTED, 0), *(message(rng, NESTED, odd) for _ in range(1900))]
    values = [value for value in values if not json_format.pieces_of(value or b"")]
    settings = settings_for(*({"features": ["fields.a", "fields.b"]} | each for each in pipelines))
    traced = decoded(Decoder(settings), values)
    assert fitted[0] > len(values) / 3 if odd else fitted == [len(values)]
    monkeypatch.setattr(json_format, "FEWEST_TRACED", 10**9)
    assert traced == decoded(Decoder(settings), values) and len(fitted) == 1


def test_keys_whose_hashes_collide_stay_apart(fitted):
    keys = [f"{'x' * (number % 3)}{number * 7919 % 1500}" for number in range(2000)]
    decoder = Decoder(settings_for({"features": ["a"], "key": "host"}))
    [events] = decoder.decode(messages([{"host": key, "a": 1} for key in keys])).events
    assert fitted == [len(keys)] and events.keys == [key.encode() for key in keys]


def test_a_key_can_have_more_parts_than_an_array_has_dimensions(fitted):
    event = {f"k{j}": "x" for j in range(70)}
    [events] = (
        Decoder(settings_for({"features": ["a"], "key": [*event]})).decode(messages([event | {"a": 1}] * 99)).events
    )
    assert fitted == [99] and len(events) == 99 and len(set(events.keys)) == 1


def test_a_pipeline_reads_the_times_of_its_own_events_only(fitted, monkeypatch):
    read, read_timestamps = [], extraction.read_timestamps
    monkeypatch.setattr(
        extraction, "read_timestamps", lambda values, setting: read.extend(values) or read_timestamps(values, setting)
    )
    events = [{"name": f"m{i % 10}", "t": 1_798_761_600 + i, "a": 1} | ({"b": 1} if i % 3 else {}) for i in range(100)]
    Decoder(settings_for({"features": ["a"], "where": {"name": "m0"}, "timestamp": "t"})).decode(messages(events))
    assert fitted and sorted(read) == [each["t"] for each in events[::10]]


def test_an_arrays_unread_items_are_not_kept():
    assert places_of(shape_of([("v", 900)], [("v", 3)])) == ({("v", 900): 0}, {("v", 3): 0})


def test_no_kernel_is_compiled_during_the_first_batch(fitted):
    decoder = Decoder(settings_for({"features": ["a"], "key": "host", "where": {"host": "h1"}}))
    warmed = [len(compiled_function(each.__wrapped__).signatures) for each in (_trace_all, _list_distinct)]
    decoder.decode(messages([{"host": f"h{i % 2}", "a": 1} for i in range(100)]))
    used = [len(compiled_function(each.__wrapped__).signatures) for each in (_trace_all, _list_distinct)]
    assert fitted == [100] and warmed == used == [1, 1]


@pytest.mark.parametrize("host", [None, True, [1], {"a": "b"}])
def test_a_sample_must_have_a_text_or_a_number_at_every_other_place(host, fitted):
    Decoder(settings_for({"features": ["a"], "include": ["host"]})).decode(messages([{"host": host, "a": 1}] * 100))
    assert not fitted


def test_line_protocol_is_read_alike_with_a_stencil(fitted, monkeypatch):
    rng, layout = random.Random(0), "cpu,host=$ a=@,other=@,b=@ 1798761600000000000"
    lines = [message(rng, layout, 0), *(message(rng, layout, 0.1) or b"" for _ in range(1900))]
    values = [b"\n".join(lines[at : at + 100]) for at in range(0, len(lines), 100)]
    settings = settings_for({"features": ["fields.a", "fields.b"], "key": "tags.host"}, format="influx")
    traced = decoded(Decoder(settings), values)
    assert sum(fitted) > len(lines) / 3
    monkeypatch.setattr(json_format, "FEWEST_TRACED", 10**9)
    assert traced == decoded(Decoder(settings), values)


@pytest.mark.parametrize("first", [b'{"a":"1","b":2}', b'{"a":true,"b":2}', b'{"b":2}', b'[{"a":1,"b":2}]', b'{"a":1'])
def test_a_sample_must_be_one_event_with_every_number_in_it(first, fitted):
    Decoder(settings_for({"features": ["a", "b"]})).decode(messages([first] * 100))
    assert not fitted


def test_a_message_of_several_events_among_single_ones_gives_them_all():
    values = [b'{"a":1}'] * 100 + [b'[{"a":2},{"a":3}]']
    [events] = Decoder(settings_for({"features": ["a"]})).decode(messages(values)).events
    assert events.values.ravel().tolist() == [1] * 100 + [2, 3]


def test_a_new_layout_gets_a_new_stencil(fitted):
    decoder = Decoder(settings_for({"features": ["a", "b"]}))
    for event in [{"a": 1, "b": 2}] + [{"b": 2, "a": 1}] * (json_format.RESTING_RUNS + 2):
        [events] = decoder.decode(messages([json.dumps(event).encode()] * 100)).events
        assert events.values.tolist() == [[1, 2]] * 100
    assert fitted == [100, 100]
