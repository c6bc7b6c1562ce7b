"""Builds each partition's feed and stages from what they all share."""

from collections.abc import Mapping

from connectors.interface import Partition
from detector.cluster.deployment import Deployment
from detector.cluster.notes import Marks
from detector.decoding.decoder import Decoder
from detector.decoding.identity import origin_of
from detector.settings import PipelineSettings
from detector.statelog.writer import LogWriter
from detector.streams.streams import Streams
from detector.worker.feeds.feed import Feed
from detector.worker.feeds.input import InputFeed
from detector.worker.feeds.merge import LeftoverFeed, MergeFeed
from detector.worker.seeding.nursery import Nursery
from detector.worker.stages.poison import PoisonEvents
from detector.worker.stages.route import Route
from detector.worker.stages.router import Router
from detector.worker.stages.score import Score
from detector.worker.stages.stage import Outlet, Stage
from detector.worker.telemetry.unusable_input import UnusableInput


class Feeds:
    """`widths` gives each repartition topic's number of partitions."""

    def __init__(self, deployment: Deployment, outlet: Outlet, widths: Mapping[str, int]) -> None:
        settings, keyed = deployment.settings, deployment.topics.repartitions
        self.outlet, self.unusable = outlet, UnusableInput(settings, outlet.clock)
        self._decoder, self._scorers = Decoder(settings), deployment.scorers
        self._settings, self._topics = settings, deployment.topics
        self._routers = {
            each.name: Router(each, self._decoder_of(each), topic, widths[topic], outlet.limits[topic])
            for topic, each in keyed.items()
        }

    def _decoder_of(self, pipeline: PipelineSettings) -> Decoder:
        return Decoder(self._settings.model_copy(update={"pipelines": (pipeline,)}))

    def build(self, partition: Partition, writer: LogWriter, poison: PoisonEvents, marks: Marks) -> Feed:
        """In an input, a pipeline with `key` is routed. Everywhere else it is scored."""
        outlet, pipelines = self.outlet, writer.state.pipelines

        def score(streams: Streams) -> Score:
            nursery = Nursery(streams, partition, outlet.watch, self._scorers, outlet.budget)
            return Score(streams, outlet, poison, nursery, writer.position)

        if partition.topic in self._topics.leftovers:
            [(pipeline, streams)] = ((each.scorer.settings, each) for each in pipelines.values())
            router = Router(pipeline, self._decoder_of(pipeline), partition.topic, 1, 0)
            return LeftoverFeed(partition, writer, outlet, score(streams), router)
        if partition.topic in self._topics.repartitions:
            [(name, streams)] = pipelines.items()
            return MergeFeed(partition, writer, outlet, score(streams), self._routers[name])
        stages: list[Stage] = [
            Route(self._routers[name], streams, origin_of(*partition), writer, marks, outlet.progress)
            if name in self._routers
            else score(streams)
            for name, streams in pipelines.items()
        ]
        return InputFeed(partition, writer, outlet, self._decoder, stages, self.unusable)
