"""What could not be read or checked is said once, and gives nothing away."""

import gzip
import json
import sys
import tracemalloc

import pytest

from substrate_pipeline import InputError, verify_logs
from substrate_pipeline.base.masking import masked
from substrate_pipeline.cli import progress_bar
from substrate_pipeline.logs import reader
from substrate_pipeline.logs.files import json_lines
from tests.calls.helpers import FLAT, as_lines
from tests.support.logs import after, append, call, log_project
from tests.support.steps import run_steps

SILENT = [{"model": "m", "prompt_tokens": 3, "completion_tokens": n} for n in range(1, 31)]
CALLS = [FLAT | {"prompt_tokens": n} for n in range(1, 6)]
RENAMED = {"llm": {"why": "stop", "tok_in": 5, "tok_out": 2}}
EVENT = {"level": "info", "msg": "saved"}


def test_a_log_with_no_finish_reasons_gets_its_totals_and_no_finding(log):
    result = verify_logs(log.write(SILENT))
    assert (result["finding_counts"], result["input_tokens"]) == ({}, 90)


def test_one_row_of_a_providers_counts_gets_no_finding_either(log):
    row = {"usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 3}}
    assert verify_logs(log.write([row]))["finding_counts"] == {}


def test_a_log_of_nothing_but_failures_is_an_error(log):
    (finding,) = verify_logs(log.write([{"model": "m", "error": "Timed out"}]))["findings"]
    assert (finding["rule"], finding["severity"]) == ("calls_failed", "error")


def test_a_text_log_with_no_pairs_is_refused(log):
    with pytest.raises(InputError, match="plain text"):
        verify_logs(log.write(b"INFO the model stopped after 20 tokens\n", "app.log"))


def test_an_input_count_that_was_not_found_is_not_shown_as_zero(log, substrate):
    path = log.write([{"model": "m", "tokens": {"read": 20, "output": 5}}])
    assert "Tokens      5 out\n" in substrate("verify", path).stdout
    assert verify_logs(path)["input_tokens"] is None


def test_a_refusal_takes_no_row_of_values_for_the_headings(log):
    with pytest.raises(InputError, match="Keys seen: who, what"):
        verify_logs(log.write(b"who,what\nsecret,succeeded\nx,y\n", "app.csv"))


def test_a_refusal_looks_into_events_that_share_an_envelope(log):
    with pytest.raises(InputError, match=r'finish_reason = "part\.why"'):
        verify_logs(log.write([{"part": {"step": 1}}, {"part": {"why": "stop"}}]))


def test_beside_another_log_it_gets_one_warning(log):
    result = verify_logs([log.write(SILENT), log.write(CALLS, "other.jsonl")])
    assert result["finding_counts"] == {"missing_finish_reason": 1}
    assert "30 of the calls" in result["findings"][0]["message"]


def test_where_other_calls_have_a_reason_each_without_one_is_a_finding(log):
    result = verify_logs(
        log.write([FLAT, *(FLAT | row | {"finish_reason": None} for row in SILENT)])
    )
    assert result["finding_counts"] == {"missing_finish_reason": 30}


@pytest.mark.parametrize(
    ("rows", "severities"),
    [
        (CALLS + [RENAMED] * 2000, ["error"]),
        (CALLS + [RENAMED | EVENT] * 20, ["error"]),
        ([*CALLS, RENAMED, FLAT] + [RENAMED] * 20, ["error"]),
        (CALLS + [{"a": 1}] * 20, ["warning"]),
        (CALLS + [RENAMED] * 19, []),
        (CALLS + [EVENT | {"cpu_usage": 1, "token": "t", "finished": True}] * 2000, []),
        ([row for each in CALLS for row in (each, *[{"a": 1}] * 400)], []),
        (CALLS + [RENAMED] * 2000 + CALLS, []),
    ],
)
def test_calls_that_give_way_to_unknown_rows(log, rows, severities):
    findings = verify_logs(log.write(rows))["findings"]
    assert [(f["rule"], f["severity"], f["line"]) for f in findings] == [
        ("unrecognised_lines", severity, 6) for severity in severities
    ]


def test_unknown_rows_add_up_over_nights_until_they_are_mapped(tmp_path):
    def night(*lines, settings=""):
        append(tmp_path / "logs" / "app.jsonl", *lines)
        return run_steps(log_project(tmp_path, settings), after(hours=1)).sources[0].finding_counts

    unknown = [json.dumps(RENAMED) + "\n"] * 15
    assert night(call("a"), *unknown) == {}
    assert night(*unknown) == {"unrecognised_lines": 1}
    assert night(settings='formats.mine.fields = { finish_reason = "llm.why" }') == {}


def test_the_mapping_that_a_refusal_suggests_reads_every_item(log, tmp_path, monkeypatch):
    monkeypatch.setattr("substrate_pipeline.logs.mapping.Sampler.sample", lambda *_: [])
    runs = [RENAMED | {"prompt": "my secret", "by": {"ann@example.org": 1}}] * 3
    with pytest.raises(InputError) as refusal:
        verify_logs(path := log.write([{"runs": runs}]))
    assert not any(value in str(refusal.value) for value in ("secret", "example.org"))
    (config := tmp_path / "substrate.toml").write_text(str(refusal.value).split("toml: ")[1])
    result = verify_logs(path, config=config)
    assert (result["sampled"], result["input_tokens"], result["output_tokens"]) == (3, 15, 6)


def test_other_files_in_a_folder_of_logs_raise_nothing(log, tmp_path):
    log.write(CALLS)
    log.write(b"Logs of the {gateway}.\n", "README.txt")
    log.write("notes".encode("utf-16"), "notes.txt")
    log.write(b"model_list:\n- model_name: fast\n", "config.yaml")
    result = verify_logs(tmp_path)
    assert (result["calls"], result["finding_counts"]) == (5, {})


SECRET = "Zq8vN3kLw5Xr7Tb2Yc4Hd6Jf"


def test_a_key_in_an_error_is_not_stored(log):
    errors = [
        f"Incorrect API key provided: sk-proj-{SECRET}.",
        f"401 with Authorization: Bearer {SECRET}",
        f"POST /v1/models/m:generateContent?key=AIza{SECRET} failed",
        f"headers={{'x-api-key': '{SECRET}'}}",
        f'{{\\"api_key\\": \\"{SECRET}\\"}}',
        f"cannot reach https://bob:{SECRET}@proxy",
        f"bad token eyJhbGciOiJIUzI1NiJ9.{SECRET}.x",
        f"The key `{SECRET}` has expired",
        f"key gsk_{SECRET} is revoked",
        "x" * 185 + f" sk-{SECRET}",
    ]
    stored = log.calls([{"model": "m", "error": error} for error in errors])["error"]
    assert len(stored) == len(errors)
    assert [text for text in stored if SECRET[:6] in text or "…" not in text] == []


@pytest.mark.parametrize(
    "error",
    [
        "max_tokens: 128000 is more than the limit of 8192 tokens",
        "Invalid API key provided",
        "Basic authentication is not supported",
        "task-scheduler-timeout after 30 s, request req_011CStqNVgnpUWr5a1ihYAWa",
    ],
)
def test_other_errors_stay_as_they_are(error):
    assert masked(error) == error


NO_CALLS = {
    "blank.jsonl.gz": lambda: gzip.compress(b"\n" * 2**22),
    "text.log": lambda: b"the quick brown fox jumps over the lazy dog\n" * 40_000,
    "text.jsonl": lambda: b"the quick brown fox jumps over the lazy dog\n" * 40_000,
    "events.jsonl": lambda: as_lines([EVENT]) * 50_000,
}


@pytest.mark.parametrize("name", NO_CALLS)
def test_memory_stays_flat_on_lines_that_are_no_calls(log, monkeypatch, name):
    monkeypatch.setattr(json_lines, "BLOCK_BYTES", 2**14)
    monkeypatch.setattr(reader, "MOST_REJECTS", 100)
    monkeypatch.setattr("substrate_pipeline.logs.mapping.BYTES_SAMPLED", 2**14)
    path = log.write(NO_CALLS[name](), name)
    log.read([FLAT])
    monkeypatch.setattr(log, "write", lambda *_: path)
    tracemalloc.start()
    _, file = log.read(None)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert file.lines.total() >= 40_000
    assert peak < 3 * 2**20


def test_a_line_of_millions_of_empty_objects_is_not_built(log):
    crowded = b'{"model": "m", "a": [' + b"{}," * 2_000_000 + b"{}]}\n"
    quoted = as_lines([FLAT | {"prompt": "{}" * 2_000_000}])
    calls, file = log.read(crowded + quoted)
    assert calls["line"].to_list() == [2]
    assert ["millions of tiny objects" in reject.reason for reject in file.rejects] == [True]


def test_aliases_in_yaml_cannot_multiply(log):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    _, file = log.read("\n".join(["a0: &a0 [{model: m}]", *levels]).encode(), "a.yaml")
    assert ["aliases repeat" in reject.reason for reject in file.rejects] == [True]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_terminal_shows_how_far_reading_has_come(log, substrate, monkeypatch, is_terminal):
    monkeypatch.setattr(progress_bar, "SECONDS_BEFORE_A_BAR", 0)
    monkeypatch.setattr(json_lines, "BLOCK_BYTES", 2**14)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    # Longer than what is read ahead, or the first report could be of all of it.
    lines = as_lines([FLAT | {"note": "n" * 1000}]) * 2000
    ran = substrate("verify", log.write(gzip.compress(lines, compresslevel=0), "a.gz"), "--json")
    assert ran.json["calls"] == 2000
    assert ("% of " in ran.stderr, ran.stderr.endswith("\x1b[K")) == (is_terminal, is_terminal)
