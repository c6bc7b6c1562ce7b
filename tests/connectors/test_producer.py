import threading

import confluent_kafka
import pytest

from connectors.errors import FatalError
from connectors.interface import Membership, Offset, Partition
from connectors.kafka import KafkaBroker, producer
from tests.support.kafka import free_ports


def test_a_call_that_ignores_its_time_out_ends_the_producer_and_not_the_worker(monkeypatch):
    released = threading.Event()

    class Hanging(confluent_kafka.Producer):
        def send_offsets_to_transaction(self, *arguments):
            released.wait()

    monkeypatch.setattr(confluent_kafka, "Producer", Hanging)
    monkeypatch.setattr(producer, "CALL_TIMEOUT", 0.1)
    client = KafkaBroker({"bootstrap.servers": f"127.0.0.1:{free_ports(1)[0]}"}).producer("id")
    with pytest.raises(FatalError, match="hangs in send_offsets_to_transaction"):
        client.send_offsets({Partition("t", 0): Offset(1)}, Membership("g"))
    client.close()
    released.set()
