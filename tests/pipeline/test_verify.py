"""`substrate verify`, as a user meets it."""

import os
import textwrap
import threading
from pathlib import Path

import pytest

from substrate_pipeline import verify_logs
from substrate_pipeline.base.tables import InvalidTableError
from substrate_pipeline.calls.usage_samples import UsageSamples
from substrate_pipeline.store import memory
from tests.calls.helpers import FLAT, ROOT, as_lines, completion
from tests.chain.helpers import DECIDE, with_function

CHAIN = ROOT / "data" / "chain.toml"


@pytest.fixture
def verify(substrate):
    def run(content, *options):
        Path("app.jsonl").write_bytes(content if isinstance(content, bytes) else as_lines(content))
        return substrate("verify", "app.jsonl", *options)

    return run


def test_every_line_is_shown_and_a_bad_one_is_placed(verify):
    result = verify(as_lines([FLAT]) + b'\n{oops\n{"model', "--json").json
    kinds = ("call", "not_a_call", "rejected", "unfinished")
    assert result["lines"] == {"total": 4} | dict.fromkeys(kinds, 1)
    (finding,) = result["findings"]
    assert (finding["rule"], finding["file"], finding["line"]) == (
        "unreadable_line",
        "app.jsonl",
        3,
    )


def test_the_report_says_what_it_could_not_check(verify):
    text = verify([{"finish_reason": "stop"}] * 38, "--chain", CHAIN, "--verbose").stdout
    assert "38/38 passed" in text
    assert "a true rate of at least 93.35%" in text
    assert "38 calls with no provider named" in text
    assert "not checked, for lack of fields: over_budget, usage_inconsistent" in text
    assert "too few calls" in text
    assert "wrong_model not checked" in text


def test_the_sample_log_has_its_models_checked(substrate):
    log = ROOT / "data" / "logs" / "solve_history.jsonl"
    ran = substrate("verify", log, "--chain", CHAIN, "--strict")
    assert ran.returncode == 0
    assert "wrong_model not checked" not in ran.stdout


@pytest.mark.parametrize("content", [b"", [{"model": "gpt-4o", "latency_ms": 5}]])
def test_checking_nothing_is_an_error(verify, content):
    ran = verify(content, "--json", "--strict")
    assert (ran.returncode, ran.json["finding_counts"]["nothing_checked"]) == (1, 1)


@pytest.mark.parametrize("content", [b"hello\n", b"{oops", b"\x1f\x8b\0", b"\xff\xfe{\0"])
def test_a_file_that_cannot_be_read_gets_one_line(verify, content):
    ran = verify(content)
    assert (ran.returncode, ran.stderr.count("\n")) == (2, 1)
    assert "app.jsonl" in ran.stderr


def test_an_unknown_layout_is_read_once_the_hint_is_followed(verify):
    rows = [{"out": {"why": "stop"}}]
    refusal = verify(rows).stderr
    assert "Keys seen: out.why" in refusal
    hint = refusal.partition("substrate.toml: ")[2]
    Path("substrate.toml").write_text(hint.replace("path.to.key", "out.why"))
    assert verify(rows, "--json").json["finish_reasons"] == {"stop": 1}


@pytest.mark.parametrize(("model", "reason"), [("llama-3", "eos"), ('C:\\m "1"', 'e\n"\x7f é')])
def test_the_hints_for_allowing_a_reason_work_when_pasted(verify, model, reason):
    rows, config = [completion(reason, model=model)] * 2, Path("substrate.toml")
    message = verify(rows, "--json").json["findings"][0]["message"]
    tables = verify(rows).stdout.partition("substrate.toml:\n")[2].partition("\n\n")[0]
    assert tables.count("[[contracts]]") == 1
    before = '[[contracts]]\nmodel = "other"\n[sources.app]\nlogs = "app.jsonl"\n'
    for text in (message.partition("substrate.toml: ")[2], before + textwrap.dedent(tables)):
        config.write_text(text, encoding="utf-8")
        assert verify(rows, "--json").json["findings"] == []


@pytest.mark.parametrize(
    ("as_of", "day", "production"),
    [("2026-06-05", "2026-05-28", "wrong"), ("2026-05-20T12:00", "2026-05-20", "pending")],
)
def test_a_call_with_no_time_is_as_old_as_its_file(substrate, as_of, day, production):
    row = FLAT | {"ts": None, "request_id": "r", "attempt": 1, "finish_reason": "length"}
    Path("app.jsonl").write_bytes(as_lines([row | {"total_tokens": 1}]))
    os.utime("app.jsonl", (1780000000, 1780000000))
    result = substrate("verify", "app.jsonl", "--chain", CHAIN, "--as-of", as_of, "--json").json
    assert result["production"][production] == 1
    assert {finding["day"] for finding in result["findings"]} == {day}


def test_a_log_is_read_with_the_settings_of_its_source(verify):
    Path("substrate.toml").write_text('[sources.app]\nlogs = "*.jsonl"\nprovider = "vllm"\n')
    assert verify([completion("abort")], "--json").json["held_to"] == {"vllm": 1}


def test_one_unreadable_file_in_a_folder_is_a_finding_but_a_stray_is_not(substrate):
    Path("logs").mkdir()
    files = {"a.jsonl": as_lines([FLAT]), "b.jsonl": b"oops\n", "notes.json": b'{"by": "me"}'}
    for name, content in files.items():
        Path("logs", name).write_bytes(content)
    result = substrate("verify", "logs", "--json").json
    unread = [f["subject"] for f in result["findings"] if f["rule"] == "unreadable_input"]
    assert (result["calls"], unread) == (1, ["b.jsonl"])


def test_drift_is_reported(verify):
    later = FLAT | {"ts": "2026-05-07T09:00:00Z", "prompt_tokens": 2400}
    text = verify([FLAT] * 50 + [later] * 50).stdout
    assert "typical prompt length went from 1200 tokens to 2400 tokens" in text


def test_a_step_that_fails_beside_the_others_fails_the_whole(monkeypatch):
    def refuse(frame):
        raise InvalidTableError("wrong usage")

    monkeypatch.setattr(UsageSamples, "checked", refuse)
    with pytest.raises(InvalidTableError, match="wrong usage"):
        verify_logs(ROOT / "data" / "logs" / "solve_history.jsonl")


def test_the_users_function_runs_on_the_main_thread(verify, tmp_path):
    needs_it = "def decide(call):\n    import signal; signal.signal(signal.SIGUSR1, signal.SIG_DFL)"
    with_function(tmp_path, DECIDE.replace("def decide(call):", needs_it))
    ran = verify([FLAT | {"request_id": "r"}], "--chain", "chain.toml", "--json")
    assert (ran.json["chain"]["matched"], ran.json["finding_counts"]) == (1, {})


def test_calls_that_do_not_fit_in_memory_are_read_back_by_one_step_at_a_time(monkeypatch):
    log, threads, read = ROOT / "data" / "logs" / "solve_history.jsonl", set(), memory.Buckets.read
    expected = verify_logs(log)

    def noted(*arguments):
        threads.add(threading.current_thread())
        return read(*arguments)

    monkeypatch.setattr(memory, "ROWS_IN_MEMORY", 4)
    monkeypatch.setattr(memory.Buckets, "read", noted)
    assert verify_logs(log) == expected
    assert threads == {threading.main_thread()}
