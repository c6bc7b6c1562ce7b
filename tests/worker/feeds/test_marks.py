"""What an input partition tells the merges through its offset."""

from types import SimpleNamespace

import pytest

from detector.cluster.notes import MOST_LAPSES, Lapse, Mark, Marks, marks_of, noted, route_of
from detector.errors import ConfigError
from detector.settings.limits import MAX_PIPELINES, MAX_TIMELINES
from detector.statelog.framing import Head
from tests.support.embedded import configure


def test_an_offset_s_metadata_fits_a_broker_at_the_limits_of_a_config():
    names, time = [f"pipeline-{number}" for number in range(MAX_PIPELINES)], -(10**14)
    pipelines = [SimpleNamespace(name=name, repartitions=True) for name in names]
    head = Head(2**40, 0, SimpleNamespace(identity=SimpleNamespace(log_id="f" * 16), pipelines=pipelines))
    marks = Marks({f"{number:08x}": Mark(time, time) for number in range(MAX_TIMELINES)})
    marks.routes = {route_of(name): Lapse(-time + number, number % 2 == 0) for number, name in enumerate(names)}
    offset = noted(0, head, marks)
    read = marks_of(offset)
    assert len(offset.metadata) <= 4096 and read.times == marks.times and read.routes.keys() == marks.routes.keys()
    assert all(read.routes[route_of(name)] == marks.routes[route_of(name)] for name in names[-MOST_LAPSES:])


def test_more_kinds_of_timestamp_than_an_offset_can_note_are_refused():
    pipelines = [
        {"name": f"p{number}", "key": "host", "timestamp": f"t{number}"} for number in range(MAX_TIMELINES + 1)
    ]
    configure(*pipelines[1:])
    with pytest.raises(ConfigError, match="at most 50 different `timestamp` settings"):
        configure(*pipelines)
