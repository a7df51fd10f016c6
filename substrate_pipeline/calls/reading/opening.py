"""A log's bytes, as a stream that can be read again, whether it is a file, a pipe or gzipped."""

import codecs
import gzip
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO, cast

from substrate_pipeline.calls.logs import Log
from substrate_pipeline.errors import InputError, describe_os_error

_HEAD_BYTES = 4096


@contextmanager
def open_log(log: Log) -> Iterator[BinaryIO]:
    """Open a log. Any failure to read its stream is raised as an InputError."""
    try:
        with ExitStack() as opened:
            stream: BinaryIO = opened.enter_context(log.open())
            if not stream.seekable():
                pipe, stream = stream, opened.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, stream)
            if head_of(stream).startswith(b"\x1f\x8b"):
                stream = cast(BinaryIO, opened.enter_context(gzip.open(stream)))
            if head_of(stream).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise InputError("not UTF-8 text; save it as UTF-8")
            yield stream
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"damaged or unfinished gzip: {error}") from None
    except OSError as error:
        raise InputError(describe_os_error(error)) from None


def head_of(stream: BinaryIO) -> bytes:
    """Return the first bytes, and leave the stream at its start."""
    stream.seek(0)
    head = stream.read(_HEAD_BYTES)
    stream.seek(0)
    return head
