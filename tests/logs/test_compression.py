import bz2
import gzip
import io
import lzma
import os
import sys

import pytest

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.logs.storage import opening
from substrate_pipeline.logs.storage.finding import find_logs
from tests.support.logs import NOON, call, log_project, table
from tests.support.steps import run_steps

if sys.version_info >= (3, 14):
    import zipfile

    from compression import zstd
else:
    from backports import zstd
    from backports.zstd import zipfile

COMPRESS = {"gzip": gzip.compress, "xz": lzma.compress, "bz2": bz2.compress, "zstd": zstd.compress}
LINES = "".join(map(call, range(2000))).encode()
each_compression = pytest.mark.parametrize("name", COMPRESS)


@pytest.fixture
def opened(tmp_path):
    def open_(data):
        (tmp_path / "log").write_bytes(data)
        return opening.open_log(find_logs([str(tmp_path / "log")]).logs[0])

    return open_


@pytest.fixture
def read(opened):
    def read_(data):
        with opened(data) as stream:
            return stream.read()

    return read_


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(data := io.BytesIO(), "w", method) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return data.getvalue()


@each_compression
def test_every_stream_is_read_past_padding_and_empty_ones(read, name):
    first, empty, last = map(COMPRESS[name], (LINES[:50], b"", LINES[50:]))
    assert read(empty + first + bytes(4) + empty + last + bytes(2**17)) == LINES


@each_compression
def test_a_compressed_log_can_be_sought_in(opened, name):
    with opened(COMPRESS[name](LINES)) as stream:
        assert stream.seek(-10, os.SEEK_END) == len(LINES) - 10
        assert stream.read() == LINES[-10:]
        stream.seek(100_000)
        assert (stream.read(5), stream.tell()) == (LINES[100_000:100_005], 100_005)
        assert opening.head_of(stream) == LINES[:4096]


@each_compression
@pytest.mark.parametrize(
    "spoil",
    [lambda d: d[:-20], lambda d: d[:12] + bytes(40) + d[52:], lambda d: d + b"?" + d[1:]],
    ids=["cut", "overwritten", "second stream"],
)
def test_damage_is_reported(read, name, spoil):
    with pytest.raises(InputError, match=f"damaged or unfinished {name}"):
        read(spoil(COMPRESS[name](LINES)))


def test_zstd_may_begin_with_a_frame_to_skip(read):
    assert read(b"P*M\x18\x02\0\0\0ab" + zstd.compress(LINES)) == LINES


def test_text_that_begins_like_a_magic_number_is_text(read):
    assert read(b"BZh1,PK\n") == b"BZh1,PK\n"


@pytest.mark.parametrize(("name", "ending"), [("xz", "xz"), ("bz2", "bz2"), ("zstd", "zst")])
def test_a_rotated_file_that_is_compressed_a_night_later_adds_no_call(tmp_path, name, ending):
    project, rotated = log_project(tmp_path), tmp_path / "logs/app.log.1"
    rotated.write_text(call("a") * 2)
    run_steps(project, NOON)
    rotated.unlink()
    rotated.with_name(f"app.log.2.{ending}").write_bytes(COMPRESS[name](call("a").encode() * 2))
    rotated.with_name(f"app.log.1.{ending}").write_bytes(COMPRESS[name](call("b").encode()))
    assert run_steps(project, NOON).sources[0].findings == []
    assert sorted(table(project.store.root, "call_fixtures")["request_id"]) == ["a", "a", "b"]


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD])
def test_a_zip_is_its_json_members_in_the_order_of_their_names(read, method):
    members = {"b/2.json": "\ufeff[2]", "a.jsonl": "[1]", "c.png": "?", "__MACOSX/._a.json": "?"}
    assert read(zipped(members, method)) == b"[1]\n[2]\n"


BAD_ZIPS = {
    "holds no .json": zipped({"a.png": "?"}),
    "damaged or unfinished zip": zipped({"a.json": "{}"})[:-30],
    "before the file": zipped({"a.json": "{}"})[:-6] + b"\xff\xff\0\0\0\0",
    "Bad CRC": zipped({"a.json": "[111]"}, zipfile.ZIP_STORED).replace(b"[111]", b"[112]"),
    "neither deflate nor zstd": zipped({"a.json": "{}"}, zipfile.ZIP_BZIP2),
    "more than the limit": zipped({"a.json": " " * 60, "b.json": " " * 60}),
}


@pytest.mark.parametrize("problem", BAD_ZIPS)
def test_a_zip_that_cannot_be_read_says_why(read, monkeypatch, problem):
    monkeypatch.setattr(opening, "MAX_UNZIPPED_BYTES", 100)
    with pytest.raises(InputError, match=problem):
        read(BAD_ZIPS[problem])
