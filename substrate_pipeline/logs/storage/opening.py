"""A log's bytes, as a stream that can be read again, whether it is a file, a pipe or compressed."""

import codecs
import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any, BinaryIO, NamedTuple

from substrate_pipeline.base.errors import InputError, describe_os_error
from substrate_pipeline.logs.storage.finding import Log, kind_suffix

MAX_UNZIPPED_BYTES = 4 * 2**30
_HEAD_BYTES = 4096
_BYTES_AT_ONCE = 2**16
_ZSTD, _ZIPFILE = (
    ("compression.zstd", "zipfile")
    if sys.version_info >= (3, 14)
    else ("backports.zstd", "backports.zstd.zipfile")
)


class _DamagedError(Exception):
    """Compressed data cannot be unpacked."""


class _Unpacked(io.RawIOBase):
    """What some compressed streams, one after another, unpack to.

    `lzma.open` and `bz2.open` take a damaged later stream for the file's end, and report nothing.
    """

    def __init__(self, packed: BinaryIO, new_decompressor: Callable[[], Any]) -> None:
        self._packed, self._new_decompressor = packed, new_decompressor
        self._rewind()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            self.seek(sys.maxsize)
        target = offset if whence == os.SEEK_SET else self._offset + offset
        if target < self._offset:
            self._rewind()
        while self._offset < target and self._next(target - self._offset):
            pass
        return self._offset

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _rewind(self) -> None:
        self._packed.seek(0)
        self._decompressor, self._offset = self._new_decompressor(), 0

    def _next(self, most: int) -> bytes:
        data = b""
        while most and not data and (packed := self._input()) is not None:
            try:
                data = self._decompressor.decompress(packed, min(most, 2**20))
            # Each library has an error of its own, and that of bz2 is a plain OSError.
            except Exception as error:
                raise _DamagedError(error) from None
        self._offset += len(data)
        return data

    def _input(self) -> bytes | None:
        """Return what to feed the decompressor next, or None after the last stream."""
        if self._decompressor.eof:
            # Zeros may pad a stream.
            packed: bytes = self._decompressor.unused_data.lstrip(b"\0")
            while not packed:
                if not (more := self._packed.read(_BYTES_AT_ONCE)):
                    return None
                packed = more.lstrip(b"\0")
            self._decompressor = self._new_decompressor()
            return packed
        if not self._decompressor.needs_input:
            return b""
        if packed := self._packed.read(_BYTES_AT_ONCE):
            return packed
        raise _DamagedError("the file ends in the middle of a stream")


def _streams(module: str, decompressor: str) -> Callable[[BinaryIO], BinaryIO]:
    """Return an opener that imports its library late, since Python can be built without it."""
    return lambda packed: io.BufferedReader(
        _Unpacked(packed, getattr(import_module(module), decompressor))
    )


@contextmanager
def _unzipped(packed: BinaryIO) -> Iterator[BinaryIO]:
    """Yield a zip's JSON members in the order of their names, each followed by a newline."""
    zipfile = import_module(_ZIPFILE)
    with tempfile.TemporaryFile() as joined:
        try:
            with zipfile.ZipFile(packed) as archive:
                for member in _json_members(archive, zipfile):
                    if member.header_offset < 0:
                        raise _DamagedError("a member lies before the file's start")
                    with archive.open(member) as stream:
                        joined.write(stream.read(3).removeprefix(codecs.BOM_UTF8))
                        shutil.copyfileobj(stream, joined)
                    joined.write(b"\n")
        except (
            *(zipfile.BadZipFile, import_module(_ZSTD).ZstdError),
            *(NotImplementedError, ValueError, OverflowError),
        ) as error:
            raise _DamagedError(error) from None
        yield joined


def _json_members(archive: Any, zipfile: Any) -> list[Any]:
    # A member that was written again is in the archive twice, and its name gives the later one.
    members = [
        archive.getinfo(name)
        for name in sorted(set(archive.namelist()))
        if kind_suffix(name) in (".json", ".jsonl", ".ndjson")
        and name.lower().endswith(kind_suffix(name))
        and not name.rpartition("/")[2].startswith(".")
    ]
    # With these methods, no more is ever unpacked than the size that a member declares.
    methods = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD)
    if not members:
        raise InputError("the zip holds no .json or .jsonl file")
    if any(member.flag_bits & 1 or member.compress_type not in methods for member in members):
        raise InputError("the zip is encrypted, or is neither deflate nor zstd; unpack it first")
    if sum(member.file_size for member in members) > MAX_UNZIPPED_BYTES:
        limit = f"{MAX_UNZIPPED_BYTES >> 30} GiB"
        raise InputError(f"the zip unpacks to more than the limit of {limit}; unpack it first")
    return members


class _Compression(NamedTuple):
    name: str
    magic: bytes
    """A regular expression for its first bytes."""
    open: Callable[[BinaryIO], Any]


_COMPRESSIONS = (
    _Compression("gzip", rb"\x1f\x8b", gzip.open),
    _Compression("xz", rb"\xfd7zXZ\x00", _streams("lzma", "LZMADecompressor")),
    _Compression("bz2", rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)", _streams("bz2", "BZ2Decompressor")),
    # A file may begin with a frame to skip, as those of pzstd do.
    _Compression("zstd", rb"\x28\xb5\x2f\xfd|[P-_]\*M\x18", _streams(_ZSTD, "ZstdDecompressor")),
    _Compression("zip", rb"PK(?:\x03\x04|\x05\x06)", _unzipped),
)
_MAGIC = re.compile(b"|".join(b"(%s)" % each.magic for each in _COMPRESSIONS))


@contextmanager
def open_log(log: Log, watch: Callable[[BinaryIO], None] = lambda _: None) -> Iterator[BinaryIO]:
    """Open a log. Any failure to read its stream is raised as an InputError.

    `watch` is given the file as it is stored, before any unpacking.
    """
    try:
        with ExitStack() as opened:
            stream: BinaryIO = opened.enter_context(log.open())
            if not stream.seekable():
                pipe, stream = stream, opened.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, stream)
            watch(stream)
            if (magic := _MAGIC.match(head := head_of(stream))) and magic.lastindex:
                compression = _COMPRESSIONS[magic.lastindex - 1]
                stream = opened.enter_context(_decompressed(stream, compression))
                head = head_of(stream)
            if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise InputError("not UTF-8 text; save it as UTF-8")
            yield stream
    except OSError as error:
        raise InputError(describe_log_error(error)) from None


def head_of(stream: BinaryIO) -> bytes:
    """Return the first bytes, and leave the stream at its start."""
    stream.seek(0)
    head = stream.read(_HEAD_BYTES)
    stream.seek(0)
    return head


def describe_log_error(error: OSError) -> str:
    """Return why a log cannot be read. A storage's own message keeps its capitals."""
    return describe_os_error(error) if error.strerror else str(error)


@contextmanager
def _decompressed(packed: BinaryIO, compression: _Compression) -> Iterator[BinaryIO]:
    try:
        with ExitStack() as opened:
            try:
                stream = opened.enter_context(compression.open(packed))
            except ImportError:
                raise InputError(f"this Python was built without {compression.name}") from None
            yield stream
    except (EOFError, zlib.error, gzip.BadGzipFile, _DamagedError) as error:
        raise InputError(f"damaged or unfinished {compression.name}: {error}") from None
