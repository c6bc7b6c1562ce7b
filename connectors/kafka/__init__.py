"""Apache Kafka, through confluent-kafka.

This package works round these faults of confluent-kafka 2.16. Check them again when you upgrade it.

- After the group coordinator dies, `send_offsets_to_transaction` can ignore its time-out for ever. The producer is then
  given up, and a new one fences it. The old one's threads stay until its call returns.
- The admin client can hang or crash when it reads offsets from a coordinator that has moved, so a consumer reads them.
- An unanswered `list_offsets` reports success, with offset −1001. That is treated as an error.
- A producer that is fenced during a flush can raise a bare `KafkaError`.
- A consumer with no partitions does not leave its group on `close`, unless it unsubscribes first. Nor does one that
  is still joining.
- A named consumer whose session times out can be fenced although it has no namesake. A new client then joins.
- A Java client's offset metadata is read past its end. If that is not UTF-8, it is taken to be empty.
- A header name that is not UTF-8 crashes the process, so such a message is read without headers.
"""

from connectors.kafka.broker import KafkaBroker

__all__ = ["KafkaBroker"]
