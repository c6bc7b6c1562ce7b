"""`detector init`"""

import sys
from typing import Annotated

import typer

from connectors.files.options import FileOptions
from detector.cli import files


def init(
    sample: files.Events,
    events: Annotated[int, typer.Option(min=1, help="How many of the first events to look at.")] = 10_000,
    format_: files.FormatOption = None,
    encoding: files.Encoding = None,
    decimal: files.Decimal = None,
) -> None:
    """Print a commented, working config for a sample of events."""
    from detector.offline.init.sample import read_sample
    from detector.offline.init.writing import write_config

    with files.file_errors():
        config = write_config(read_sample(sample, FileOptions(format_, encoding, decimal), events))
        sys.stdout.buffer.write(config.encode())
        sys.stdout.buffer.flush()
