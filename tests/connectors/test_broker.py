from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from connectors.errors import RetriableError
from connectors.interface import Partition
from connectors.kafka import KafkaBroker


def test_offsets_that_come_just_after_their_time_out_are_asked_for_again():
    def time_out(future, *arguments, **options):
        future.set_result(SimpleNamespace(offset=1))
        raise RetriableError("timed out")

    broker = object.__new__(KafkaBroker)
    broker._admin = SimpleNamespace(list_offsets=lambda request, **options: {place: Future() for place in request})
    broker._await = time_out
    with pytest.raises(RetriableError, match="timed out"):
        broker.end_offsets([Partition("t", 0)])
