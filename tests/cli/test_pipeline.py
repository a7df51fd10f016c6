import json
import shutil
import subprocess
import sys
import tomllib
from xml.etree import ElementTree

import pytest

from substrate_pipeline.project import Project
from tests.support.logs import DATA, append, call, table
from tests.support.steps import run_steps

CLEAN, BUGGY = (DATA / f"logs/solve_history{name}.jsonl" for name in ("", "_buggy"))
NOTHING = {"sources": [], "plans": []}


def without_what_is_new(result):
    keys = {"materialized", "since_last_run", "new", "new_errors"}
    return json.loads(
        json.dumps(result), object_hook=lambda it: {k: it[k] for k in it.keys() - keys}
    )


@pytest.mark.usefixtures("without_dagster")
def test_the_real_corpus_is_audited_once_and_the_most_harmful_comes_first(
    substrate, corpus, tmp_path
):
    live = corpus / "logs/live"
    inputs = ("--logs", live / "solve_history.jsonl", "--chain", live / "chain.toml")
    first = substrate("run", *inputs, "--plans", corpus / "plans", "--json").json
    assert (len(first["audits"]), len(first["materialized"]["plans"])) == (28, 14)
    assert table(tmp_path / ".substrate", "call_fixtures").height == 102
    for audit in first["audits"]:
        name = f"{audit['prior_version']}-to-{audit['current_version']}.json"
        expected = json.loads((corpus / "expected/peer-audit" / name).read_text())
        assert audit["summary"] == expected[audit["plan"]]["summary"]
    second = substrate("run", *inputs, "--plans", corpus / "plans", "--json").json
    assert (first["since_last_run"]["new"], second["since_last_run"]["new"]) == (
        first["unwaived"],
        {"error": 0, "warning": 0},
    )
    assert second["materialized"] == NOTHING
    assert without_what_is_new(second) == without_what_is_new(first)

    incidents = [it for it in first["incidents"] if it["lane"] == "plan"]
    assert incidents[0]["example"]["message"].startswith("risk band doom → viable is unearned")
    rules = [it["rules"] for it in incidents]
    assert rules.index(["signal_lost"]) > max(
        place for place, names in enumerate(rules) if "failing_gate_removed" in names
    )
    for it in incidents:
        assert not ("was lost" in it["summary"] and "was rewritten" in it["example"]["message"])


@pytest.mark.usefixtures("without_dagster")
def test_a_stored_source_reads_as_verify_prints_it(substrate):
    options = ("--chain", DATA / "chain.toml", "--as-of", "2026-12-26", "--json")
    stored = substrate("run", "--logs", f"app={BUGGY}", *options).json["sources"]["app"]
    verified = substrate("verify", BUGGY, *options).json
    for result in (stored, verified):
        result["findings"].sort(key=lambda finding: (finding["line"], finding["rule"]))
    shared = verified.keys() - {"stale_waivers", "rules_off", "chain_file"}
    assert {key: stored[key] for key in shared} == {key: verified[key] for key in shared}


@pytest.mark.usefixtures("without_dagster")
def test_from_init_to_a_strict_gate(substrate, tmp_path):
    shutil.copy(BUGGY, tmp_path / "app.jsonl")
    shutil.copytree(DATA / "plans", tmp_path / "plans")
    substrate("init", "--logs", "app.jsonl", "--plans", "plans")
    gate = ("run", "--strict", "--as-of", "2026-12-26")
    assert substrate(*gate).returncode == 1
    assert "Added 41 waivers to waivers.toml" in substrate("baseline").stdout
    assert substrate(*gate).returncode == 0

    append(tmp_path / "app.jsonl", call("new", None, finish_reason="eos"))
    ran = substrate(*gate)
    assert ran.returncode == 1
    assert "Next:   substrate why --source app\n" in ran.stdout
    assert "because   1 new call from `app.jsonl`" in substrate("why", "--source", "app").stdout
    followed = substrate("why", "--source", "app", "--request", "req-a6ef0b0470e5").stdout
    assert "length_escalation: decision = retry, next_max_tokens = 96" in followed
    substrate("report", "--out", "junit.xml", "--as-of", "2026-12-26")
    assert len(ElementTree.parse(tmp_path / "junit.xml").findall(".//failure")) == 1


def test_bad_inputs_stop_no_other_and_one_plan_can_run_alone(substrate, tmp_path):
    for version in ("v1", "v2", "v3"):
        shutil.copytree(DATA / "plans" / version / "school_meals", f"plans/{version}/meals")
    (tmp_path / "plans/v3/meals/parameters.json").write_text('{"sha256": "b9d6"}')
    append(tmp_path / "app.jsonl", call("a"), call("b"))
    logs = ("--logs", "app.jsonl", "--logs", "absent.jsonl")
    ran = substrate("run", *logs, "--plans", "plans", "--json")
    assert (ran.returncode, ran.json["finding_counts"]["unreadable_input"]) == (0, 2)
    assert (ran.json["sources"]["app"]["calls"], len(ran.json["audits"])) == (2, 1)

    again = substrate("run", "--plan", "meals", "--json").json
    assert again["materialized"] == NOTHING | {"plans": ["meals"]}
    assert len(substrate("why", "--plan", "meals", "--json").json["changes"]) == 1


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["run"], "nothing to audit"),
        (["run", "--logs", "a/x.jsonl", "--logs", "b/x.jsonl"], "two sources are called `x`"),
        (["run", "--plans", DATA / "plans", "--plan", "ferry_harbour"], "no plan is called"),
        (["run", "--config", "absent.toml"], "absent.toml: no such file"),
        (["why", "--plan", "p"], "no store here yet"),
        (["why"], "give --plan NAME"),
        (["report"], "no store here yet"),
        (["ui"], "nothing to audit"),
        (["init", "--logs", "absent.jsonl"], "no such file"),
    ],
)
def test_bad_usage_is_one_line_and_writes_nothing(substrate, tmp_path, command, message):
    ran = substrate(*command)
    assert (ran.returncode, ran.stderr.count("\n"), list(tmp_path.iterdir())) == (2, 1, [])
    assert message in ran.stderr


@pytest.mark.parametrize("log", [CLEAN, BUGGY])
def test_init_recovers_the_policy_and_overwrites_nothing(substrate, tmp_path, log):
    assert "%" in substrate("init", "--logs", log).stdout
    written = (tmp_path / "chain.toml").read_text()
    assert tomllib.loads(written) == tomllib.loads((DATA / "chain.toml").read_text())
    (tmp_path / "chain.toml").write_text("# Mine.")
    assert substrate("init", "--logs", log).returncode == 2
    (tmp_path / "substrate.toml").unlink()
    assert "Kept your chain.toml" in substrate("init", "--logs", log).stdout
    assert (tmp_path / "chain.toml").read_text() == "# Mine."


def test_init_links_by_a_named_key_and_a_wrong_key_is_no_pass(substrate, tmp_path):
    rows = map(json.loads, CLEAN.read_text().splitlines())
    unnumbered = ({"trace_id": row.pop("request_id"), **row, "attempt": None} for row in rows)
    append(tmp_path / "app.jsonl", *(json.dumps(row) + "\n" for row in unnumbered))
    chain = ("--chain", DATA / "chain.toml")
    assert "set `request_key`" in substrate("verify", "app.jsonl", *chain).stdout
    substrate("init", "--logs", "app.jsonl", "--request-key", "trace_id")
    assert "factor = 4" in (tmp_path / "chain.toml").read_text()
    assert substrate("verify", "app.jsonl", *chain, "--strict").returncode == 0
    config = tmp_path / "substrate.toml"
    config.write_text(config.read_text().replace('"trace_id"', '"trace"'))
    assert substrate("verify", "app.jsonl", *chain, "--strict").returncode == 1
    assert run_steps(Project.open()).finding_counts["nothing_checked"] == 1


@pytest.mark.parametrize("module", ["typer", "polars", "dagster"])
def test_ctrl_c_during_start_up_gives_no_traceback(tmp_path, module):
    (tmp_path / f"{module}.py").write_text(
        "import signal\ntry:\n    signal.raise_signal(signal.SIGINT)\n"
        "except KeyboardInterrupt as error:\n    raise ImportError from error\n"
    )
    command = [sys.executable, "-m", "substrate_pipeline", "run", "--plans", "plans"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (ran.returncode, ran.stderr) == (130, "")
