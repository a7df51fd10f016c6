import gzip
import json

import pytest

from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.logs.files import json_lines
from substrate_pipeline.logs.reader import LogReader
from substrate_pipeline.project import Project
from substrate_pipeline.store import memory
from tests.support.logs import NOON, after, append, call, log_project, table, truncated
from tests.support.steps import due, read_logs, run_steps


@pytest.fixture
def log(tmp_path):
    return tmp_path / "logs" / "app.jsonl"


@pytest.fixture
def night(tmp_path):
    def run(settings="", **span):
        return run_steps(log_project(tmp_path, settings), after(**span or {"hours": 1})).sources[0]

    return run


def test_an_append_reads_only_the_new_lines_and_rewrites_only_their_day(
    tmp_path, log, night, monkeypatch
):
    append(log, call("old", after(days=-5)), call("middle", after(days=-2)), call("a"))
    night()
    stamps = {path: path.stat().st_mtime_ns for path in (tmp_path / "store").rglob("*03-05.*")}
    read, readings = LogReader.read, []
    monkeypatch.setattr(
        LogReader, "read", lambda *a, **k: readings.append(read(*a, **k)) or readings[-1]
    )
    append(log, call("b"))

    assert night().totals.calls == 4
    assert [(it.was_resumed, sum(it.continues.lines.values())) for it in readings] == [(True, 3)]
    assert table(tmp_path / "store", "call_fixtures")["line"].to_list() == [1, 2, 3, 4]
    assert len(stamps) == 3
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in stamps.items())


def test_touching_a_log_makes_nothing_due(tmp_path, log):
    append(log, call("a"))
    run_steps(log_project(tmp_path), NOON)
    log.touch()
    assert due(log_project(tmp_path), NOON) == []


def test_the_store_holds_what_verify_reads_even_when_it_spills(tmp_path, log, night, monkeypatch):
    monkeypatch.setattr(json_lines, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(memory, "ROWS_IN_MEMORY", 8)
    append(log, *(call(n % 17, after(days=-(n % 17 % 3))) for n in range(40)), call("x", None))
    night()
    stored = (
        table(tmp_path / "store", "call_fixtures").drop("source", "day", "file_id").sort("line")
    )
    assert stored.height == 41
    assert stored.equals(read_logs([log]).calls.select(stored.columns).sort("line"))


@pytest.mark.parametrize(
    ("first", "last"),
    [
        (
            {"type": "message_start", "message": {"id": "m1", "usage": {"input_tokens": 7}}},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        ),
        (
            {"model": "m", "done": False, "response": "Hel"},
            {"model": "m", "done": True, "done_reason": "stop", "prompt_eval_count": 7},
        ),
    ],
)
def test_a_stream_split_over_two_nights_completes_one_call(log, night, first, last):
    append(log, json.dumps(first) + "\n")
    assert "missing_finish_reason" in night().finding_counts
    append(log, json.dumps(last) + "\n")
    summary = night(days=1).totals
    assert (summary.calls, summary.input_tokens) == (1, 7)
    assert [finding.subject for finding in summary.findings] == ["chain"]  # It links no attempts.


@pytest.mark.parametrize(
    ("at", "expected"), [(after(hours=12, seconds=5), {}), (None, {"missed_retry": 1})]
)
def test_a_retry_may_come_after_midnight_in_the_next_file_and_run(log, night, at, expected):
    append(log, truncated("r", after(hours=11, minutes=59)))
    assert night(hours=12).totals.production.pending == 1
    log.rename(log.with_suffix(".jsonl.1"))
    append(log, call("r", at, attempt=2, max_tokens=400) if at else call("other"))
    assert night(hours=13).finding_counts == expected


def test_a_new_mapping_replaces_the_earlier_reading(tmp_path, log, night):
    append(
        log,
        json.dumps({"prompt_tokens": 3, "why": "eos", "when": "2026-03-01", "ref": "x"}) + "\n",
    )
    assert night().totals.sampled == 0
    fields = 'finish_reason = "why"\ntime = "when"\nid = "ref"\ninput_tokens = "prompt_tokens"'
    summary = night(f"[formats.mine.fields]\n{fields}").totals
    assert (summary.calls, summary.sampled) == (1, 1)
    assert table(tmp_path / "store", "chain_verdicts")["day"].cast(str).to_list() == ["2026-03-01"]


def test_a_named_file_brings_its_rotated_siblings(tmp_path, log):
    append(log, call("new"))
    log.with_name("app.jsonl.1.gz").write_bytes(gzip.compress(call("old").encode()))
    append(log.with_name("app.jsonl.bak"), call("unrelated"))
    project = Project.open(tmp_path / "store", logs={"app": str(log)})
    assert run_steps(project, NOON).sources[0].totals.calls == 2


def test_a_bad_line_is_open_until_it_is_repaired(log, night):
    append(log, call("a"), "{oops\n")
    [finding] = night().findings
    assert (finding.rule, finding.file, finding.line) == ("unreadable_line", str(log), 2)
    log.rename(rotated := log.with_suffix(".jsonl.1"))
    assert [finding.file for finding in night().findings] == [str(rotated)]
    rotated.write_text(call("a") + call("b"))
    repaired = night()
    assert (repaired.status, repaired.totals.calls) == ("clean", 2)


def test_calls_outlive_their_logs_and_the_missing_logs_are_a_finding(log, night):
    append(log, call("a"))
    night()
    log.unlink()
    verdict = night()
    assert (verdict.totals.calls, verdict.finding_counts) == (1, {"unreadable_input": 1})


def test_a_deleted_day_is_read_again_or_else_named(tmp_path, log, night):
    append(log, call("a"), call("b"))
    night()
    day = log_project(tmp_path).partition("source", "app").path(CallFixtures, "2026-03-10")
    day.unlink()
    assert night().totals.calls == 2
    day.unlink()
    log.write_text(call("b"))
    [finding] = night().findings
    assert (finding.file, finding.rule) == (str(day), "unreadable_input")
    assert "no longer hold 1 of its calls" in finding.message
    append(log, call("c", after(days=1)))
    assert night(days=1).finding_counts == {"unreadable_input": 1}


def test_a_loop_of_links_is_a_finding_and_the_other_files_are_read(log, night):
    append(log, call("a"))
    log.with_name("loop.jsonl").symlink_to("loop.jsonl")
    verdict = night()
    assert (verdict.totals.calls, verdict.finding_counts) == (1, {"unreadable_input": 1})
