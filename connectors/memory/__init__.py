"""The embedded broker: Kafka's transactions and groups in one process, for the demo and for crash simulations."""

from connectors.memory.broker import MemoryBroker
from connectors.memory.cluster import MemoryCluster
from connectors.memory.process import Call

__all__ = ["Call", "MemoryBroker", "MemoryCluster"]
