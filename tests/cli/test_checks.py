import json
import subprocess
import sys

import pytest

from tests.support.logs import DATA, append, call

BUGGY = DATA / "logs/solve_history_buggy.jsonl"
PRIOR, CURRENT = (DATA / "plans" / version / "harbour_ferry" for version in ("v2", "v3"))
VERIFY = ("verify", BUGGY, "--chain", DATA / "chain.toml", "--as-of", "2027-01-01")
AUDIT = ("audit", "--prior", PRIOR, "--current", CURRENT)


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (VERIFY, 0),
        ((*VERIFY, "--strict"), 1),
        (("verify", BUGGY, "--strict"), 0),
        (("verify", BUGGY, "--fail-on", "warning"), 1),
        (AUDIT, 0),
        ((*AUDIT, "--fail-on", "error"), 1),
        (("audit", "--prior", PRIOR, "--parameters", PRIOR, "--strict"), 0),
    ],
)
def test_findings_are_advisory_unless_asked(substrate, command, status):
    assert substrate(*command).returncode == status


@pytest.mark.parametrize(
    ("content", "command"),
    [
        (None, ("verify", "input.json")),
        ("{oops\n", ("verify", "input.json")),
        (None, ("audit", "--prior", "input.json", "--current", CURRENT)),
        ("{oops\n", ("audit", "--prior", PRIOR, "--current", "input.json")),
        ('{"sha256": "b9d6"}', ("audit", "--prior", PRIOR, "--current", "input.json")),
        (None, ("ledger", "--prior", "input.json")),
        (None, (*AUDIT, "--waivers", "input.json")),
        ("[[after]]\nrule = 3", ("prove", "--chain", "input.json")),
    ],
)
def test_unreadable_input_is_one_line_and_status_2(substrate, tmp_path, content, command):
    if content:
        (tmp_path / "input.json").write_text(content)
    ran = substrate(*command)
    assert (ran.returncode, ran.stdout, ran.stderr.count("\n")) == (2, "", 1)
    assert ran.stderr.startswith("substrate: input.json")


@pytest.mark.parametrize("command", [VERIFY, AUDIT])
def test_a_baseline_lets_strict_pass_and_keeps_findings_visible(substrate, tmp_path, command):
    counts = substrate(*command, "--json").json["finding_counts"]
    substrate(*command, "--write-baseline", "accepted.toml")
    assert "Added 0 waivers" in substrate(*command, "--write-baseline", "accepted.toml").stderr
    (tmp_path / "substrate.toml").write_text('waivers = "accepted.toml"')
    ran = substrate(*command, "--fail-on", "warning", "--json")
    assert (ran.returncode, ran.json["finding_counts"], ran.json["stale_waivers"]) == (
        0,
        counts,
        [],
    )
    assert all(finding["waived"] for finding in ran.json["findings"])


def test_after_a_baseline_a_new_finding_fails_and_a_repaired_one_is_stale(substrate, tmp_path):
    append(tmp_path / "app.jsonl", call("old", finish_reason="eos"))
    substrate("verify", "app.jsonl", "--write-baseline", "w.toml")
    (tmp_path / "app.jsonl").write_text(call("new", finish_reason="eos"))
    ran = substrate("verify", "app.jsonl", "--waivers", "w.toml", "--strict")
    assert ran.returncode == 1
    assert "stale waiver: undocumented_finish_reason `old#1` matches no finding" in ran.stdout
    assert substrate(*AUDIT, "--waivers", "w.toml", "--json").json["stale_waivers"] == []


def test_report_json_is_what_json_prints(substrate, tmp_path):
    printed = substrate(*AUDIT, "--json", "--report-json", "out/report.json").json
    assert json.loads((tmp_path / "out/report.json").read_text()) == printed


def test_a_ledger_replaces_an_earlier_one(substrate, tmp_path):
    (tmp_path / "digest.md").write_text("# Plan\n")
    for version in (PRIOR, CURRENT):
        substrate("ledger", "--prior", version, "--append-to", "digest.md")
    text = (tmp_path / "digest.md").read_text()
    assert text.count("# Prior Signal Ledger") == 1
    assert text.endswith(substrate("ledger", "--prior", CURRENT).stdout)


def test_a_ledger_quotes_no_secret_of_the_digest(substrate, tmp_path):
    key = "sk-madeUpKeyOfNoUseToAnyoneAtAll"
    claim = f"The daily spend on the key {key} must not exceed EUR 500."
    (tmp_path / "digest.md").write_text(f"# Plan\n\n- {claim}\n")
    printed = substrate("ledger", "--prior", PRIOR, "--digest", "digest.md").stdout
    assert "EUR 500" in printed
    assert key not in printed


def test_text_from_a_log_cannot_steer_the_terminal(substrate, tmp_path):
    append(tmp_path / "app.jsonl", call("\x1b[2J", finish_reason="\x1b]0;x\x07"))
    printed = substrate("verify", "app.jsonl", "--verbose").stdout
    assert "\\x1b[2J" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize(
    ("command", "unused"), [(["--help"], "polars"), (VERIFY, "dagster"), (AUDIT, "dagster")]
)
def test_a_command_imports_only_what_it_needs(command, unused):
    python = [sys.executable, "-X", "importtime", "-m", "substrate_pipeline", *map(str, command)]
    imports = subprocess.run(python, capture_output=True, text=True, check=True).stderr
    assert " typer\n" in imports
    assert f" {unused}\n" not in imports


def test_a_ledger_is_not_appended_to_json(substrate, tmp_path):
    (tmp_path / "parameters.json").write_text("{}")
    assert substrate("ledger", "--prior", PRIOR, "--append-to", "parameters.json").returncode == 2
    assert (tmp_path / "parameters.json").read_text() == "{}"
