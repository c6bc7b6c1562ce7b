"""What the worker relies on, checked against the embedded broker and against Apache Kafka."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest

from connectors.clock import ManualClock
from connectors.errors import (
    AbortableError,
    FatalError,
    FencedError,
    GroupActiveError,
    InvalidSettingError,
    RefusedError,
    RetriableError,
    UnknownTopicError,
)
from connectors.interface import Membership, Offset, Partition
from connectors.kafka import KafkaBroker
from connectors.memory import MemoryCluster
from connectors.messages import NO_TIMESTAMP
from connectors.murmur2 import murmur2
from tests.support.hostile import write_expanding

SESSION_TIMEOUT = 15


class Bench:
    """A broker, a topic of two partitions, and a group of the same name."""

    def __init__(self, connect, name, stack):
        self.connect, self.name, self.stack = connect, name, stack
        self.broker = connect()
        self.broker.create_topic(name, 2)
        self.first, self.second = self.partitions = [Partition(name, 0), Partition(name, 1)]

    def own(self, client):
        return self.stack.enter_context(closing(client))

    def producer(self, suffix="", broker=None):
        producer = self.own((broker or self.broker).producer(self.name + suffix))
        producer.initialize()
        return producer

    def begin(self, producer, *values, partition=0, **options):
        producer.begin()
        producer.produce(self.name, [None] * len(values), values, partition=partition, **options)
        producer.send_offsets({}, Membership(self.name))

    def write(self, *values, **options):
        """Commit the values, and wait until the marker is in the log."""
        producer = self.producer("-writer")
        self.begin(producer, *values, **options)
        producer.commit()
        self.settle()

    def settle(self):
        ends = self.broker.end_offsets
        self.until(lambda: ends(self.partitions, stable=True) == ends(self.partitions))

    def until(self, condition):
        clock = self.broker.clock
        deadline = clock.monotonic() + 60
        while clock.monotonic() < deadline:
            with suppress(RetriableError):
                if result := condition():
                    return result
            clock.sleep(0.02)
        raise TimeoutError

    def drain(self, reader, partition):
        """Batches, until the position reaches the end of the log."""
        end, batches = self.broker.end_offsets([partition])[partition], []

        def reached():
            fetched = reader.consume(100_000, 0.05)
            batches.extend(fetched.batches)
            return fetched.positions.get(partition, -1) >= end

        self.until(reached)
        return batches

    def read(self, partition=None, offset=0):
        with closing(self.broker.reader(self.name)) as reader:
            reader.start(partition or self.first, offset)
            return self.drain(reader, partition or self.first)

    def values(self, *arguments):
        return values_of(self.read(*arguments))

    def write_unreadable(self, count):
        """A batch of so many messages, which a client of `connect_with_little_room` cannot read."""
        if not self.is_real:
            self.cluster.append(self.name, [None] * count, [b""] * count, partition=0)
            return self.cluster.damage_last_batch(self.first)
        write_expanding(self.servers, self.name, [*[b"lost"] * (count - 1), bytes(3_000_000)])

    def connect_with_little_room(self):
        room = {"receive.message.max.bytes": 2_000_000, "fetch.max.bytes": 1_000_000, "fetch.wait.max.ms": 5}
        return self.connect(**room, **{"fetch.error.backoff.ms": 5}) if self.is_real else self.broker

    def member(self, name=None, broker=None):
        consumer = self.own((broker or self.broker).consumer(self.name, [self.name], name))
        assert self.until(lambda: consumer.consume(10, 0.05).rebalances) == [("assigned", self.partitions)]
        return consumer

    def committed(self):
        return self.until(lambda: self.broker.committed(self.name, [self.first]))[self.first]


def values_of(batches):
    return [value for batch in batches for value in batch.values]


@pytest.fixture(params=["memory", pytest.param("kafka", marks=pytest.mark.kafka)])
def bench(request, unique):
    with ExitStack() as stack:
        if request.param == "memory":
            cluster, servers = MemoryCluster(ManualClock()), None
            cluster.refused_settings, connect = {"no.such.setting"}, cluster.connect
        else:
            cluster, servers = None, request.getfixturevalue("kafka").bootstrap_servers

            def connect(**properties):
                properties = {"bootstrap.servers": servers, "heartbeat.interval.ms": 100, **properties}
                return stack.enter_context(closing(KafkaBroker(properties)))

        bench = Bench(connect, unique, stack)
        bench.is_real, bench.cluster, bench.servers = request.param == "kafka", cluster, servers
        yield bench


def test_topics_are_created_grown_and_deleted(bench):
    broker, name = bench.broker, bench.name + "-other"
    assert broker.topics([name]) == broker.topics([]) == {}
    with pytest.raises(UnknownTopicError):
        broker.topic_config(name)
    with pytest.raises(UnknownTopicError):
        broker.end_offsets([Partition(name, 0)])
    broker.create_topic(name, 1, {"retention.ms": "-1"})
    broker.create_topic(name, 5)
    created = broker.topics([name, "absent"])[name]
    assert created.partitions == 1
    assert broker.topic_config(name).items() >= {"retention.ms": "-1", "cleanup.policy": "delete"}.items()
    broker.grow_topic(name, 3)
    broker.grow_topic(name, 2)
    assert broker.topics([name])[name] == (name, created.id, 3)
    broker.delete_topic(name)
    broker.delete_topic(name)
    broker.create_topic(name, 1)
    assert broker.topics([name])[name].id != created.id


def test_messages_come_back_as_columns(bench):
    producer = bench.producer()
    producer.begin()
    keys, values, times = [b"k", None, b""], [b"v", b"", None], [7, NO_TIMESTAMP, 5]
    headers = [[("a", b"1"), ("a", None)], (), (("b", b""),)]
    producer.produce(bench.name, keys, values, partition=0, headers=headers, timestamps=times)
    producer.commit()
    (batch,) = bench.read()
    assert (batch.topic, batch.partition, batch.keys, batch.values) == (bench.name, 0, keys, values)
    assert (batch.offsets.tolist(), batch.timestamps.tolist()) == ([0, 1, 2], times)
    assert [list(batch.headers(row)) for row in range(3)] == list(map(list, headers))


def test_thousands_of_messages_of_two_topics_keep_their_offsets_across_markers(bench):
    other = Partition(bench.name + "-other", 0)
    bench.broker.create_topic(other.topic, 1)
    producer, expected = bench.producer(), []
    for start in (0, 1301, 2602):
        expected += range(start, start + 1300)
        producer.begin()
        for topic in (bench.name, other.topic):
            values = [f"{topic} {offset}".encode() for offset in expected[-1300:]]
            producer.produce(topic, [None] * 1300, values, partition=0)
        producer.commit()
    reader, found = bench.own(bench.broker.reader(bench.name)), {bench.name: [], other.topic: []}
    reader.start(bench.first, 0)
    reader.start(other, 0)

    def has_all():
        batches = reader.consume(2500, 0.2).batches
        assert sum(map(len, batches)) <= 2500
        for batch in batches:
            assert batch.values == [f"{batch.topic} {offset}".encode() for offset in batch.offsets]
            found[batch.topic] += batch.offsets.tolist()
        return sum(map(len, found.values())) >= 2 * len(expected)

    bench.until(has_all)
    assert list(found.values()) == [expected, expected]


def test_keys_are_placed_by_murmur2(bench):
    keys = [bytes(range(200, 200 + length)) for length in range(40)]
    producer = bench.producer()
    producer.begin()
    producer.produce(bench.name, keys, keys)
    producer.commit()
    for partition in bench.partitions:
        assert bench.values(partition) == [key for key in keys if murmur2(key) % 2 == partition.partition] != []


def test_a_log_that_ends_in_an_aborted_transaction_is_read_to_its_end(bench):
    bench.write(b"kept")
    producer = bench.producer()
    bench.begin(producer, b"dropped")
    producer.abort()
    bench.settle()
    assert bench.broker.end_offsets([bench.first]) == {bench.first: 4}
    assert bench.values() == [b"kept"]
    assert bench.values(bench.first, 4) == bench.values(bench.second) == []


def test_an_open_transaction_hides_later_commits_and_the_true_end(bench):
    older, newer = bench.producer("-older"), bench.producer("-newer")
    bench.begin(older, b"older")
    bench.begin(newer, b"newer")
    newer.commit()
    bench.until(lambda: bench.broker.end_offsets([bench.first]) == {bench.first: 3})
    assert bench.broker.end_offsets([bench.first], stable=True) == {bench.first: 0}
    reader = bench.own(bench.broker.reader(bench.name))
    reader.start(bench.first, 0)
    assert bench.until(lambda: reader.consume(10, 0.05).positions) == {bench.first: 0}
    assert reader.known_end(bench.first) == 3
    older.abort()
    assert values_of(bench.drain(reader, bench.first)) == [b"newer"]


def test_offsets_commit_with_the_transaction_and_are_unknown_until_then(bench):
    producer = bench.producer()
    assert bench.committed() is None
    bench.begin(producer, b"a")
    producer.send_offsets({bench.first: Offset(5, "note")}, Membership(bench.name))
    with pytest.raises(RetriableError):
        bench.broker.committed(bench.name, [bench.first])
    assert bench.broker.committed(bench.name, [bench.second]) == {bench.second: None}
    producer.commit()
    assert bench.committed() == (5, "note")
    producer.begin()
    producer.send_offsets({bench.first: Offset(9)}, Membership(bench.name))
    producer.abort()
    assert bench.committed() == (5, "note")


def test_a_new_producer_fences_the_old_one_and_aborts_its_transaction(bench):
    old = bench.producer()
    bench.begin(old, b"old")
    bench.producer()
    with pytest.raises(FencedError):
        old.commit()
    assert bench.values() == []


def test_a_transaction_that_times_out_is_aborted(bench):
    impatient = bench.connect(**{"transaction.timeout.ms": 2000}) if bench.is_real else bench.broker
    producer = bench.producer(broker=impatient)
    bench.begin(producer, b"late")
    bench.settle()
    with pytest.raises(FencedError):
        producer.commit()
    assert bench.values() == []


def test_a_refused_message_does_not_fail_the_transaction(bench):
    producer = bench.producer()
    bench.begin(producer, b"x" * 1_040_000)
    with pytest.raises(RefusedError, match="large"):
        producer.produce(bench.name, [None], [bytes(bench.broker.max_message_bytes + 1000)], partition=0)
    with pytest.raises(RefusedError, match="partition"):
        producer.produce(bench.name, [None], [b"x"], partition=2)
    producer.commit()
    assert len(bench.values()) == 1


def test_a_message_that_the_topic_refuses_fails_the_transaction(bench):
    small = bench.name + "-small"
    bench.broker.create_topic(small, 1, {"max.message.bytes": "1000"})
    producer = bench.producer()
    bench.begin(producer, b"dropped")
    producer.produce(small, [None], [b"x" * 2000])
    with pytest.raises(RefusedError, match="large"):
        producer.commit()
    with pytest.raises(AbortableError):
        producer.produce(small, [None], [b"x"])
    producer.abort()
    bench.begin(producer, b"kept")
    producer.commit()
    assert bench.values() == [b"kept"]


def test_a_compacted_topic_takes_an_empty_key_but_not_a_missing_one(bench):
    compacted = bench.name + "-compacted"
    bench.broker.create_topic(compacted, 1, {"cleanup.policy": "compact"})
    producer = bench.producer()
    producer.begin()
    producer.produce(compacted, [None], [b"dropped"])
    with pytest.raises(RefusedError, match="validate"):
        producer.send_offsets({bench.first: Offset(1)}, Membership(bench.name))
    producer = bench.producer()
    producer.begin()
    producer.produce(compacted, [b""], [b"kept"])
    producer.commit()
    assert bench.values(Partition(compacted, 0)) == [b"kept"]


def test_a_refused_setting_is_named_and_no_feature_is_missing(bench):
    broker, name = bench.broker, bench.name + "-other"
    for create in broker.rehearse_creation, broker.create_topic:
        with pytest.raises(InvalidSettingError, match=r"no\.such\.setting"):
            create(name, 1, {"no.such.setting": "1"})
    broker.rehearse_creation(name, 1, {})
    assert broker.topics([name]) == {} and broker.missing_features() == []


@pytest.mark.parametrize("in_group", [False, True])
def test_unreadable_batches_are_passed_over_and_nothing_else_is(bench, in_group, caplog):
    bench.write(b"a")
    bench.write_unreadable(1)
    bench.write_unreadable(11)
    bench.write(b"b", b"c")
    bench.write_unreadable(4)
    broker = bench.connect_with_little_room()
    reader = bench.member(broker=broker) if in_group else bench.own(broker.reader(bench.name))

    def read_from(offset):
        values, skipped = [], []
        reader.start(bench.first, offset)

        def reached():
            fetched = reader.consume(100, 0.005)
            values.extend(values_of(fetched.batches))
            skipped.extend(each.offsets for each in fetched.unreadable)
            assert not fetched.out_of_range
            return fetched.positions.get(bench.first) == 21

        bench.until(reached)
        return values, skipped

    assert read_from(0) == ([b"a", b"b", b"c"], [range(2, 3), range(3, 14), range(17, 21)])
    assert read_from(12) == ([b"b", b"c"], [range(12, 14), range(17, 21)])
    assert f"Skipping offsets 3 to 13 of {bench.first}" in caplog.text


def test_small_messages_reach_a_topic_with_a_low_limit_in_small_batches(bench):
    small, values = bench.name + "-small", [b"x" * 100] * 500
    bench.broker.create_topic(small, 1, {"max.message.bytes": "2000"})
    producer = bench.own(bench.broker.producer(bench.name, batch_bytes=2000))
    producer.initialize()
    producer.begin()
    producer.produce(small, values, values)
    producer.commit()
    assert bench.values(Partition(small, 0)) == values


def test_a_full_queue_keeps_every_message_in_order(bench):
    cramped = bench.connect(**{"queue.buffering.max.messages": 50}) if bench.is_real else bench.broker
    values = [b"%d" % number for number in range(500)]
    producer = bench.producer(broker=cramped)
    bench.begin(producer, *values, timestamps=range(1, 501))
    producer.commit()
    batches = bench.read()
    assert values_of(batches) == values
    assert [time for batch in batches for time in batch.timestamps] == list(range(1, 501))


def test_clients_reach_a_partition_added_after_they_started(bench):
    producer, reader = bench.producer(), bench.own(bench.broker.reader(bench.name))
    bench.begin(producer, b"a")
    producer.commit()
    reader.start(bench.first, 0)
    bench.drain(reader, bench.first)
    bench.broker.grow_topic(bench.name, 3)
    bench.begin(producer, b"b", partition=2)
    producer.commit()
    reader.start(Partition(bench.name, 2), 0)
    assert values_of(bench.drain(reader, Partition(bench.name, 2))) == [b"b"]


def test_assigned_partitions_deliver_nothing_until_started(bench):
    bench.write(b"a", b"b", b"c")
    consumer = bench.member()
    assert consumer.consume(10, 0.3).batches == []
    consumer.start(bench.first, 1)
    assert values_of(bench.until(lambda: consumer.consume(1, 0.05).batches)) == [b"b"]
    consumer.stop(bench.first)
    assert consumer.consume(10, 0.3).batches == []
    consumer.start(bench.first, 0)
    assert values_of(bench.drain(consumer, bench.first)) == [b"a", b"b", b"c"]
    with pytest.raises(FatalError, match="not assigned"):
        consumer.start(Partition(bench.name, 7), 0)


def test_a_rebalance_moves_only_what_it_must_and_ends_the_generation(bench):
    old = bench.member()
    stale = old.membership()
    assert stale.is_member
    for partition in bench.partitions:
        old.start(partition, 0)
    new, changes = bench.own(bench.broker.consumer(bench.name, [bench.name])), []

    def handed_over():
        changes.extend(old.consume(10, 0.05).rebalances)
        return new.consume(10, 0.05).rebalances

    ((kind, moved),) = bench.until(handed_over)
    assert (kind, len(moved), changes) == ("assigned", 1, [("revoked", moved)])
    assert len(bench.broker.group_members(bench.name)) == 2

    (kept,) = set(bench.partitions) - set(moved)
    producer = bench.producer()
    for refused in stale, old.membership()._replace(member_id="stranger"):
        bench.begin(producer, b"refused", partition=kept.partition)
        with pytest.raises(AbortableError):
            producer.send_offsets({kept: Offset(1)}, refused)
        producer.abort()
    bench.begin(producer, b"kept", partition=kept.partition)
    producer.produce(bench.name, [None], [b"moved"], partition=moved[0].partition)
    producer.send_offsets({kept: Offset(1)}, old.membership())
    producer.commit()
    bench.settle()
    assert values_of(bench.drain(old, kept)) == [b"kept"]

    new.close()
    assert bench.until(lambda: old.consume(10, 0.05).rebalances) == [("assigned", moved)]
    assert old.consume(10, 0.3).batches == []
    old.start(moved[0], 0)
    assert values_of(bench.drain(old, moved[0])) == [b"moved"]


def test_a_member_with_no_partitions_leaves_at_once(bench):
    single = bench.name + "-single"
    bench.broker.create_topic(single, 1)
    owner = bench.own(bench.broker.consumer(bench.name, [single]))
    bench.until(lambda: owner.consume(1, 0.05).rebalances)
    with closing(bench.broker.consumer(bench.name, [single])) as spare:
        bench.until(lambda: owner.consume(1, 0.05) and spare.consume(1, 0.05) and spare.membership().is_member)
        spare.consume(1, 0.5)
    left = bench.broker.clock.monotonic()
    bench.until(lambda: owner.consume(1, 0.05) and len(bench.broker.group_members(bench.name)) == 1)
    assert bench.broker.clock.monotonic() - left < SESSION_TIMEOUT / 2


def test_a_member_that_is_closed_while_it_joins_leaves_too(bench):
    owner = bench.member("owner")
    joining = bench.broker.consumer(bench.name, [bench.name], "joining")
    bench.until(lambda: joining.consume(1, 0.01) and len(bench.broker.group_members(bench.name)) == 2)
    began = bench.broker.clock.monotonic()
    with ThreadPoolExecutor() as pool:
        closed = pool.submit(joining.close)
        bench.until(lambda: owner.consume(1, 0.05) and closed.done())
    bench.until(lambda: owner.consume(1, 0.05) and len(bench.broker.group_members(bench.name)) == 1)
    assert bench.broker.clock.monotonic() - began < SESSION_TIMEOUT / 2


def test_a_named_member_replaces_its_namesake_at_once_and_still_leaves_when_closed(bench):
    clock, old = bench.broker.clock, bench.member("worker-0")
    stale, began = old.membership(), clock.monotonic()
    new = bench.member("worker-0")
    assert [each.name for each in bench.broker.group_members(bench.name)] == ["worker-0"]
    producer = bench.producer()
    bench.begin(producer, b"refused")
    with pytest.raises(AbortableError):
        producer.send_offsets({bench.first: Offset(1)}, stale)
    producer.abort()
    bench.begin(producer, b"kept")
    producer.send_offsets({bench.first: Offset(1)}, new.membership())
    producer.commit()
    with pytest.raises(FencedError, match="under this one's name"):
        bench.until(lambda: old.consume(1, 0.05) is None)
    old.close()
    assert len(bench.broker.group_members(bench.name)) == 1
    new.close()
    bench.until(lambda: not bench.broker.group_members(bench.name))
    assert clock.monotonic() - began < SESSION_TIMEOUT / 2


def test_the_broker_fences_nobody_who_sends_no_offsets_or_no_identity(bench):
    stale = bench.member().membership()._replace(generation=999)
    producer = bench.producer()
    bench.begin(producer, b"a")
    producer.send_offsets({}, stale)
    producer.send_offsets({bench.first: Offset(1)}, Membership(bench.name))
    producer.commit()
    assert bench.committed() == (1, "")


def test_only_an_empty_group_can_be_moved_or_deleted(bench):
    broker, group = bench.broker, bench.name
    assert broker.group_members(group) == []
    broker.delete_group(group)
    consumer = bench.member()
    with pytest.raises(GroupActiveError):
        broker.set_offsets(group, {bench.first: Offset(3)})
    with pytest.raises(GroupActiveError):
        broker.delete_group(group)
    consumer.close()
    bench.until(lambda: not broker.group_members(group))
    broker.set_offsets(group, {bench.first: Offset(3)})
    assert bench.committed() == (3, "")
    broker.delete_group(group)
    assert bench.committed() is None


@pytest.mark.parametrize("in_group", [False, True])
def test_an_offset_outside_the_log_is_reported_and_never_skipped(bench, in_group):
    bench.write(b"a", b"b", b"c")
    bench.broker.delete_records({bench.first: 2})
    assert bench.broker.start_offsets(bench.partitions) == {bench.first: 2, bench.second: 0}
    reader = bench.member() if in_group else bench.own(bench.broker.reader(bench.name))

    def reported():
        fetched = reader.consume(10, 0.05)
        assert fetched.batches == []
        return fetched.out_of_range

    for offset in 1, 99:
        reader.start(bench.first, offset)
        assert bench.until(reported) == [bench.first]
    reader.start(bench.first, 2)
    assert values_of(bench.drain(reader, bench.first)) == [b"c"]


def test_a_time_names_the_first_record_at_or_after_it(bench):
    bench.write(b"a", b"b", b"c", timestamps=[10, 30, 20])
    now = int(bench.broker.clock.time() * 1000)
    times = [-5, 10, 11, 20, 31, now + 60_000]
    found = [bench.broker.offsets_for_times({bench.first: time})[bench.first] for time in times]
    assert found == [0, 0, 1, 1, 3, None]
