"""What confluent-kafka cannot write, but clients in other languages can."""

import ctypes
import sys

import confluent_kafka
import pytest

from connectors.interface import Partition
from connectors.kafka import KafkaBroker

# The tags of rd_kafka_producev's arguments.
END, TOPIC, PARTITION, HEADER = 0, 1, 3, 9


def write_with_header_names(address, names):
    library, error = ctypes.CDLL(confluent_kafka.cimpl.__file__), ctypes.create_string_buffer(512)
    library.rd_kafka_conf_new.restype = library.rd_kafka_new.restype = ctypes.c_void_p
    config = ctypes.c_void_p(library.rd_kafka_conf_new())
    library.rd_kafka_conf_set(config, b"bootstrap.servers", address.encode(), error, len(error))
    client = ctypes.c_void_p(library.rd_kafka_new(0, config, error, len(error)))
    for name in names:
        library.rd_kafka_producev(client, TOPIC, b"t", PARTITION, 0, HEADER, name, b"x", ctypes.c_ssize_t(1), END)
    assert library.rd_kafka_flush(client, 30_000) == 0
    library.rd_kafka_destroy(client)


@pytest.mark.skipif(sys.platform != "linux", reason="calls a variadic C function")
def test_a_header_name_that_is_not_utf8_costs_only_that_messages_headers():
    mock = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [node] = mock.list_topics(timeout=30).brokers.values()
    address = f"{node.host}:{node.port}"
    # Enough good ones first for the interpreter to specialise the call.
    write_with_header_names(address, [b"good"] * 200 + [b"\xff", b"good"])
    reader, found = KafkaBroker({"bootstrap.servers": address}).reader("g"), []
    reader.start(Partition("t", 0), 0)
    for _ in range(300):
        for batch in reader.consume(1000, 0.1).batches:
            found += [(list(batch.headers(row)), list(batch.headers(row))) for row in range(len(batch))]
        if len(found) == 202:
            break
    reader.close()
    good = [("good", b"x")]
    assert found == [(good, good)] * 200 + [([], []), (good, good)]
