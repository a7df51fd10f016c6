"""Helper processes save time, and change nothing else."""

import gzip
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from operator import attrgetter
from unittest import mock

import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal

from substrate_pipeline.calls.reading.files import helper_process, json_lines, short_logs, sifting
from substrate_pipeline.calls.reading.log_file import LogReader
from tests.calls.helpers import FLAT, SAMPLES, as_lines, completion, read_logs
from tests.symptoms.helpers import TOOLS, exchange

OWN_ROW = {"kind": "answer", "why": "stop", "job": "j1"}
SETTINGS = {"formats": {"own": {"match": [{"kind": "answer"}], "fields": {"finish_reason": "why"}}}}
EVERY_KIND = b"".join(
    [
        *(as_lines(rows * 2) for rows in SAMPLES.values()),
        as_lines(FLAT | {"completion_tokens": n} for n in range(900)),
        b'{"cut": \n\n{"level": "info"}\n' * 9,
        as_lines(
            exchange(f"r{n}", n, tool=("save", "{}"), sent={"tools": TOOLS}) for n in range(40)
        ),
        as_lines([OWN_ROW, completion()] * 40),
        b'{"finish_reason": "st',
    ]
)
facts = attrgetter("lines", "rejects", "others.last_call_line", "checkpoint")


def running_helpers(parent=None):
    parent = parent or os.getpid()
    return [
        each
        for each in psutil.process_iter(["ppid"])
        if each.info["ppid"] == parent and is_serving(each)
    ]


def is_serving(process):
    with suppress(psutil.NoSuchProcess):
        return "serve(" in " ".join(process.cmdline())


class Helped:
    """Makes every log long enough for two helpers, and counts the blocks that they sift."""

    def __init__(self, patch):
        self.blocks, self.after_block = 0, lambda: None
        start, collect = sifting._Helper.__init__, sifting._Helper.collect

        def start_and_wait(helper, recogniser):
            start(helper, recogniser)
            assert collect(helper, timeout=120)

        def count(helper, timeout):
            if has_come := collect(helper, timeout):
                self.blocks += 1
                self.after_block()
            return has_come

        patch.setattr(sifting, "BYTES_BEFORE_HELP", 0)
        patch.setattr(sifting, "_LINES_WORTH_A_JOB", 1)
        patch.setattr(pl, "thread_pool_size", lambda: 3)
        patch.setattr(sifting._Helper, "__init__", start_and_wait)
        patch.setattr(sifting._Helper, "collect", count)


@pytest.fixture
def compare(log, monkeypatch):
    """Reads a log alone, then with helpers, and requires the same result."""

    def read(content=EVERY_KIND, name="app.jsonl", block_bytes=2**12, prepare=lambda helped: None):
        monkeypatch.setattr(json_lines, "BLOCK_BYTES", block_bytes)
        alone, alone_file = log.read(content, name, **SETTINGS)
        prepare(helped := Helped(monkeypatch))
        calls, file = log.read(content, name, **SETTINGS)
        assert calls.height
        assert_frame_equal(calls.drop("day"), alone.drop("day"))
        assert (facts(file), str(file.problem)) == (facts(alone_file), str(alone_file.problem))
        assert not running_helpers()
        return helped.blocks, file

    return read


@pytest.mark.parametrize("block_bytes", [2**12, 2**17], ids=["lists", "frames"])
def test_every_kind_of_row_reads_the_same_with_helpers(compare, block_bytes):
    blocks, file = compare(block_bytes=block_bytes)
    assert blocks >= 2
    assert file.lines["rejected"] == 9


def test_blocks_of_few_lines_are_shared_several_at_a_time_and_read_the_same(compare, monkeypatch):
    jobs, _ = compare(prepare=lambda _: monkeypatch.setattr(sifting, "_LINES_WORTH_A_JOB", 999))
    assert jobs >= 2


def test_a_killed_helper_loses_no_block(compare):
    def kill_at_first_answer(helped):
        helped.after_block = lambda: [child.kill() for child in running_helpers()]

    blocks, _ = compare(prepare=kill_at_first_answer)
    assert 1 <= blocks < 20


def test_a_full_temporary_folder_loses_no_block(compare, monkeypatch):
    monkeypatch.setattr(os, "pwrite", lambda tray, data, at: len(data) // 2)
    assert compare()[0] == 0


def test_a_log_is_read_where_no_helper_can_start(compare, monkeypatch):
    monkeypatch.setattr(sys, "executable", "no-such-python")
    assert compare()[0] == 0


def test_the_blocks_before_a_damaged_place_still_count(compare):
    whole = gzip.compress(as_lines(FLAT | {"id": os.urandom(40).hex()} for _ in range(2000)))
    blocks, file = compare(whole[: len(whole) // 2], "app.jsonl.gz")
    assert blocks
    assert file.problem


def many_logs(log):
    """Short logs of each kind, with a long one and a tiny one among them."""
    rows = [as_lines(FLAT | {"completion_tokens": n} for n in range(m, m + 9)) for m in range(40)]
    others = {
        "03.jsonl.gz": gzip.compress(rows[3] * 20, compresslevel=0),
        "07.json": json.dumps({"calls": [FLAT] * 9}, indent=2).encode(),
        "11.csv": b"finish_reason,model\n" + b"stop,m\n" * 200,
        "15.jsonl": EVERY_KIND,
        "19.jsonl": as_lines([FLAT]),
        "23.jsonl": rows[23].replace(b"\n", b"\r\n") + b'{"finish_reason": "st',
        "27.jsonl": rows[27] * 9,
        "31.jsonl": rows[31] + b"\0" * 99,
        "33.jsonl.gz": gzip.compress(rows[33] * 9, compresslevel=0)[:-9],
        "34.jsonl.gz": gzip.compress(rows[34] * 200),
        "35.jsonl": rows[35].rstrip(),
    }
    named = {f"{number:02}.a.jsonl": content for number, content in enumerate(rows)} | others
    return [log.write(content, name) for name, content in sorted(named.items())]


@pytest.fixture
def short_logs_are_small(monkeypatch):
    monkeypatch.setattr(json_lines, "BLOCK_BYTES", 2**13)
    monkeypatch.setattr(short_logs, "SHORT_BYTES", range(1, 2**15))


@pytest.mark.usefixtures("short_logs_are_small")
def test_short_logs_are_shared_and_read_the_same(log, monkeypatch):
    with mock.patch.object(short_logs, "SHORT_BYTES", range(0)):
        alone = read_logs(paths := many_logs(log))
    helped = Helped(monkeypatch)
    together = read_logs(paths)
    assert_frame_equal(together.calls, alone.calls)
    assert [*map(facts, together.files)] == [*map(facts, alone.files)]
    assert [file.file[-11:] for file in together.files if file.problem] == ["33.jsonl.gz"]
    helped.blocks = 0
    read_logs([path for path in paths if ".a." in path.name])
    assert helped.blocks >= 2
    assert not running_helpers()


@pytest.mark.usefixtures("short_logs_are_small")
def test_a_short_log_that_changes_before_its_turn_is_read_as_it_is_then(log, monkeypatch):
    paths = [log.write([FLAT | {"request_id": f"{n}"}] * 9, f"{n}.jsonl") for n in range(5)]
    read = LogReader.read

    def change_the_others(reader, *arguments, **options):
        file = read(reader, *arguments, **options)
        if file.file.endswith("0.jsonl"):
            paths[1].unlink()
            log.write([FLAT | {"request_id": "rewritten"}] * 5, "2.jsonl")
            log.write([FLAT | {"request_id": "3"}] * 200, "3.jsonl")
        return file

    Helped(monkeypatch)
    monkeypatch.setattr(LogReader, "read", change_the_others)
    counts = read_logs(paths).calls["request_id"].value_counts()
    assert dict(counts.rows()) == {"0": 9, "rewritten": 5, "3": 200, "4": 9}


def test_keys_that_only_a_helper_saw_are_offered(log, monkeypatch):
    Helped(monkeypatch)
    monkeypatch.setattr(json_lines, "BLOCK_BYTES", 2**11)
    offered, close = [], LogReader.close
    monkeypatch.setattr(LogReader, "close", lambda r: (offered.extend(r.other_keys()), close(r)))
    with mock.patch.object(sifting, "sift", side_effect=AssertionError):
        log.read([FLAT | {"job_id": "j1"}] * 9, request_key="jobb")
    assert "job_id" in offered


@pytest.mark.parametrize(
    ("size", "threads", "helpers"), [(2**23, "2", 1), (2**23, "1", 0), (2**10, "2", 0)]
)
def test_a_helper_stands_by_only_for_a_long_log_and_a_second_core(
    log, monkeypatch, size, threads, helpers
):
    monkeypatch.setenv("POLARS_MAX_THREADS", threads)
    with helper_process.standing_by([str(log.write(b"\n" * size))]):
        assert len(running_helpers()) == helpers
    assert not running_helpers()


@pytest.mark.parametrize(("files", "helpers"), [(5, 1), (3, 0)])
def test_a_helper_stands_by_for_a_folder_that_holds_enough(tmp_path, monkeypatch, files, helpers):
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")
    (tmp_path / "below").mkdir()
    for number in range(files):
        (tmp_path / f"below/{number}.jsonl").write_bytes(b"\n" * 2**20)
    with helper_process.standing_by([str(tmp_path)]):
        assert len(running_helpers()) == helpers


def test_a_helper_ends_when_its_command_is_killed():
    code = f"from {helper_process.__name__} import *; h = HelperProcess(); print(flush=1); input()"
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as command:
        command.stdout.readline()
        [helper] = running_helpers(command.pid)
        command.kill()
    deadline = time.monotonic() + 120
    while is_serving(helper) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_serving(helper)
