"""One turn of a connected worker: consume, learn, commit, and between batches restore and trim."""

import logging
from collections import deque

from connectors.interface import Fetched, Membership
from detector.cluster.commands import CommandFeed
from detector.cluster.committer import CommitResult, Committer
from detector.cluster.deployment import Deployment
from detector.cluster.jobs import BACKOFF
from detector.cluster.outbox import Outbox
from detector.errors import DetectorError
from detector.streams.planner import StepFailed
from detector.worker.pacing import Pacing, bytes_of
from detector.worker.partition.assignment import Assignment
from detector.worker.partition.owned import OwnedPartition, Running
from detector.worker.telemetry.health import Health
from detector.worker.telemetry.metrics import Metrics
from detector.worker.telemetry.reporting import Reporter
from detector.worker.throughput import Throughput

logger = logging.getLogger(__name__)


class Loop:
    """Takes the assigned partitions from their messages to a committed transaction, turn by turn."""

    def __init__(
        self,
        deployment: Deployment,
        assignment: Assignment,
        commands: CommandFeed,
        committer: Committer,
        metrics: Metrics,
        health: Health,
    ) -> None:
        self.assignment, self._commands, self._committer = assignment, commands, committer
        self._clock, self._incident_topic = deployment.client.clock, deployment.settings.output.incident_topic
        self.reporter = Reporter(deployment, metrics, health, assignment)
        self._throughput = Throughput(self._clock, committer.timeout)
        self._pacing = Pacing(self._clock, deployment.settings.commit_interval, self._throughput)
        self._turns, self._metrics = 0, metrics
        metrics.batch_limit.set(self._pacing.limit)

    def turn(self) -> None:
        assignment, pacing = self.assignment, self._pacing
        if self._throughput.hold:
            return self._keep_to_quota()
        is_busy = assignment.has_work or any(
            each.feed.is_busy and not owned.outbox for owned, each in assignment.running
        )
        fetched = assignment.consumer.consume(pacing.limit, 0.0 if is_busy else pacing.time_to_wait)
        membership = assignment.consumer.membership()
        assignment.succession.member = membership.member_id
        pacing.begin(assignment.feeds.outlet.budget)
        assignment.follow(fetched.rebalances)
        self._receive(fetched)
        self._learn()
        written = bytes_of(owned.outbox for owned in assignment.partitions.values() if owned.outbox)
        pacing.finish(fetched.batches, written)
        self._commit(membership, written)
        assignment.work()
        assignment.look_around()
        assignment.tend()
        self.reporter.turned(fetched, membership)

    def _keep_to_quota(self) -> None:
        hold = self._throughput.hold
        if self.assignment.has_work:
            self.assignment.work()
        else:
            self._clock.sleep(min(hold, BACKOFF))
        self._metrics.throttled.inc(hold - self._throughput.hold)

    def _receive(self, fetched: Fetched) -> None:
        batches = {(batch.topic, batch.partition): batch for batch in fetched.batches}
        for partition, position in fetched.positions.items():
            if (owned := self.assignment.partitions.get(partition)) and (running := owned.running) and running.flowing:
                running.feed.receive(messages := batches.get(partition), position)
                running.last_timestamp = int(messages.timestamps[-1]) if messages else running.last_timestamp
        for partition in fetched.out_of_range:
            self.assignment.find_input(partition)

    def _learn(self) -> None:
        self._commands.poll()
        self.assignment.feeds.outlet.watch.begin_turn()
        self.assignment.memory.recount()
        # Each is first in its turn, since they share the room in a transaction.
        running, self._turns = deque(self.assignment.running), self._turns + 1
        running.rotate(self._turns)
        for owned, each in running:
            each.writer.burst_bytes = int(self._throughput.allowance / 2 / len(running))
            if not owned.outbox:
                self._advance(owned, each)

    def _advance(self, owned: OwnedPartition, running: Running) -> None:
        """Take one partition through the commands and messages that have come, and seal what that causes."""
        writer, outbox = running.writer, Outbox()
        outbox.add_incidents(self._incident_topic, self._commands.apply(owned.partition, writer))
        try:
            running.feed.advance(outbox)
        except StepFailed as failure:
            logger.error("Restoring %s to try again, since %s", owned.partition, failure)
            self.assignment.start_again(owned)
            return
        except (MemoryError, OSError) as error:
            raise DetectorError(
                f"ran out of a resource in {owned.partition}; the batch is not committed: {error!r}"
            ) from None
        if writer.state.journal.entries or outbox.writes or writer.offset > writer.head.commit.offset:
            owned.seal(writer, outbox)

    def _commit(self, membership: Membership, nbytes: float) -> None:
        partitions, committer, throughput = self.assignment.partitions, self._committer, self._throughput
        if not (outboxes := {partition: owned.outbox for partition, owned in partitions.items() if owned.outbox}):
            return
        committer.set_timeout(throughput.timeout_for(nbytes))
        if not committer.is_open:
            return
        began = self._clock.monotonic()
        result = committer.commit(outboxes, membership)
        if result is CommitResult.COMMITTED:
            throughput.committed(nbytes, began, committer.throttled_until)
        else:
            throughput.failed(nbytes, began, committer.throttled_until, committer.timeout)
        self._metrics.batch_limit.set(self._pacing.limit)
        self.reporter.transaction_ended(result, outboxes, self._clock.monotonic() - began)
        for partition, outbox in outboxes.items():
            owned = partitions[partition]
            if result is CommitResult.COMMITTED:
                owned.outbox, owned.committed = None, outbox.offset
            elif result is not CommitResult.NOT_COMMITTED:
                self.assignment.start_again(owned)
