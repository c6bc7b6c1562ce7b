import csv
import gzip
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from connectors.files import source
from connectors.files.options import DateOrder, DecimalMark, FileError, FileOptions
from connectors.files.reader import EventFile
from connectors.files.transcode import ANY, NUMBER, TEXT, TIME

WANTED = {("time",): TIME, ("host",): TEXT, ("cpu",): NUMBER}
CLEAN = "time,host,cpu\n2027-01-13T09:05:00,007,21.5\n2027-01-14T21:05:00,web 2,-1234.25\n"
EVENTS = [
    {"time": "2027-01-13T09:05:00", "host": "007", "cpu": 21.5},
    {"time": "2027-01-14T21:05:00", "host": "web 2", "cpu": -1234.25},
]
SEMICOLONS = CLEAN.replace(",", ";")


def dated(first, second):
    return CLEAN.replace("2027-01-13T09:05:00", first).replace("2027-01-14T21:05:00", second)


SPELLINGS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": CLEAN.replace("21.5", '"21,5"').replace("-1234.25", '"-1234,25"'),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("-1234.25", '"-1,234.25"'),
    "accountant's minus": CLEAN.replace("-1234.25", "(1234.25)"),
    "typographic minus": CLEAN.replace("-1234", "\u22121234"),
    "plus and zeros": CLEAN.replace("21.5", "+021.50"),
    "full-width digits": CLEAN.replace("21.5", "２１．５"),
    "exponent": CLEAN.replace("21.5", "2.15E+01"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,\n  \n"),
    "title": "Hosts, January\n\nExported by,cpu team,\n" + CLEAN,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "case and spaces": CLEAN.replace("time,host,cpu", " Time ,HOST,Cpu "),
    "spaces": CLEAN.replace(",", " , "),
    "quoted": "".join(",".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in CLEAN.splitlines()),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "day first": dated("13/01/2027 9:05", "14/01/2027 21:05"),
    "month first": dated("1/13/27 9:05 AM", "1/14/27 9:05 PM"),
    "dotted dates": dated("13.01.2027 09:05:00", "14.01.2027 21:05:00"),
    "month names": dated("13 Jan 2027 09:05", '"January 14, 2027 21:05"'),
    "year first": dated("2027/1/13 9:05", "2027-01-14 21:05:00 UTC"),
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "events.csv"

    def read(content, wanted=WANTED, **options):
        """Each row as its event, or as its line and what is wrong with it."""
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return [
            json.loads(value) if value else (batch.lines[position], batch.malformed[position])
            for batch in EventFile(str(path), FileOptions(**options), wanted).batches()
            for position, value in enumerate(batch.messages.values)
        ]

    return read


@pytest.fixture(params=[source.BLOCK_BYTES, 7], ids=["one block", "tiny blocks"])
def any_block_size(request, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", request.param)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_clean_events(read, spelling, any_block_size):
    assert read(SPELLINGS[spelling]) == EVENTS


def test_gzip_and_named_encodings(read):
    assert read(gzip.compress(CLEAN.encode(), mtime=0)) == EVENTS
    assert read(CLEAN.encode("utf-16"), encoding="utf-16") == EVENTS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("1,2\n3,4\n", "no row of column names"),
        ("web,1.5\nweb,2.5\n", "no row of column names"),
        ("cpu,°C\n1,2\n".encode("cp1252"), "line 1 is not UTF-8"),
        ("CPU ,Cpu\n", "columns 1 and 2 are both named 'cpu'"),
        ("host;cpu\na;7\nb;1,234\n", r"line 3: the comma in '1,234' .*--decimal comma"),
        (dated("01/02/2027", "03/02/2027"), "line 2.*--date-order dmy for 2027-02-01 or --date-order mdy for 2027-01"),
        (dated("27/01/13", "27/01/14"), "--date-order ymd for 2027-01-13"),
        (dated("46400.25", "46400.5"), "line 2: 'time' is 46400.25.*serial date"),
        (dated("20270113", "20270114"), "date without separators"),
        (CLEAN.replace("web", "café").encode("cp1252"), "line 3 is not UTF-8.*--encoding"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b"PK\x03\x04...", "Excel workbook"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cannot read .*ended before"),
    ],
)
def test_unreadable_and_ambiguous_files_name_the_cause(read, content, message):
    with pytest.raises(FileError, match=message):
        read(content)


def test_options_settle_what_is_ambiguous(read):
    content = "time;cpu\n01/02/2027;1,234\n"
    assert read(content, decimal=DecimalMark.COMMA, date_order=DateOrder.DMY) == [
        {"time": "2027-02-01T00:00:00", "cpu": 1.234}
    ]
    assert read(content, decimal=DecimalMark.POINT, date_order=DateOrder.MDY) == [
        {"time": "2027-01-02T00:00:00", "cpu": 1234}
    ]


def test_a_late_row_settles_the_early_ones(read, any_block_size):
    events = read("time;cpu\n" + "01/02/2027;1.234\n" * 80 + "13/02/2027;0,5\n")
    assert events[0] == {"time": "2027-02-01T00:00:00", "cpu": 1234}


def test_one_mistyped_comma_does_not_turn_points_into_thousands(read):
    assert [event["cpu"] for event in read("host;cpu\na;2,5\na;1.234\na;0.5\na;3.25\n")] == ["2,5", 1.234, 0.5, 3.25]


def test_guesses_are_not_silent(read, caplog):
    assert read("host;cpu\na;1.234\nTotal;1.234\n")[0]["cpu"] == 1.234
    assert "no column named 'time'" in caplog.text
    assert "line 2: reading '1.234' with a decimal point" in caplog.text
    assert "line 3 looks like a row of totals" in caplog.text


def test_missing_and_unusable_cells(read):
    cells = ["", "n/a", "NaN", "TRUE", "#DIV/0!", "1e", "5.", "10²", "1,2"]
    events = read("host\tcpu\n" + "".join(f"a\t{cell}\n" for cell in cells))
    assert [event["cpu"] for event in events] == [None, None, None, True, "#DIV/0!", "1e", 5, "10²", "1,2"]


def test_a_malformed_row_leaves_its_neighbours_alone(read, any_block_size):
    events = read('host,cpu\n"two\nlines",1\na,2,5\nb\n"c,3\n"d",4\n"e,5\nf,6\n')
    assert events == [
        {"host": "two\nlines", "cpu": 1},
        (4, "the row has 3 cells, but the header has 2"),
        (5, "the row has 1 cell, but the header has 2"),
        (6, 'a quoted cell is not closed properly; a quote inside one is written ""'),
        {"host": "d", "cpu": 4},
        (8, "a quote is never closed"),
        {"host": "f", "cpu": 6},
    ]


def test_columns_take_the_shape_of_their_paths(read):
    wanted = {("fields", "cpu"): NUMBER, ("load", 1): NUMBER, ("host.name",): TEXT, ("note",): ANY}
    assert read("fields.cpu,load[1],host.name,note\n1,2,3,4.5\n", wanted) == [
        {"fields": {"cpu": 1}, "load": [None, 2], "host.name": "3", "note": 4.5}
    ]


def test_a_path_to_an_object_takes_the_columns_below_it(read):
    assert read("tags.host,cpu,tags.rack\na,1,2\n", {("tags",): TEXT}) == [{"tags": {"host": "a", "rack": "2"}}]


def test_without_wanted_paths_the_header_is_found_by_its_looks(read):
    content = "Hosts, January;;\nRows;2;\n\n;load;\nhost;cpu;when\n;%;\nweb;1,5;today\n"
    assert read(content, None)[1] == {"host": "web", "cpu": 1.5, "when": "today"}
    assert read("host,cpu\n" + "web,1,\n" * 3, None) == [{"host": "web", "cpu": 1}] * 3
    assert read("cpu,unit,disk,unit\n1,%,2,GB\n", None) == [{"cpu": 1, "disk": 2}]


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.tuples(st.text(st.characters(codec="utf-8", exclude_characters="\r"), min_size=1), st.floats(-1e300, 1e300))
    )
)
def test_reads_back_what_the_csv_module_writes(read, rows):
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows([("host", "cpu"), *rows])
    assert [(event["host"], event["cpu"]) for event in read(text.getvalue())] == rows


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.text('",\n\\ 1.-e\x01\x05é/', max_size=60))
def test_any_text_gives_valid_json_or_a_complaint(read, body):
    for row in read("time,host,cpu\n" + body, decimal=DecimalMark.POINT, date_order=DateOrder.DMY):
        assert isinstance(row, tuple) or set(row) == {"time", "host", "cpu"}
