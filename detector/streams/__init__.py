"""Keys to state rows, and the log that makes them durable. Knows no Kafka."""

from detector.streams.pipeline_streams import Batch, PipelineStreams, StepFailed

__all__ = ["Batch", "PipelineStreams", "StepFailed"]
