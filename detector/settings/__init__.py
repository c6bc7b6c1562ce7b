"""The config: YAML in, checked and frozen settings out."""

from detector.settings.features import Column, Feature
from detector.settings.loading import load, parse, parse_pipeline
from detector.settings.pipeline import Alert, PipelineSettings, Streams, Threshold, Timestamp
from detector.settings.service import Settings
from detector.settings.steps import StepSettings
from detector.settings.values import Span, parse_duration

__all__ = [
    "Alert",
    "Column",
    "Feature",
    "PipelineSettings",
    "Settings",
    "Span",
    "StepSettings",
    "Streams",
    "Threshold",
    "Timestamp",
    "load",
    "parse",
    "parse_duration",
    "parse_pipeline",
]
