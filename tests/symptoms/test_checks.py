"""Each check on its fault, and on the healthy traffic that looks like it."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl
import pytest

from substrate_pipeline import InputError, verify_logs
from substrate_pipeline.calls.prices import with_costs
from substrate_pipeline.catalog import all_rules
from substrate_pipeline.pipeline.source import days as batching
from substrate_pipeline.symptoms import observe
from substrate_pipeline.symptoms.symptom import Linking
from tests.support.logs import after, append, log_project
from tests.support.steps import read_logs, run_steps
from tests.symptoms.helpers import SCHEMA, TOOLS, attempts, exchange, flat, lines, loop, pair

LIMITED = {"error": "slow down", "status": 429, "retry_after": 30}
BAD = {"error": "Unknown parameter", "status": 400}
LONG = {"error": "context length exceeded", "status": 400}
DOWN = {"error": "down", "status": 503}
JSON_MODE = {"response_format": {"type": "json_object"}}
STRICT = {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}}
CUT = {"tool": ("save", '{"n'), "finish": "length", "attempt": 1}


def writes(count=8, every=20, read=lambda _: 0):
    cache = {"model": "claude-haiku-4-5", "prompt_tokens": 3000, "cache_write_tokens": 2000}
    return [flat(f"r{n}", n * every, cached_tokens=read(n), **cache) for n in range(count)]


def costing(usd, **fields):
    """Its list price is $0.0035."""
    return [flat("r", 0, cost_usd=usd, **fields)]


FAULTS = {
    "retried_too_early": [attempts((0, LIMITED), (5, {}))],
    "retried_in_vain": [
        attempts((0, BAD), (1, BAD)),
        attempts((0, LONG | {"prompt_chars": 9}), (1, LONG | {"prompt_chars": 9})),
    ],
    "retries_multiplied": [attempts((0, DOWN), (1, DOWN), (2, {"attempt": 1}))],
    "duplicate_call": [pair(0.2), pair(5, duration_ms=9000), pair(0.2, sent={"temperature": 0})],
    "agent_loop": [loop(), loop(count=10)],
    "invalid_tool_arguments": [
        [exchange("r", 0, tool=("save", "{n: 1}"))],
        [exchange("r", 0, tool=("save", '{"n": "1"}'), sent={"tools": TOOLS})],
        [exchange("r", 0, **CUT)],
    ],
    "invalid_json_answer": [
        [exchange("r", 0, "```json\n{}\n```", sent=JSON_MODE)],
        [exchange("r", 0, "{}", sent=STRICT)],
    ],
    "cache_not_read": [writes(), writes(60, read=lambda n: 900 * (n < 20))],
    "cost_mismatch": [costing(3.5), costing(0.0045, cached_tokens=800)],
}
HEALTHY = {
    "waited": attempts((0, LIMITED), (30, {})),
    "another model at once": attempts((0, LIMITED), (1, {"model": "gpt-4.1"})),
    "another region at once": attempts((0, LIMITED | {"region": "a"}), (1, {"region": "b"})),
    "a fallback after a 400": attempts((0, BAD), (1, BAD | {"model": "gpt-4.1"})),
    "a refreshed key": attempts((0, {"error": "expired", "status": 401}), (1, {})),
    "a shortened prompt": attempts(
        (0, LONG | {"prompt_chars": 9}), (1, LONG | {"prompt_chars": 5})
    ),
    "a prompt of unknown length": attempts((0, LONG), (1, LONG)),
    "a lower budget": attempts((0, BAD | {"max_tokens": 9}), (1, BAD | {"max_tokens": 5})),
    "an outage": attempts((0, DOWN), (1, DOWN), (2, DOWN)),
    "a fallback's own counter": attempts((0, DOWN), (1, DOWN), (2, {"attempt": 1, "model": "o3"})),
    "asked again later": pair(5),
    "asked again once answered": pair(0.5, duration_ms=200),
    "sampling": pair(0.2, sent={"temperature": 0.8}),
    "sampling by default": [exchange(str(n), n / 100) for n in range(5)],
    "two seeds": [exchange(str(n), 0, sent={"seed": n}) for n in range(2)],
    "two users": [exchange(str(n), 0, sent={"user": n}) for n in range(2)],
    "hidden prompts": pair(0.2, prompt="redacted-by-litellm"),
    "a few repeats": loop(count=9),
    "polling by name": loop(tool="get_job_status"),
    "polling by pace": loop(every=60),
    "changing results": loop(prompt=lambda n: f"{n}% done"),
    "many sessions": loop(session_id=str),
    "a cut call, retried": [exchange("r", 0, **CUT), exchange("r", 5, attempt=2)],
    "a cut call, unlinked": [exchange("r", 0, **CUT | {"attempt": None})],
    "no arguments": [exchange("r", 0, tool=("now", ""))],
    "good JSON": [exchange("r", 0, '{"n": 1}', sent=STRICT)],
    "a tool call in JSON mode": [exchange("r", 0, tool=("save", "{}"), sent=JSON_MODE)],
    "a filtered answer": [exchange("r", 0, "No.", finish="content_filter", sent=JSON_MODE)],
    "an answer that the logger cut": [exchange("r", 0, '{"n": "a...', sent=JSON_MODE)],
    "a cold cache": writes(every=600),
    "a fan-out": writes(every=0.01),
    "new sessions among old": writes(60, read=lambda n: 900 * (n % 10 == 9)),
    "a discount": costing(0.0028),
    "a batch": costing(0.00175),
    "a priority tier": costing(0.007),
    "a tool's fee": costing(0.0135),
    "an unknown model": costing(3.5, model="ours"),
}


CASES = {f"{rule} {n}": rows for rule in FAULTS for n, rows in enumerate(FAULTS[rule])} | HEALTHY


def set_apart(row, name, days):
    """A case's row with ids and a day that no other case has."""
    moved = {"ts": (datetime.fromisoformat(row["ts"]) - timedelta(days)).isoformat()}
    moved |= {key: f"{name} {row[key]}" for key in ("request_id", "session_id") if key in row}
    if response := row.get("response"):
        moved["response"] = response | {"id": f"{response['id']}-{days}"}
    return row | moved


@pytest.fixture(scope="module")
def all_cases(tmp_path_factory):
    """What `verify` says of a folder with a log for each case."""
    folder = tmp_path_factory.mktemp("cases")
    for days, (name, rows) in enumerate(CASES.items()):
        append(folder / f"{name}.jsonl", lines(set_apart(row, name, days) for row in rows))
    result = verify_logs(folder)
    assert result["calls"] == sum(map(len, CASES.values()))
    return result


def found_in(result, name):
    # The cases' days differ from each other, which is drift.
    findings = (f for f in result["findings"] if f["rule"] != "drift")
    return [(f["rule"], f["severity"]) for f in findings if Path(f["file"]).stem == name]


@pytest.mark.parametrize("name", [name for name in CASES if name not in HEALTHY])
def test_a_fault_gives_one_warning(all_cases, name):
    rule = name.split()[0]
    assert found_in(all_cases, name) == [(rule, "warning")]
    assert all_cases["checks"][rule]["checked"]


@pytest.mark.parametrize("name", HEALTHY)
def test_its_healthy_look_alike_gives_none(all_cases, name):
    assert found_in(all_cases, name) == []


def test_a_log_without_the_evidence_is_not_checked(verified):
    checks = verified([flat(None, 0)])["checks"]
    tested_apart = {"calls_failed", "context_growth", "empty_answer", "prompt_truncated"}
    symptoms = {name for name, rule in all_rules().items() if rule.lane == "symptoms"}
    assert FAULTS.keys() == symptoms - tested_apart
    assert {checks[rule]["checked"] for rule in FAULTS} == {0}


@pytest.mark.parametrize("rows_per_batch", [1, 1000])
def test_a_loop_and_a_duplicate_across_midnight_and_two_files(
    tmp_path, monkeypatch, rows_per_batch
):
    monkeypatch.setattr(batching, "ROWS_PER_BATCH", rows_per_batch)
    midnight, project = 12 * 3600, log_project(tmp_path)
    rows = loop(start=midnight - 18)
    append(tmp_path / "logs/1.jsonl", lines([*rows[:6], exchange("a", midnight - 0.1, attempt=1)]))
    assert run_steps(project, after(hours=12)).finding_counts == {}
    append(tmp_path / "logs/2.jsonl", lines([exchange("b", midnight + 0.1), *rows[6:]]))
    [source] = run_steps(project, after(hours=13)).sources
    whole = verify_logs(tmp_path / "logs")
    assert source.finding_counts == {"agent_loop": 1, "duplicate_call": 1}
    assert source.totals.as_json()["incidents"] == whole["incidents"]
    assert whole["cost"]["wasted_usd"] == pytest.approx(12 * 0.0035)


def test_a_check_of_ones_own_and_the_levels(verified):
    own = '[[checks]]\nname = "Dear"\nwhen = "cost_usd > 0.003"\nmessage = "Over {budget}"\n'
    rows = [*pair(0.2), flat("cheap", 9, prompt_tokens=1)]
    assert verified(rows, own)["finding_counts"] == {"dear": 2, "duplicate_call": 1}
    result = verified(rows, own + '[rules]\ndear = "Error"\nduplicate_call = "off"')
    assert (result["unwaived"], result["rules_off"]) == (
        {"error": 2, "warning": 0},
        ["duplicate_call"],
    )
    assert [incident["summary"] for incident in result["incidents"]] == ["Over {budget}"]


@pytest.mark.parametrize(
    ("config", "problem"),
    [
        ('[rules]\nagent_lop = "off"', "did you mean `agent_loop`"),
        ('[rules]\nagent_loop = "loud"', "'error', 'warning' or 'off'"),
        ('checks = [{name = "drift", when = "failed", message = "m"}]', "another rule"),
        ('checks = [{name = "a", when = "max_tokens", message = "m"}]', "no condition"),
        ('checks = [{name = "a", when = "tries > 1", message = "m"}]', "only within a chain"),
        ('checks = [{name = "a", when = "cast(model as int) > 1", message = "m"}]', "`a` failed"),
    ],
)
def test_a_mistake_in_them_is_named(verified, config, problem):
    with pytest.raises(InputError, match=problem):
        verified([flat("r", 0)], config)


def test_levels_reach_stored_verdicts_closed_days_and_their_history(tmp_path):
    append(tmp_path / "logs/a.jsonl", lines([*pair(0.2, attempt=1), flat("late", 30 * 86400)]))
    run_steps(log_project(tmp_path), as_of := after(days=30))
    project = log_project(tmp_path, '[rules]\nduplicate_call = "error"\ndrift = "off"')
    overview = run_steps(project, as_of)
    assert overview.sources[0].totals.unwaived.error == 1
    assert overview.rules_off == ["drift"]


def test_a_chain_can_retry_invalid_json(verified, tmp_path):
    rule = 'when = "json_answer != \'valid\'"\nset = { decision = "retry" }\nmax_attempts = 2'
    (tmp_path / "chain.toml").write_text(f"[[after]]\n{rule}")
    rows = [exchange("r", 0, "no", sent=JSON_MODE, attempt=1), exchange("plain", 9, attempt=1)]
    result = verified(rows, chain=tmp_path / "chain.toml", finished=True)
    assert result["finding_counts"] == {"invalid_json_answer": 1, "missed_retry": 1}
    assert result["production"]["as_expected"] == 1
    assert result["cost"]["wasted_usd"] == 0.0035


def test_each_reported_symptom_is_found_on_its_bad_requests_only(corpus):
    folder = corpus / "logs/symptoms"
    for name, entry in json.loads((folder / "manifest.json").read_text()).items():
        calls = with_costs(read_logs([folder / name]).calls, ()).with_columns(is_own=True)
        findings = pl.concat(each.findings for each in observe(calls, Linking(False, {}), ()))
        assert entry["rule"] in findings["rule"], name
        assert findings["request_id"].str.starts_with("bad").all(), name
