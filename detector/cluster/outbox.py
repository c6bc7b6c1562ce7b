"""What one partition adds to a transaction."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from connectors.interface import Offset, Partition
from detector.records.incidents import encode_incident
from detector.records.write import Write
from detector.scoring.batch import IncidentChange
from detector.streams.entries import Ints


@dataclass(slots=True)
class Counts:
    """What the metrics will count, once it is committed."""

    events: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By pipeline and outcome."""
    anomalies: Counter[str] = field(default_factory=Counter)
    dead_letters: Counter[str] = field(default_factory=Counter)
    timestamps: list[Ints] = field(default_factory=list)
    out_of_order: Counter[str] = field(default_factory=Counter)
    seeded: Counter[str] = field(default_factory=Counter)
    lost_offsets: int = 0


@dataclass(slots=True)
class Outbox:
    """Finished bytes, so that an aborted transaction can be sent again as it was."""

    writes: list[Write] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)
    offset: Offset = Offset(-1)

    def add_incidents(self, topic: str, changes: Sequence[IncidentChange]) -> None:
        for is_keyless, some in groupby(changes, lambda change: change.key is None):
            keys, records = zip(*((change.key, encode_incident(change)) for change in some), strict=True)
            # With no key they would be spread, and an incident could be read as resolved before it opened.
            self.writes.append(Write(topic, keys, records, 0 if is_keyless else None))

    def add_block(self, state_partition: Partition, records: list[bytes]) -> None:
        self.writes.append(Write(state_partition.topic, [None] * len(records), records, state_partition.partition))
