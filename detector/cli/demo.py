"""`detector demo`"""

import logging
from typing import Annotated

import typer


def demo(
    bootstrap_servers: Annotated[
        str | None,
        typer.Option(metavar="ADDR", help="Use this Kafka cluster. The demo makes its own topics, and deletes them."),
    ] = None,
) -> None:
    """Watch the worker find faults, crash, and recover."""
    from detector.demo.screen import open_screen
    from detector.demo.story import Plan, run_demo

    logging.getLogger("detector").setLevel(logging.WARNING)
    with open_screen() as screen:
        run_demo(Plan(), bootstrap_servers, screen)
