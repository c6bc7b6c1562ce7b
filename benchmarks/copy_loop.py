"""The limit for any Python worker: copy a topic in transactions, with the worker's own client and memory settings.

python -m benchmarks.copy_loop SERVERS GROUP INPUT OUTPUT
"""

import sys

from confluent_kafka import Consumer, Producer

from connectors.kafka.properties import for_producer, for_reader
from connectors.messages import SLICE
from detector.worker.allocation import tune_for_batches
from detector.worker.pacing import MOST_MESSAGES


def main(servers, group, source, target):
    cluster = {"bootstrap.servers": servers}
    consumer = Consumer({**for_reader(cluster, group), "auto.offset.reset": "earliest", "enable.partition.eof": False})
    producer = Producer(dict(for_producer(cluster, group, None, None)))
    producer.init_transactions()
    consumer.subscribe([source])
    tune_for_batches()
    while True:
        copied = 0
        # The worker's transactions and its small calls, which make this a fifth faster than one large call does.
        while copied < MOST_MESSAGES and (messages := consumer.consume(SLICE, 0.1)):
            if not copied:
                producer.begin_transaction()
            copied += len(messages)
            for message in messages:
                if not message.error():
                    producer.produce(target, message.value(), message.key())
        if copied:
            producer.flush()
            positions = [place for place in consumer.position(consumer.assignment()) if place.offset >= 0]
            producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
            producer.commit_transaction()


if __name__ == "__main__":
    main(*sys.argv[1:])
