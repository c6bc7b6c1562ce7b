"""What a stage is."""

from dataclasses import dataclass
from typing import Protocol

from connectors.clock import Clock
from connectors.messages import Messages
from detector.cluster.outbox import Outbox
from detector.decoding.events import Events, Rejection, in_order
from detector.engine.fields import IntVector
from detector.records.dead_letters import dead_letters, own_letters, window_text
from detector.settings.service import Output
from detector.streams.lookahead import News
from detector.streams.planner import Budget
from detector.worker.progress import Progress
from detector.worker.seeding.watch import Watch


class Stage(Protocol):
    """What one pipeline does with its events in one partition."""

    @property
    def pipeline(self) -> str: ...

    def ready(self, events: Events, ending: News | None) -> int:
        """How many of the events it can take now. `ending` says that no others will come to decide about them."""

    def process(self, events: Events, messages: Messages | None, outbox: Outbox) -> list[Rejection]:
        """Take the first so many of those, or fewer. Gives all that become dead letters."""


@dataclass(slots=True)
class Outlet:
    """Where a worker's stages write, and what they share."""

    output: Output
    limits: dict[str, int]
    """The most bytes that a message may have in each topic."""
    budget: Budget
    clock: Clock
    progress: Progress
    watch: Watch

    def reject(
        self, pipeline: str, rejected: list[Rejection], messages: Messages, origins: IntVector, outbox: Outbox
    ) -> None:
        topic = self.output.dead_letter_topic
        outbox.writes.append(dead_letters(topic, pipeline, in_order(rejected), messages, origins, self.limits[topic]))
        outbox.counts.events[pipeline, "rejected"] += len(rejected)
        outbox.counts.dead_letters.update(each.reason for each in rejected)

    def reject_window(self, pipeline: str, window: Events, reason: str, error: str, outbox: Outbox) -> None:
        topic, letter = self.output.dead_letter_topic, (window.keys[0], window_text(window))
        outbox.writes.append(own_letters(topic, [letter], reason, error, self.limits[topic], pipeline))
        outbox.counts.events[pipeline, "rejected"] += 1
        outbox.counts.dead_letters[reason] += 1
