from contextlib import ExitStack

import pytest

from connectors.kafka import KafkaBroker
from tests.connectors.test_contract import Bench


class WithoutId:
    """A client as it is after its session has timed out."""

    def __init__(self, client):
        self._client = client

    def __getattr__(self, name):
        return getattr(self._client, name)

    def memberid(self):
        return ""


@pytest.mark.kafka
def test_a_member_that_is_fenced_after_losing_its_id_joins_again(kafka, unique):
    with ExitStack() as stack:
        broker = KafkaBroker({"bootstrap.servers": kafka.bootstrap_servers})
        stack.callback(broker.close)
        bench, rebalances = Bench(lambda: broker, unique, stack), []
        consumer = bench.member("worker-0")
        consumer._client = WithoutId(consumer._client)
        bench.member("worker-0")
        bench.until(lambda: rebalances.extend(consumer.consume(1, 0.05).rebalances) or len(rebalances) > 1)
        assert [each.partitions for each in rebalances] == [bench.partitions] * 2
        assert rebalances[0].kind in ("lost", "revoked") and rebalances[1].kind == "assigned"
        bench.write(b"read")
        consumer.start(bench.first, 0)
        assert bench.drain(consumer, bench.first)[0].values == [b"read"]
