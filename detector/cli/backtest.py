"""`detector backtest`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from connectors.files.options import FileOptions
from detector.cli import files
from detector.cli.operating import Config


def backtest(
    config: Config,
    file: files.Events,
    label: Annotated[str | None, typer.Option(metavar="FIELD", help="The field that marks known anomalies.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a page of plots here.")] = None,
    streams: Annotated[int, typer.Option(min=1, help="How many of the noisiest streams to plot.")] = 20,
    key: files.Key = None,
    topic: files.Topic = None,
    dead_letters: files.DeadLetters = None,
    format_: files.FormatOption = None,
    encoding: files.Encoding = None,
    decimal: files.Decimal = None,
    date_order: files.Dates = None,
) -> None:
    """Try a config on past events, with a summary and plots."""
    from detector.offline.backtest.page import render
    from detector.offline.backtest.recording import Recording
    from detector.offline.backtest.summary import summarise
    from detector.offline.backtest.terminal import print_summaries
    from detector.offline.running import run
    from detector.offline.session import Session

    files.keep_apart([config, Path(file)], [dead_letters, report])
    with files.file_errors():
        session = Session(config, file, FileOptions(format_, encoding, decimal, date_order), key, label, topic)
        recording = Recording(session, label)
        run(session, recording.add, dead_letters, show_progress=sys.stderr.isatty())
        summaries = [summarise(history, streams) for history in recording.histories()]
        if report:
            page = render(Path(session.file.source.name).name, session.tally.notes(), summaries)
            report.write_text(page, encoding="utf-8")
        print_summaries(summaries)
