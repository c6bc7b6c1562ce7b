"""Notices the partitions that have work to do and get nowhere."""

from collections.abc import Iterator
from typing import Final

from connectors.interface import Membership, Partition
from detector.cluster.deployment import Deployment
from detector.worker.partition.assignment import Assignment
from detector.worker.partition.owned import OwnedPartition, Resting
from detector.worker.telemetry.health import ROLLOUT_SECONDS, Stall

STALLED_AFTER_SECONDS: Final = 60.0
# A new owner may have to wait for a dead one's transaction, and one of its own may then time out.
STALLED_AFTER_TIMEOUTS: Final = 4


class Stalls:
    """A wait for another partition is no stall. Its owner says so, and this worker must not hold up a rollout."""

    def __init__(self, deployment: Deployment, assignment: Assignment) -> None:
        self._client, self._assignment, self._log_of = deployment.client, assignment, deployment.topics.log_of
        self._patience = max(STALLED_AFTER_SECONDS, STALLED_AFTER_TIMEOUTS * self._client.broker.transaction_timeout)
        self._seen: dict[Partition | None, tuple[object, float]] = {}
        """How far each waiting partition had come, and since when. None stands for the group."""
        self._uncommitted: dict[Partition, object] = {}
        """The offsets of those whose last transaction failed. They keep moving, but in a circle."""

    def transaction_ended(self, owned: OwnedPartition, has_committed: bool) -> None:
        if has_committed:
            self._uncommitted.pop(owned.partition, None)
        else:
            self._uncommitted[owned.partition] = owned.committed

    def find(self, membership: Membership) -> list[Stall]:
        """What is waiting now, and when each wait will have been too long."""
        now, before, self._seen, stalls = self._client.clock.monotonic(), self._seen, {}, []
        for partition, reason, message, progress, patience in self._waits(membership):
            reached, since = before.get(partition, (progress, now))
            self._seen[partition] = progress, (since := since if reached == progress else now)
            stalls.append(Stall(since + patience, reason, f"{partition or 'this worker'} {message}"))
        self._uncommitted = {at: offset for at, offset in self._uncommitted.items() if at in self._seen}
        return stalls

    def _waits(self, membership: Membership) -> Iterator[tuple[Partition | None, str, str, object, float]]:
        if not membership.is_member:
            yield None, "group", "cannot join its group", None, self._patience
        for owned in self._assignment.partitions.values():
            if blocked := owned.blocked:
                # In a rollout that is expected, and ends when this worker is replaced.
                patience = 0.0 if blocked.reason == "memory" else ROLLOUT_SECONDS
                yield owned.partition, "blocked", f"is held paused: {blocked.message}", blocked.reason, patience
            elif wait := self._wait_of(owned):
                yield owned.partition, *wait, self._patience

    def _wait_of(self, owned: OwnedPartition) -> tuple[str, str, object] | None:
        partition, running = owned.partition, owned.running
        failed_at = self._uncommitted.get(partition, ...)
        if owned.outbox or (failed_at is not ... and owned.committed in (None, failed_at)):
            return "commit", "cannot commit", owned.committed if failed_at is ... else failed_at
        if isinstance(owned.phase, Resting):
            return None
        if running is None:
            return (
                "restore",
                "is not getting on with its restore",
                self._client.reader.progress_of(self._log_of(partition)),
            )
        if running.feed.waits_for_registry:
            return "registry", "waits for the Schema Registry", owned.offset
        if running.flowing and (self._assignment.consumer.known_end(partition) or 0) > running.feed.read_to:
            return "fetch", "has input that does not arrive, or that a producer has not committed", running.feed.read_to
        return None
