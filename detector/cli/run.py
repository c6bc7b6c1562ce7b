"""`detector run`."""

from typing import Annotated

import typer

from detector.cli.operating import Config


def run(
    config: Config,
    stop_at_end: Annotated[
        bool, typer.Option("--stop-at-end", help="Exit once all the input that is there now is scored and committed.")
    ] = False,
) -> None:
    """Score events from Kafka, exactly once."""
    from detector.settings import load

    settings = load(config)

    from detector.worker.service import run_service

    run_service(settings, stop_at_end)
