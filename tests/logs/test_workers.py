"""Worker processes save time, and change nothing else."""

import gzip
import json
import multiprocessing
import os
import subprocess
import sys
from operator import attrgetter

import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal

from substrate_pipeline.logs import workers
from substrate_pipeline.logs.files import json_lines
from substrate_pipeline.logs.reader import LogReader
from tests.calls.helpers import FLAT, SAMPLES, as_lines, completion, read_logs
from tests.support.steps import read_source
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


class Helped:
    """Makes every log long enough for two workers, and counts the blocks that they read."""

    def __init__(self, patch):
        self.blocks, self.after_block = 0, lambda: None
        finished = workers.Workers._finished

        def count(pool, block):
            if block in pool._begun and not pool._begun[block][0].exception():
                self.blocks += 1
                self.after_block()
            return finished(pool, block)

        patch.setattr(workers, "BYTES_BEFORE_HELP", -1)
        patch.setattr(pl, "thread_pool_size", lambda: 2)
        patch.setattr(workers.Workers, "_finished", count)


@pytest.fixture
def compare(log, monkeypatch):
    """Reads a log alone, then with workers, and requires the same result."""

    def read(content=EVERY_KIND, name="app.jsonl", prepare=lambda helped: None):
        monkeypatch.setattr(json_lines, "BLOCK_BYTES", 2**12)
        alone, alone_file = log.read(content, name, **SETTINGS)
        prepare(helped := Helped(monkeypatch))
        calls, file = log.read(content, name, **SETTINGS)
        assert calls.height
        assert_frame_equal(calls.drop("day"), alone.drop("day"))
        assert (facts(file), str(file.problem)) == (facts(alone_file), str(alone_file.problem))
        assert not multiprocessing.active_children()
        return helped.blocks, file

    return read


def test_every_kind_of_row_reads_the_same_with_workers(compare):
    blocks, file = compare()
    assert blocks >= 40
    assert file.lines["rejected"] == 9


def test_a_killed_worker_loses_no_block(compare):
    def kill_at_first_answer(helped):
        helped.after_block = lambda: [it.kill() for it in multiprocessing.active_children()]

    blocks, _ = compare(prepare=kill_at_first_answer)
    assert 1 <= blocks < 20


def test_a_log_is_read_where_the_workers_cannot_all_start(compare, monkeypatch):
    forks = [os.fork]

    def fork_once():
        if not forks:
            raise BlockingIOError
        return forks.pop()()

    monkeypatch.setattr(os, "fork", fork_once)
    assert compare()[0] == 0


def test_a_block_that_is_too_long_to_hand_over_is_read_here(compare, monkeypatch):
    monkeypatch.setattr(workers, "_TRAY_BYTES", 2**13)
    long = as_lines([FLAT | {"preview": "x" * 2**13}])
    assert compare(as_lines([FLAT] * 99) + long + as_lines([FLAT] * 99))[0] >= 4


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


def test_short_logs_are_shared_and_read_the_same(log, monkeypatch):
    monkeypatch.setattr(json_lines, "BLOCK_BYTES", 2**13)
    alone = read_logs(paths := many_logs(log))
    helped = Helped(monkeypatch)
    together = read_logs(paths)
    assert_frame_equal(together.calls, alone.calls)
    assert [*map(facts, together.files)] == [*map(facts, alone.files)]
    assert [file.file[-11:] for file in together.files if file.problem] == ["33.jsonl.gz"]
    assert helped.blocks >= 40


def test_a_short_log_that_changes_before_its_turn_is_read_as_it_is_then(log, monkeypatch):
    paths = [log.write([FLAT | {"request_id": f"{n}"}] * 9, f"{n}.jsonl") for n in range(5)]
    read = LogReader.read

    def change_the_others(reader, *arguments, **options):
        file = read(reader, *arguments, **options)
        if file.file.endswith("1.jsonl"):
            paths[4].unlink()
            log.write([FLAT | {"request_id": "rewritten"}] * 5, "2.jsonl")
            log.write([FLAT | {"request_id": "3"}] * 200, "3.jsonl")
        return file

    Helped(monkeypatch)
    monkeypatch.setattr(LogReader, "read", change_the_others)
    counts = read_logs(paths).calls["request_id"].value_counts()
    assert dict(counts.rows()) == {"0": 9, "1": 9, "rewritten": 5, "3": 200}


def test_keys_that_only_a_worker_saw_are_offered(log, monkeypatch):
    helped = Helped(monkeypatch)
    offered, close = [], LogReader.close
    monkeypatch.setattr(LogReader, "close", lambda r: (offered.extend(r.other_keys()), close(r)))
    log.read([FLAT | {"job_id": "j1"}] * 9, request_key="jobb")
    assert (helped.blocks, "job_id" in offered) == (1, True)


def test_a_rare_error_that_only_a_worker_saw_is_mapped(log, monkeypatch):
    Helped(monkeypatch)
    monkeypatch.setattr(json_lines, "BLOCK_BYTES", 2**12)
    monkeypatch.setattr("substrate_pipeline.logs.mapping.BYTES_SAMPLED", 2**11)
    rows = [{"engine": "gpt-4o", "tok_in": 900 + n, "tok_out": 1 + n % 70} for n in range(2000)]
    rows[777] = {"engine": "gpt-4o", "llm_err": "Request timed out"}
    calls, _ = read_source(log.write(rows))
    assert calls.drop_nulls("error")["line"].to_list() == [778]


def test_a_script_runs_once_and_its_workers_end_when_it_is_killed(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "from substrate_pipeline.logs import workers as w\n"
        "w.BYTES_BEFORE_HELP = -1\n"
        "pool = w.Workers(repr)\n"
        "print(len(list(pool.map([w.Block(b'a', 1, 1)]))), flush=True)\n"
        "input()\n"
    )
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    two_cores = os.environ | {"POLARS_MAX_THREADS": "2"}
    with subprocess.Popen([sys.executable, script], **pipes, env=two_cores) as command:
        assert command.stdout.readline() == b"1\n"
        children = psutil.Process(command.pid).children()
        command.kill()
        # The pipe closes once the last process that holds it has ended.
        assert (len(children), command.stdout.read()) == (2, b"")
