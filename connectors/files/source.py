"""A file or pipe, gzipped or not, as blocks of whole lines."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import cast

from connectors.files.options import FileError

STDIN = "-"
BLOCK_BYTES = 1 << 19
MAX_LINE_BYTES = 1 << 24
GZIP_MAGIC = b"\x1f\x8b"


class Source:
    def __init__(self, path: str, encoding: str | None = None) -> None:
        self.path = path
        self.encoding = encoding
        self.name = "standard input" if path == STDIN else path
        self.size = Path(path).stat().st_size if path != STDIN and Path(path).is_file() else None
        """None for a pipe, which can be read only once."""
        self.position = 0
        """How many bytes of `size` have been read."""

    def blocks(self) -> Iterator[bytes]:
        """UTF-8 lines that each end in a line feed. From a live pipe, they come as they arrive."""
        try:
            yield from _whole_lines(self._text())
        except (OSError, EOFError, zlib.error) as error:
            raise FileError(f"cannot read {self.name}: {getattr(error, 'strerror', None) or error}") from error
        except (UnicodeError, LookupError) as error:
            raise FileError(f"cannot read {self.name} with --encoding {self.encoding}: {error}") from error

    def _text(self) -> Iterator[bytes]:
        if self.encoding is None:
            return self._chunks()
        "".encode(self.encoding)  # Refuses the codecs that are not text encodings.
        return map(str.encode, codecs.iterdecode(self._chunks(), self.encoding))

    def _chunks(self) -> Iterator[bytes]:
        with ExitStack() as stack:
            if self.path == STDIN:
                raw = cast(io.BufferedReader, sys.stdin.buffer)
            else:
                raw = stack.enter_context(Path(self.path).open("rb"))
            packed = raw.peek(2).startswith(GZIP_MAGIC)
            stream = stack.enter_context(gzip.GzipFile(fileobj=raw)) if packed else raw
            read = stream.read1 if self.size is None else stream.read
            while chunk := read(BLOCK_BYTES):
                if self.size is not None:
                    self.position = raw.tell()
                yield chunk


def require_utf8(data: bytes, name: str, first_line: int) -> None:
    try:
        data.decode()
    except UnicodeDecodeError as error:
        line = first_line + data.count(b"\n", 0, error.start)
        raise FileError(
            f"{name}, line {line} is not UTF-8 text. Save it as UTF-8, or name its encoding, "
            "such as --encoding cp1252 or --encoding utf-16."
        ) from None


def _whole_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    unfinished = bytearray()
    prefix = codecs.BOM_UTF8
    after_return = False
    for chunk in chunks:
        if after_return:
            chunk = chunk.removeprefix(b"\n")
        after_return = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        end = chunk.rfind(b"\n") + 1
        if end:
            yield b"".join((unfinished, memoryview(chunk)[:end])).removeprefix(prefix)
            unfinished, prefix = bytearray(chunk[end:]), b""
        elif len(unfinished) <= MAX_LINE_BYTES:
            # The middle of a longer line is dropped. What is left is still rejected for its size.
            unfinished += chunk
    if unfinished:
        yield bytes(unfinished).removeprefix(prefix) + b"\n"
