"""Taking a partition over: from what its offset, log and input say, to streams that are ready to go on."""

import logging
import uuid

from msgspec.structs import replace

from connectors.interface import NO_TOPIC_ID, Offset, Partition
from detector.cluster.deployment import Deployment
from detector.cluster.jobs import Job
from detector.cluster.notes import Lapse, marks_of, noted, route_of
from detector.cluster.outbox import Counts, Outbox
from detector.cluster.provisioning import provide_log
from detector.cluster.rollback import begin_era, plan_partition, stage_past
from detector.cluster.survey import Blocked, Survey, check_pipelines, lacking, survey
from detector.cluster.times import offset_at
from detector.errors import UnsafeError
from detector.seeds.notes import Note, Retired, Unrouted
from detector.settings.values import moment_of
from detector.statelog.commit import LogIdentity, MergeState
from detector.statelog.framing import Head
from detector.statelog.pipelines import CannotBuild
from detector.statelog.writer import LogWriter, before_first
from detector.streams.state import PartitionState
from detector.worker.partition.leftovers import REST, Feeders, input_commits, last_settings, muted, routes
from detector.worker.partition.memory import Memory
from detector.worker.partition.owned import OwnedPartition, Resting
from detector.worker.partition.restoring import Restored, restore
from detector.worker.partition.succession import Succession

logger = logging.getLogger(__name__)


# Seconds between two looks at a leftover topic, once it is drained.
LONG_REST = 60.0


class Takeover:
    """The job that ends a partition's restoring."""

    def __init__(
        self, deployment: Deployment, memory: Memory, succession: Succession, feeders: Feeders, owned: OwnedPartition
    ) -> None:
        self._feeders = feeders
        self._deployment, self._client, self._memory, self._owned = deployment, deployment.client, memory, owned
        self._partition, self._succession = owned.partition, succession
        self._scorers = deployment.scorers_for(owned.partition.topic)

    def run(self) -> Job[LogWriter | Blocked | Resting]:
        """Raises `UnsafeError` if nobody could go on from what it finds."""
        deployment, client, partition = self._deployment, self._client, self._partition
        began, outcome, leftover = client.clock.monotonic(), None, deployment.topics.leftovers.get(partition.topic)
        pair = partition.topic, deployment.topics.state_of(partition.topic)
        if leftover and len((yield from client.ask(lambda: client.broker.topics(pair)))) < len(pair):
            return self._rest(is_drained=True)
        if leftover and (yield from self._feeders.feed(leftover)):
            return self._rest(is_drained=False)
        yield from provide_log(
            client, deployment.topics, (yield from client.topic(partition.topic, partition.partition + 1))
        )
        while outcome is None:
            committed = yield from client.committed(partition)
            try:
                found = yield from survey(deployment, partition, committed)
                outcome = yield from (self._drain(found, leftover) if leftover else self._go_on_from(found))
            except UnsafeError:
                # A worker that stalled here may have lost the partition, and have seen the new owner's work.
                if (yield from client.committed(partition)) == committed:
                    raise
        if isinstance(outcome, Blocked):
            logger.error("%s is held paused: %s", partition, outcome.message)
        elif isinstance(outcome, LogWriter):
            count, seconds = sum(map(len, outcome.state.pipelines.values())), client.clock.monotonic() - began
            held = f", with {count} stream{'s' * (count > 1)}," if count else ""
            logger.info("Took over %s at offset %d%s in %.2f s.", partition, outcome.offset, held, seconds)
        return outcome

    def _rest(self, is_drained: bool) -> Resting:
        return Resting(self._client.clock.monotonic() + (LONG_REST if is_drained else REST), is_drained)

    def _drain(self, found: Survey, pipeline: str) -> Job[LogWriter | Blocked | Resting | None]:
        """A leftover topic runs its pipeline while it has events, and then none."""
        self._scorers, offset = [], found.head.commit.offset if found.head else found.input_start
        if offset < found.input_end:
            logged = yield from last_settings(self._deployment, pipeline, found)
            try:
                self._scorers = [self._deployment.scorers.scorer_of(muted(logged))[0]] if logged else []
            except CannotBuild as error:
                logger.error("What is left in %s is not scored, since %s", self._partition, error.cause)
        elif not (found.head and found.head.commit.pipelines):
            return self._rest(is_drained=True)
        outcome = yield from self._go_on_from(found)
        if self._scorers or not isinstance(outcome, LogWriter):
            return outcome
        while self._owned.outbox:
            yield
        return self._rest(is_drained=True)

    def _go_on_from(self, found: Survey) -> Job[LogWriter | Blocked | None]:
        """None means that the log has changed, and must be surveyed again."""
        deployment, owned = self._deployment, self._owned
        if (head := found.head) is None:
            return self._resume(found, Restored((yield from self._begin_log(found)), False, []), Outbox())
        owned.committed, owned.marks = found.committed or Offset(head.commit.offset), marks_of(found.committed)
        blocked = lacking(deployment, self._partition.topic, head)
        if blocked and self._succession.must_wait(head.commit.declarer):
            return blocked._replace(declarer=head.commit.declarer)
        if blocked := (yield from self._cut_off()):
            return blocked
        yield from check_pipelines(deployment, found.state_log, head)
        if (offset := owned.committed.offset) < head.commit.offset:
            yield from self._follow_back(found, head, offset)
            return None

        restored = yield from restore(deployment, self._memory, owned, found.state_log, head, self._scorers)
        if isinstance(restored, Blocked):
            return restored
        writer, outbox = restored.writer, Outbox()
        writer.width = writer.width or found.topic.partitions
        if writer.identity.topic_id == NO_TOPIC_ID:
            writer.identity = replace(writer.identity, topic_id=found.topic.id)
        if writer.commands and writer.commands > (yield from self._end_of_commands(stable=False)):
            logger.warning("The command topic was created again. %s reads it from its start.", self._partition)
            writer.commands = 0
        if offset > head.commit.offset:
            self._follow_forward(found, writer, offset)
        elif not found.committed:
            logger.warning("The group has no offset in %s. Resuming at the state log's, %d.", self._partition, offset)
        self._note_lapses(head)
        outbox.writes += deployment.seeds.say((yield from self._farewells(found, head)))
        return self._resume(found, restored, outbox)

    def _note_lapses(self, head: Head) -> None:
        """The pipelines that are repartitioned from here on have missed all the messages so far."""
        until = max(min(head.commit.newest, round(1000 * self._client.clock.time())), 0)
        for scorer in self._scorers if self._partition.topic in self._deployment.topics.inputs else ():
            if scorer.settings.repartitions and not routes(head.commit, scorer.name):
                self._owned.marks.routes[route_of(scorer.name)] = Lapse(until, is_kafka_time=True)

    def _cut_off(self) -> Job[Blocked | None]:
        """If a later worker sends a repartition topic no events, going on would take that for silence."""
        note = self._owned.unrouted = self._deployment.unrouted_from(self._partition.topic)
        if note:
            for commit in (yield from input_commits(self._deployment)):
                if not routes(commit, note.name) and self._succession.must_wait(commit.declarer):
                    message = f'a worker that started later does not repartition for pipeline "{note.name}".'
                    return Blocked("newer_version", f"{message} It will take the partition.", declarer=commit.declarer)
        return None

    def _farewells(self, found: Survey, head: Head) -> Job[list[Note]]:
        """What others must know of the pipelines that end here."""
        deployment, topic = self._deployment, self._deployment.seeds
        routed = {scorer.name for scorer in self._scorers if scorer.settings.repartitions}
        notes: list[Note] = []
        unrouted = {each.name for each in head.commit.pipelines if each.repartitions} - routed
        if unrouted and self._partition.topic in deployment.topics.inputs:
            logged = yield from found.state_log.pipelines(head)
            notes += [Unrouted(replace(each, start_from=None)) for each in logged if each.name in unrouted]
        if deployment.settings.retired:
            yield from topic.read_notes((yield from self._client.end_of(topic.notes)))
            notes += [Retired(name) for name in deployment.settings.retired if topic.catalogue.has_seeds(name)]
        return notes

    def _resume(self, found: Survey, restored: Restored, outbox: Outbox) -> LogWriter:
        writer, settings = restored.writer, self._deployment.settings
        if not self._scorers:
            writer.offset = found.input_end
            writer.merge = MergeState(writer.position, writer.offset, []) if writer.merge else None
        if writer.offset < found.input_start:
            outbox.counts = lost_input(self._partition, writer.offset, found.input_start).counts
            writer.offset = found.input_start
        if not (restored.is_as_configured and self._succession.is_later(writer.declarer)):
            writer.declarer = self._succession.own
        if not restored.is_as_configured:
            resolved = restored.resolved + writer.declare(self._scorers, settings.retired)
            outbox.add_incidents(settings.output.incident_topic, resolved)
        if (
            not restored.is_as_configured
            or outbox.writes
            or found.committed != noted(writer.offset, writer.head, self._owned.marks)
            or (writer.offset, writer.commands) != (writer.head.commit.offset, writer.head.commit.commands)
        ):
            self._owned.seal(writer, outbox)
        return writer

    def _begin_log(self, found: Survey) -> Job[LogWriter]:
        first = None
        if self._partition.partition:
            first = yield from (yield from self._deployment.open_log(self._partition._replace(partition=0))).head()
        # All that a partition added since the very first start holds came after that start.
        is_added = first is not None and first.commit.identity.partitions <= self._partition.partition
        group, offset = self._client.group, (yield from self._first_offset(found, is_added))
        identity = LogIdentity(uuid.uuid4().hex[:16], group, found.topic.id, found.topic.partitions, offset)
        head = before_first(identity, (yield from self._end_of_commands(stable=True)), found.state_log.end)
        writer = LogWriter(PartitionState(), head, found.state_log.end)
        writer.width = (first and first.commit.width) or found.topic.partitions
        return writer

    def _end_of_commands(self, *, stable: bool) -> Job[int]:
        return self._client.end_of(self._deployment.topics.command_partition, stable=stable)

    def _first_offset(self, found: Survey, is_added: bool) -> Job[int]:
        deployment, partition, start = self._deployment, self._partition, self._deployment.settings.input.start
        if found.committed:
            self._check_within_input(found, found.committed)
            return found.committed.offset
        if start == "earliest" or is_added or partition.topic not in deployment.topics.inputs:
            return found.input_start
        if start == "latest":
            return (yield from self._client.end_of(partition, stable=True))
        return (yield from offset_at(self._client, partition, moment_of(start, self._client.clock.time())))

    def _follow_forward(self, found: Survey, writer: LogWriter, offset: int) -> None:
        self._check_within_input(found, Offset(offset))
        logger.warning(
            "The group's offset in %s was moved forward from %d to %d. The models are kept, and skip those events.",
            self._partition,
            writer.offset,
            offset,
        )
        writer.offset = offset

    def _follow_back(self, found: Survey, head: Head, offset: int) -> Job[None]:
        moved = f"the group's offset in {self._partition} was moved back from {head.commit.offset} to {offset}"
        if self._deployment.topics.repartitions:
            raise UnsafeError(
                f"{moved}, so a pipeline with `key` would learn events twice. "
                "Run `detector rollback`, which takes the models back and repairs the offset."
            )
        if offset < found.input_start:
            raise UnsafeError(
                f"{moved}, and the input now starts at {found.input_start}. "
                f"Move it to an offset from {found.input_start} on."
            )
        plan = yield from plan_partition(found.state_log, head, offset)
        logger.warning("Taking the models back, since %s.", moved)
        staged = yield from stage_past(self._deployment, plan, offset, self._owned.commit)
        yield from self._owned.commit(begin_era(self._deployment, plan, staged, offset))

    def _check_within_input(self, found: Survey, committed: Offset) -> None:
        if committed.offset > found.input_end:
            raise UnsafeError(
                f"the group's offset in {self._partition} is {committed.offset}, past the end of the input at "
                f"{found.input_end}. Move it back to that end or before."
            )


def lost_input(partition: Partition, offset: int, input_start: int) -> Outbox:
    """Say that retention has passed the offset. The outbox counts it."""
    logger.error(
        "%d offsets of %s were deleted before they were read. Going on from %d, the first that is left.",
        input_start - offset,
        partition,
        input_start,
    )
    return Outbox(counts=Counts(lost_offsets=input_start - offset))
