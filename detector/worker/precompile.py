"""Compile kernels into the installation, as an image's build does: python -m detector.worker.precompile [CONFIG...]

Without a config, it compiles all that a built-in pipeline can need. With one, it compiles that config's steps.
"""

import sys

from detector.component import Model
from detector.decoding.decoder import Decoder
from detector.decoding.formats.nesting import measure
from detector.engine import operations
from detector.engine.cache import PORTABLE_CPU, aim_at_installation
from detector.engine.compiler import compiled_entry
from detector.scoring import Scorer
from detector.settings import load, parse
from detector.settings.catalog import step_classes
from detector.settings.features import AGGREGATES
from detector.worker.stages.score import compile_kernels


def compile_built_ins() -> None:
    for cls in step_classes().values():
        compiled_entry(cls, operations.serve_model if issubclass(cls, Model) else operations.serve_transformer)
    features = {kind: {"path": "x", "aggregate": kind, "where": {"y": "z"}} for kind in (*AGGREGATES, "p99")}
    pipeline = {"name": "all", "timestamp": "t", "window": "1m", "features": features, "alert": {"silent_for": "1h"}}
    settings = parse({"name": "all", "pipelines": [pipeline]}, offline=True)
    compile_kernels(Scorer(settings.pipelines[0], bands=True))
    for name in ("influx", "otlp"):
        Decoder(settings, format=name)
    measure([b""])


def main(configs: list[str]) -> None:
    if not aim_at_installation():
        print(f"This CPU cannot run {PORTABLE_CPU} code, so workers will compile their kernels when they start.")
    elif not configs:
        compile_built_ins()
    else:
        for config in configs:
            for pipeline in load(config, offline=True).pipelines:
                Scorer(pipeline)


if __name__ == "__main__":
    main(sys.argv[1:])
