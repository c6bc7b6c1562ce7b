"""Apache Kafka, through confluent-kafka."""

from connectors.kafka.broker import KafkaBroker

__all__ = ["KafkaBroker"]
