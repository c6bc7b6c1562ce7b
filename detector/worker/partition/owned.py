"""A partition, for as long as this worker has it."""

from dataclasses import dataclass, field

from connectors.interface import Offset, Partition
from detector.cluster.jobs import Job
from detector.cluster.notes import Marks, noted
from detector.cluster.outbox import Outbox
from detector.cluster.survey import Blocked
from detector.statelog.commit import LoggedPipeline
from detector.statelog.writer import LogWriter
from detector.worker.feeds.feed import Feed
from detector.worker.stages.poison import PoisonEvents


@dataclass(slots=True)
class Restoring:
    """It is being taken over."""

    needs: int = 0
    """The memory that its log says it takes."""


@dataclass(slots=True)
class Resting:
    """It belongs to a topic that an earlier config has left, and there is nothing to do in it for now."""

    until: float
    is_drained: bool


@dataclass(slots=True)
class Running:
    """Its streams are in memory."""

    writer: LogWriter
    feed: Feed
    next_trim: float
    trimmed_through: int = 0
    flowing: bool = False
    """Whether the consumer delivers its messages."""
    halted_until: float = 0.0
    last_timestamp: int = -1
    """Of the last message that it read."""


@dataclass(eq=False, slots=True)
class OwnedPartition:
    """It is restored, and then either runs or is blocked. Losing the partition just drops this object."""

    partition: Partition
    state_partition: Partition
    poison: PoisonEvents
    phase: Restoring | Blocked | Resting | Running = field(default_factory=Restoring)
    job: Job[None] | None = None
    outbox: Outbox | None = None
    """Sealed, and not yet committed. Nothing more is learned until it is."""
    committed: Offset | None = None
    """The group's offset, once known."""
    marks: Marks = field(default_factory=Marks)
    """How far it has been repartitioned, in event time."""
    unrouted: LoggedPipeline | None = None
    """The last word, before it was taken over, that an input had stopped feeding its topic."""

    @property
    def offset(self) -> int | None:
        return self.committed.offset if self.committed else None

    @property
    def is_restoring(self) -> bool:
        return isinstance(self.phase, Restoring)

    @property
    def running(self) -> Running | None:
        return self.phase if isinstance(self.phase, Running) else None

    @property
    def blocked(self) -> Blocked | None:
        return self.phase if isinstance(self.phase, Blocked) else None

    @property
    def nbytes(self) -> int:
        """The memory that it holds, or has been promised."""
        if isinstance(self.phase, Running):
            return self.phase.writer.state.nbytes + self.phase.feed.seed_bytes
        return self.phase.needs if isinstance(self.phase, Restoring) else 0

    def seal(self, writer: LogWriter, outbox: Outbox) -> None:
        """End the partition's part of the next transaction."""
        assert not self.outbox
        outbox.add_block(self.state_partition, writer.seal())
        outbox.offset = noted(writer.offset, writer.head, self.marks)
        self.outbox = outbox

    def commit(self, outbox: Outbox) -> Job[None]:
        """For a job: wait until the worker has committed this."""
        self.outbox = outbox
        while self.outbox:
            yield
