"""Formats with one message on each line."""

from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from connectors.files.batch import Batch, numbered

TOMBSTONE = b"null"
COMMENT = b"#"


def line_batches(blocks: Iterable[bytes], *, comments: bool) -> Iterator[Batch]:
    """Blank lines, and comments where the format has them, are not events."""
    offset, line = 0, 1
    for block in blocks:
        texts = list(map(bytes.strip, block.split(b"\n")[:-1]))
        lines: Sequence[int] = range(line, line + len(texts))
        line += len(texts)
        if comments and COMMENT in block:
            texts = [b"" if text.startswith(COMMENT) else text for text in texts]
        if not all(texts):
            lines = [number for number, text in zip(lines, texts, strict=True) if text]
            texts = list(filter(None, texts))
        values = cast(list[bytes | None], texts)
        if TOMBSTONE in texts:
            values = [None if text == TOMBSTONE else text for text in texts]
        if values:
            yield Batch(numbered(values, offset), lines, texts.__getitem__, {})
            offset += len(values)
