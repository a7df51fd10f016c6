"""Listing and fetching objects on S3. Every failure is an OSError whose words hold no secret."""

import io
import os
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date
from functools import lru_cache
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import urlsplit

KEPT_BYTES = 2 * 2**30
"""How much a process keeps on disk of what it has fetched, so that it need not fetch it again."""
_CONNECT_SECONDS, _READ_SECONDS = 3, 10
_OUTAGE_SECONDS = 30
_KEYS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
# By S3's error code or the client's exception. Their own messages may quote a key.
_PROBLEMS = {
    "NoSuchBucket": "no such bucket",
    "NoSuchKey": "no such object",
    "AccessDenied": "access denied; the keys need s3:ListBucket and s3:GetObject",
    "InvalidAccessKeyId": f"the keys were refused; check {_KEYS}",
    "SignatureDoesNotMatch": f"the keys were refused; check {_KEYS}",
    "InvalidToken": "the keys were refused; check AWS_SESSION_TOKEN",
    "ExpiredToken": "the keys have expired; renew AWS_SESSION_TOKEN",
    "InvalidObjectState": "the object is archived; restore it first",
    "NoCredentialsError": f"no keys were found; set {_KEYS}, or AWS_PROFILE",
    "PartialCredentialsError": f"a key is missing; set both {_KEYS}",
    "ProfileNotFound": "no such profile; check AWS_PROFILE",
    "ParamValidationError": "not a valid bucket name",
    "SSLError": "no trusted TLS connection; check AWS_ENDPOINT_URL and AWS_CA_BUNDLE",
    "ClientPayloadError": "the download broke off",
    "ResponseStreamingError": "the download broke off",
}


class Listed(NamedTuple):
    """One object, as a listing describes it."""

    key: str
    signature: str
    size_bytes: int
    written_on: date


def list_objects(bucket: str, prefix: str, *, recursive: bool = True) -> list[Listed]:
    """Return the objects whose keys begin with `prefix`, at one request for each thousand."""
    with _plain_errors():
        return list(_client().list(bucket, prefix, recursive))


def open_object(bucket: str, key: str, signature: str) -> BinaryIO:
    """Return an object's bytes. They are fetched only if no copy with this signature is kept."""
    with _plain_errors():
        return _client().open(bucket, key, signature)


class _Copies:
    """Fetched objects, end to end in one file. It has no name, so a kill leaves no log behind."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115 - Closed once nothing reads it.
        weakref.finalize(self, self.file.close)
        self.spans: dict[tuple[str, str, str], tuple[int, int]] = {}


class _Copy(io.RawIOBase):
    """One of the copies, as a file of its own."""

    def __init__(self, copies: _Copies, start: int, end: int) -> None:
        self._copies, self._start, self._size, self._offset = copies, start, end - start, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._offset = max(0, offset + (0, self._offset, self._size)[whence])
        return self._offset

    def readinto(self, buffer: Any) -> int:
        wanted = max(0, min(len(buffer), self._size - self._offset))
        data = os.pread(self._copies.file.fileno(), wanted, self._start + self._offset)
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)


class _Client:
    """A connection to S3, with what it has fetched.

    It makes plain S3 calls through s3fs, whose file methods cost further requests for each object.
    """

    def __init__(self) -> None:
        from s3fs import S3FileSystem

        self._s3 = S3FileSystem(
            skip_instance_cache=True,
            # botocore itself reads only AWS_DEFAULT_REGION.
            client_kwargs={"region_name": os.environ.get("AWS_REGION") or None},
            config_kwargs={
                "connect_timeout": _CONNECT_SECONDS,
                "read_timeout": _READ_SECONDS,
                "retries": {"mode": "standard"},
            },
        )
        # botocore retries already, as often as AWS_MAX_ATTEMPTS says.
        self._s3.retries = 1
        self._copies, self._lock = _Copies(), threading.Lock()
        self._down_until = 0.0

    def list(self, bucket: str, prefix: str, recursive: bool) -> Iterator[Listed]:
        query = {"Bucket": bucket, "Prefix": prefix} | ({} if recursive else {"Delimiter": "/"})
        while True:
            page = self._s3.call_s3("list_objects_v2", **query)
            self._down_until = 0.0
            for entry in page.get("Contents", ()):
                size, written = entry["Size"], entry["LastModified"].astimezone(UTC)
                # Without the time, so that the same bytes uploaded again are not fetched again.
                signature = f"{size} {entry.get('ETag') or written.isoformat()}"
                yield Listed(entry["Key"], signature, size, written.date())
            if not page.get("IsTruncated"):
                return
            query["ContinuationToken"] = page["NextContinuationToken"]

    def open(self, bucket: str, key: str, signature: str) -> BinaryIO:
        with self._lock:
            if (name := (bucket, key, signature)) not in self._copies.spans:
                if self._copies.file.tell() > KEPT_BYTES:
                    self._copies = _Copies()
                start = self._copies.file.tell()
                self._fetch(bucket, key)
                self._copies.spans[name] = start, self._copies.file.tell()
            return io.BufferedReader(_Copy(self._copies, *self._copies.spans[name]))

    def _fetch(self, bucket: str, key: str) -> None:
        from fsspec.asyn import sync

        # Otherwise each of a thousand objects would wait out its own retries.
        if time.monotonic() < self._down_until:
            raise TimeoutError
        try:
            body = self._s3.call_s3("get_object", Bucket=bucket, Key=key)["Body"]
        except Exception as error:
            if _is_outage(error):
                self._down_until = time.monotonic() + _OUTAGE_SECONDS
            raise
        try:
            while data := sync(self._s3.loop, body.read, 2**20):
                self._copies.file.write(data)
        finally:
            self._s3.loop.call_soon_threadsafe(body.close)
        self._copies.file.flush()


def _client() -> _Client:
    variables = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    return _client_of(os.getpid(), variables)


@lru_cache(maxsize=1)
def _client_of(_process: int, _variables: frozenset[tuple[str, str]]) -> _Client:
    """Return a new client after a fork, or once the keys or the endpoint have changed."""
    return _Client()


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise OSError('logs on S3 need the `s3` extra: pip install ".[s3]"') from None
    # s3fs, botocore and aiohttp share no base class of errors.
    except Exception as error:
        raise OSError(_describe(error)) from None


def _describe(error: Exception) -> str:
    response = getattr(error.__cause__, "response", None)
    code = response["Error"].get("Code") if isinstance(response, dict) else None
    if problem := _PROBLEMS.get(code or type(error).__name__):
        return problem
    if code:
        return f"{_server()} answered with the error {code}"
    if _is_outage(error):
        return f"{_server()} does not answer; check the network and AWS_ENDPOINT_URL"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return f"cannot use S3 ({type(error).__name__}); check AWS_ENDPOINT_URL and the keys"


def _is_outage(error: Exception) -> bool:
    from botocore import exceptions

    return isinstance(error, TimeoutError | exceptions.ConnectionError | exceptions.HTTPClientError)


def _server() -> str:
    """Name the endpoint, without any password that its URL holds."""
    url = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL", "")
    host = urlsplit(url).netloc.rpartition("@")[2]
    return f"S3 at {host}" if host else "S3"
