"""What `score` and `backtest` do around a session: progress, dead letters and the closing account."""

import gc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from detector.decoding.identity import FROM_FILE, NO_INDEX, place_of
from detector.errors import DetectorError, printable
from detector.offline.reading.feed import Feed
from detector.offline.reading.tally import Rejected
from detector.offline.session import Scored, Session

# A table's rows are thousands of short-lived lists, which the collector would scan again and again.
COLLECT_AFTER_OBJECTS = 200_000


def run(session: Session, take: Callable[[Scored], None], dead_letters: Path | None, *, show_progress: bool) -> None:
    with batch_sized_collections(), ExitStack() as stack:
        if dead_letters:
            session.feed.on_rejected = partial(_write_dead_letters, stack.enter_context(dead_letters.open("wb")))
        if show_progress:
            session.feed.on_read = stack.enter_context(progress(session.feed))
        for scored in session:
            take(scored)
            session.feed.on_read()
    session.feed.close()


@contextmanager
def batch_sized_collections() -> Iterator[None]:
    before = gc.get_threshold()
    gc.set_threshold(COLLECT_AFTER_OBJECTS)
    try:
        yield
    finally:
        gc.set_threshold(*before)


def _write_dead_letters(file: BinaryIO, rejected: list[Rejected]) -> None:
    letters, shown = [], None
    for line, event, pipeline, reason, error, text in rejected:
        origin, offset, item = event or (FROM_FILE, None, NO_INDEX)
        letter: dict[str, Any] = {"line": line or None}
        if origin != FROM_FILE:
            letter["topic"], letter["partition"] = place_of(origin)
        letter |= {"offset": offset} | ({} if item == NO_INDEX else {"index": item})
        # The events of one message share its text, which is written once.
        value = None if item != NO_INDEX and shown == (origin, offset) else text.decode(errors="backslashreplace")
        letters.append(letter | {"pipeline": pipeline, "reason": reason, "error": error, "value": value})
        shown = origin, offset
    try:
        file.write(msgspec.json.Encoder().encode_lines(letters))
        file.flush()
    except OSError as error:  # The feed would take it for a fault of its own temporary files.
        with suppress(OSError):
            file.close()
        raise DetectorError(printable(f"cannot write {file.name}: {error.strerror}")) from error


@contextmanager
def progress(feed: Feed) -> Iterator[Callable[[], None]]:
    """A bar on stderr, and the call that moves it."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    def advance() -> None:
        done, events = feed.share_done, sum(reader.tally.events for reader in feed.readers)
        bar.update(task, total=None if done is None else 1, completed=done or 0, events=events)

    columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.fields[events]:,} events"), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None, events=0)
        yield advance
