"""The same events as programs export and dump them."""

import gzip
import json
import re
from datetime import UTC, datetime
from decimal import Decimal
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from connectors.files import text
from tests.support.embedded import PIPELINE

START = 1799830800  # 13 January 2027, 09:00
ROWS = [
    (f"web-{i % 2}", START + 3600 * (i // 2), cpu)
    for i, cpu in enumerate(np.random.default_rng(0).normal(2000, 50, 60).round().tolist())
]
# The limit flags every event, so that each record shows the value that was read.
BY_KAFKA = {"name": "hosts", "features": {"cpu": {"max": 0}}, "steps": PIPELINE["steps"]}
BY_FIELDS = BY_KAFKA | {"key": "host", "timestamp": "time"}


def rows_of(result):
    assert result.status == 0, result.err
    return [(r["key"], r["timestamp"] and r["timestamp"] // 1000, r["why"][0]["value"]) for r in result.records]


def spelled(second, pattern):
    return datetime.fromtimestamp(second, UTC).strftime(pattern)


def save(write, kind, rows):
    if kind == "csv":
        return write("e.csv", "host,time,cpu\n" + "".join(f'{host},"{time}",{cpu}\n' for host, time, cpu in rows))
    return write("e.jsonl", [{"host": host, "time": time, "cpu": cpu} for host, time, cpu in rows])


@pytest.mark.parametrize("kind", ["csv", "json"])
@pytest.mark.parametrize(
    "pattern", ["%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%Y %H:%M:%S", "%B %d, %Y %H:%M", "%Y/%m/%d %H:%M UTC"]
)
def test_dates_are_read_alike_in_csv_and_json(detector, write, kind, pattern):
    file = save(write, kind, [(host, spelled(time, pattern), cpu) for host, time, cpu in ROWS])
    result = detector("score", write("c.yaml", [BY_FIELDS]), file)
    assert rows_of(result) == ROWS
    assert ("The worker needs" in result.err) == (kind == "json" and pattern[2] == "/" and "%Y/" not in pattern)


@pytest.mark.parametrize(
    ("names", "pattern"),
    [("time,clock", "%d.%m.%y,%H:%M"), ("clock,time", "%I:%M:%S %p,%Y-%m-%d"), ("time,clock", "%d/%m/%Y,%H.%M.%S")],
)
def test_a_date_is_joined_with_the_time_of_day_beside_it(detector, write, names, pattern):
    rows = "".join(f"{host},{spelled(time, pattern)},{cpu}\n" for host, time, cpu in ROWS)
    assert rows_of(detector("score", write("c.yaml", [BY_FIELDS]), write("e.csv", f"host,{names},cpu\n{rows}"))) == ROWS


def test_a_duration_beside_a_date_is_no_time_of_day(detector, write):
    file = write("e.csv", "host,time,took,cpu\na,2027-01-13,12:30,1\nb,2027-01-13,45:30,1\n")
    assert {time for _, time, _ in rows_of(detector("score", write("c.yaml", [BY_FIELDS]), file))} == {START - 9 * 3600}


def test_a_date_beside_a_date_is_no_time_of_day(detector, write):
    file = write("e.csv", "host,time,until,cpu\na,13.01.27,14.01.27,1\n")
    assert rows_of(detector("score", write("c.yaml", [BY_FIELDS]), file)) == [("a", START - 9 * 3600, 1)]


@pytest.mark.parametrize("kind", ["csv", "json"])
def test_the_order_of_day_and_month_is_proved_or_asked_for(detector, write, kind, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 100)
    config, early = write("c.yaml", [BY_FIELDS]), [("a", "01/01/2027", 1)] * 60 + [("a", "01/02/2027", 1)] * 20
    result = detector("score", config, save(write, kind, early))
    assert (result.status, result.out) == (1, "")
    assert re.search("line 6[12]: .*--date-order dmy for 2027-02-01 or --date-order mdy for 2027-01-02", result.err)
    for extra, options, date in ([], ["--date-order", "mdy"], "01-02"), ([("a", "13/02/2027", 1)], [], "02-01"):
        times = [row[1] for row in rows_of(detector("score", config, save(write, kind, early + extra), *options))]
        assert spelled(times[60], "%m-%d") == date
    assert len(detector("score", config, save(write, kind, early[:60])).records) == 60


def test_a_file_whose_dates_read_alike_in_any_order_is_surveyed_once(detector, write, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 200)
    file = save(write, "csv", [("a", f"05/05/2027 10:{i // 2:02}", i) for i in range(120)])
    with mock.patch.object(text.Text, "chunks", autospec=True, side_effect=text.Text.chunks) as readings:
        assert len(detector("score", write("c.yaml", [BY_FIELDS]), file).records) == 120
    assert readings.call_count == 2


def test_kibanas_export(detector, write):
    lines = (f'"{spelled(time, "%b %d, %Y @ %H:%M:%S.000")}","{host}","{cpu:,.0f}"\n' for host, time, cpu in ROWS[::-1])
    file = write("e.csv", '"@timestamp","host.name",cpu\n' + "".join(lines))
    pipeline = BY_KAFKA | {"key": "host.name", "timestamp": "@timestamp"}
    assert sorted(rows_of(detector("score", write("c.yaml", [pipeline]), file))) == sorted(ROWS)


def kcat(offset, host, time, cpu, **changes):
    place = {"topic": "metrics", "partition": int(host[-1]), "offset": offset, "tstype": "create", "ts": 1000 * time}
    return place | {"broker": 1, "headers": ["dc", "eu"], "key": host, "payload": json.dumps({"cpu": cpu})} | changes


def rpk(offset, host, time, cpu):
    record = {"topic": "metrics", "key": host, "value": json.dumps({"cpu": cpu}), "timestamp": 1000 * time}
    return record | {"headers": [{"key": "dc", "value": "eu"}], "partition": int(host[-1]), "offset": offset}


DUMPS = {
    "kcat": lambda *row: json.dumps(kcat(*row)),
    "kcat with Avro": lambda *row: json.dumps(kcat(*row, payload={"cpu": {"double": row[3]}}, headers={"dc": "eu"})),
    "rpk": lambda *row: json.dumps(rpk(*row), indent=2),
    "console": lambda i, host, time, cpu: (
        f'CreateTime:{time}000\tPartition:0\tOffset:{i}\tdc:eu\t{host}\t{{"cpu":{cpu}}}'
    ),
}


@pytest.mark.parametrize("tool", DUMPS)
def test_a_dump_gives_keys_times_and_headers(detector, write, tool):
    file = write("dump", "".join(DUMPS[tool](100 + i, *row) + "\n" for i, row in enumerate(sorted(ROWS))))
    pipeline = BY_KAFKA | {"where": {"$header.dc": "eu"}, "alert": {"for": "1h"}}
    result = detector("score", write("c.yaml", [pipeline]), file)
    assert rows_of(result) == ROWS
    expected = (None, None, 30) if tool == "console" else ("metrics", 1, 130)
    assert tuple(result.records[1][name] for name in ("topic", "partition", "offset")) == expected


@pytest.mark.parametrize("separator", ["\t", ":", " | ", " "])
def test_a_dump_with_keys_alone(detector, write, separator):
    file = write("dump.txt", "".join(f'{host}{separator}{{"cpu":{cpu}}}\n' for host, _, cpu in ROWS))
    assert rows_of(detector("score", write("c.yaml", [BY_KAFKA]), file)) == [(host, None, cpu) for host, _, cpu in ROWS]
    assert detector("score", write("c.yaml", [BY_KAFKA | {"alert": {"for": "1h"}}]), file).status == 2


def test_a_dumps_odd_lines_cost_the_others_nothing(detector, write):
    lines = [json.dumps(kcat(i, *row, payload=f"m cpu={row[2]}")) for i, row in enumerate(ROWS)]
    lines[5:5] = ["% Reached end of topic", json.dumps(kcat(99, *ROWS[0], payload=None)), '{"topic": 5}']
    result = detector(
        "score", write("c.yaml", [BY_KAFKA | {"features": {"fields.cpu": {"max": 0}}}]), write("d", "\n".join(lines))
    )
    assert rows_of(result) == ROWS
    assert "2 events rejected (malformed_row), first on line 6" in result.err


def test_a_named_format_reads_a_dump_as_it_is(detector, write):
    file = write("d.jsonl", [kcat(i, *row) for i, row in enumerate(ROWS)])
    result = detector(
        "score", write("c.yaml", [BY_KAFKA | {"features": {"broker": {"max": 0}}}]), file, "--format", "json"
    )
    assert rows_of(result) == [(None, None, 1)] * 60


@pytest.mark.parametrize("indent", [None, 2])
def test_a_prometheus_range_gives_a_stream_for_each_series(detector, write, indent):
    series = [
        {"metric": {"__name__": "load", "host": host}, "values": [[t, str(v)] for h, t, v in ROWS if h == host]}
        for host in ("web-0", "web-1")
    ]
    reply = {"status": "success", "data": {"resultType": "matrix", "result": series}}
    file, features = write("e.json", json.dumps(reply, indent=indent)), {"features": {"value": {"max": 0}}}
    by_fields = BY_KAFKA | features | {"key": "labels.host", "timestamp": "timestamp", "where": {"name": "load"}}
    assert rows_of(detector("score", write("c.yaml", [by_fields]), file)) == ROWS
    by_series = rows_of(detector("score", write("c.yaml", [BY_KAFKA | features]), file))
    assert [(json.loads(key)["host"], *rest) for key, *rest in by_series] == ROWS


@pytest.mark.parametrize("paths", [("host", "time", "row.cpu"), ("host.string", "time.long", "row.cpu.double")])
def test_avros_unions_are_read_with_or_without_their_wrappers(detector, write, paths):
    events = [
        {"host": {"string": host}, "time": {"long": time}, "row": {"shop.Value": {"cpu": {"double": cpu}}}}
        for host, time, cpu in ROWS
    ]
    pipeline = BY_KAFKA | {"key": paths[0], "timestamp": paths[1], "features": {paths[2]: {"max": 0}}}
    assert rows_of(detector("score", write("c.yaml", [pipeline]), write("e.jsonl", events))) == ROWS


@pytest.mark.parametrize("time_type", [pa.int64(), pa.timestamp("ns"), pa.timestamp("ms", "Asia/Tokyo")])
def test_parquet(detector, write, tmp_path, time_type):
    hosts, times, cpus = zip(*ROWS, ("web-0", START, None), strict=True)
    stamps = pa.array(times) if time_type == pa.int64() else pa.array(times, pa.timestamp("s")).cast(time_type)
    fields = [{"cpu": cpu and Decimal(cpu)} for cpu in cpus]
    table = pa.table(
        {"Host": pa.array(hosts).dictionary_encode(), "time": stamps, "fields": fields, "unread": [b"\xff"] * 61}
    )
    pq.write_table(table, tmp_path / "e.parquet", row_group_size=25)
    config = write("c.yaml", [BY_FIELDS | {"features": {"fields.cpu": {"max": 0}}}])
    result = detector("score", config, "e.parquet", "--dead-letters", "bad")
    assert rows_of(result) == ROWS
    assert "1 event rejected (missing_feature), on row 61" in result.err
    assert json.loads(json.loads((tmp_path / "bad").read_text())["value"])["Host"] == "web-0"


def test_the_rows_before_a_damaged_place_are_scored(detector, write, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 100)
    rows = "host,cpu\n" + "".join(f"{host},{cpu}\n" for host, _, cpu in ROWS)
    (tmp_path / "e.csv.gz").write_bytes(gzip.compress(rows.encode())[:-8])
    result = detector("score", write("c.yaml", [BY_KAFKA]), "e.csv.gz", "--key", "host")
    assert (result.status, "cannot read e.csv.gz" in result.err) == (1, True)
    assert [record["why"][0]["value"] for record in result.records][:50] == [cpu for _, _, cpu in ROWS[:50]]


def test_damaged_parquet_is_named(detector, write, tmp_path):
    pq.write_table(pa.table({"cpu": [1.0]}), tmp_path / "e.parquet")
    (tmp_path / "e.parquet").write_bytes((tmp_path / "e.parquet").read_bytes()[:-20])
    result = detector("score", write("c.yaml", [BY_KAFKA]), "e.parquet")
    assert (result.status, "cannot read e.parquet as Parquet" in result.err) == (1, True)


def test_a_config_with_split_serves_messages_nested_columns_and_flat_exports(detector, write, tmp_path):
    messages = [
        {"time": pair[0][1], "hosts": [{"name": host, "cpu": cpu} for host, _, cpu in pair]}
        for pair in zip(ROWS[::2], ROWS[1::2], strict=True)
    ]
    pq.write_table(pa.Table.from_pylist(messages), tmp_path / "e.parquet")
    export = "hosts.name,time,hosts.cpu\n" + "".join("{},{},{}\n".format(*row) for row in ROWS)
    pipeline = BY_FIELDS | {"split": "hosts", "key": "hosts.name", "features": {"hosts.cpu": {"max": 0}}}
    for file in write("e.jsonl", messages[::-1]), "e.parquet", write("e.csv", export):
        assert rows_of(detector("score", write("c.yaml", [pipeline]), file)) == ROWS


def test_a_batchs_text_is_written_once_for_all_its_dead_letters(detector, write, tmp_path):
    file = write("e.jsonl", [[{"cpu": "high"}] * 3, [{"cpu": 1}]])
    assert "3 events rejected" in detector("score", write("c.yaml", [BY_KAFKA]), file, "--dead-letters", "bad").err
    letters = list(map(json.loads, (tmp_path / "bad").read_text().splitlines()))
    assert [(each["index"], each["value"] is None) for each in letters] == [(0, False), (1, True), (2, True)]


def test_words_that_stand_for_a_missing_value_in_a_csv(detector, write):
    pipeline = BY_KAFKA | {"features": {"state": {"missing": "skip", "missing_values": ["unavailable", -999]}}}
    result = detector("score", write("c.yaml", [pipeline]), write("e.csv", "id;state\na;1,5\na;unavailable\na;-999\n"))
    assert (len(result.records), "2 events skipped" in result.err) == (1, True)


@pytest.mark.parametrize(("time", "meaning"), [(46400.25, "serial date"), (20270113, "date without separators")])
def test_a_tables_date_that_would_pass_for_an_epoch_stops_the_run(detector, write, tmp_path, time, meaning):
    pq.write_table(pa.table({"host": ["a"], "time": [time], "cpu": [1]}), tmp_path / "e.parquet")
    for file in save(write, "csv", [("a", time, 1)]), "e.parquet":
        result = detector("score", write("c.yaml", [BY_FIELDS]), file)
        assert (result.status, f"'time' is {time}" in result.err, meaning in result.err) == (1, True, True)
        assert detector(
            "score", write("c.yaml", [BY_FIELDS | {"timestamp": {"path": "time", "unit": "s"}}]), file
        ).records


def test_a_path_to_an_object_takes_the_columns_below_it(detector, write):
    result = detector(
        "score", write("c.yaml", [BY_KAFKA | {"key": "tags"}]), write("e.csv", "tags.a,cpu,tags.b\n1,2,\n")
    )
    assert (result.records[0]["key"], result.err) == ('{"a":"1"}', "")


def test_events_that_only_resemble_a_dump_are_read_as_they_are(detector, write):
    events = [{"topic": "t", "partition": 0, "offset": 7, "timestamp": 1000 * START, "value": "21.5"}]
    result = detector(
        "score", write("c.yaml", [BY_KAFKA | {"features": {"value": {"max": 0}}}]), write("e.jsonl", events)
    )
    assert rows_of(result) == [(None, None, 21.5)]
