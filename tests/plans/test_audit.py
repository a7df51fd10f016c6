import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.plans.reading import audit_files
from tests.plans.builders import SAMPLES, bakery, calculation, raised, tables

PRIOR, CURRENT = (SAMPLES / version / "harbour_ferry" for version in ("v2", "v3"))


def test_the_most_important_findings_come_first():
    assert list(dict.fromkeys(rule for rule, _ in raised(audit_files(PRIOR, CURRENT)))) == [
        "risk_band_unearned",
        "risk_band_changed",
        "failing_gate_removed",
        "signal_lost",
        "threshold_loosened",
        "value_changed",
        "gate_cannot_fail",
        "risk_band_incomplete",
        "quote_unsupported",
        "value_unsupported",
        "claim_not_carried",
    ]


def test_a_file_brings_no_siblings_and_the_report_says_what_was_not_checked():
    pair = PRIOR / "parameters.json", CURRENT / "parameters.json"
    report = audit_files(*pair).report.as_json()
    assert "claims" not in report
    assert [what.split(" (")[0] for what in report["not_checked"]] == [
        "gates and risk band",
        "source claims",
    ]
    assert audit_files(*pair, source=CURRENT / "extract_parameters_input.md").report.claims


def test_without_a_prior_only_the_version_itself_is_judged():
    result = audit_files(None, CURRENT)
    assert set(result.report.as_json()["summary"].values()) == {0}
    assert {rule for rule, _ in raised(result)} == {
        *("gate_cannot_fail", "risk_band_incomplete"),
        *("quote_unsupported", "value_unsupported", "claim_not_carried"),
    }
    assert result.report.risk_band.after == "viable"


def test_a_plan_without_signals_is_no_pass(audit):
    empty = {"key_values": None}
    assert raised(audit(empty, empty)) == [("nothing_checked", "parameters.json")]
    assert len(raised(audit(bakery(), empty), "signal_lost")) == 8


def test_a_missing_path_is_an_input_error(tmp_path):
    missing = tmp_path / "missing"
    for paths in (
        (missing, CURRENT),
        (PRIOR, missing),
        (PRIOR, CURRENT, missing),
        (None, tmp_path),
    ):
        with pytest.raises(InputError, match="no such file"):
            audit_files(*paths)


def test_a_cycle_of_formulas_ends(audit):
    def cycle(*names):
        pairs = zip(names, reversed(names), strict=True)
        return {"derived_questions": [calculation(a, f"{b} + x", "EUR") for a, b in pairs]}

    assert audit(cycle("rye", "x", "oat"), cycle("van", "x", "bus")).findings


def test_bom_crlf_and_order_change_nothing(tmp_path):
    root = shutil.copytree(SAMPLES, tmp_path / "plans")
    pair = [root / version / "harbour_ferry" for version in ("v2", "v3")]
    clean, digests = audit_files(*pair), tables(root, "harbour_ferry")[0]["digest"]

    for file in (file for folder in pair for file in folder.iterdir()):
        file.write_text(file.read_text("utf-8"), encoding="utf-8-sig", newline="\r\n")
    assert tables(root, "harbour_ferry")[0]["digest"].equals(digests)
    assert audit_files(*pair) == clean

    for file in (folder / "parameters.json" for folder in pair):
        plan = json.loads(file.read_bytes())
        reordered = {k: v[::-1] if isinstance(v, list) else v for k, v in reversed(plan.items())}
        file.write_text(json.dumps(reordered))
    moved = audit_files(*pair)
    assert moved.report == clean.report
    assert [replace(f, line=None) for f in moved.findings] == [
        replace(f, line=None) for f in clean.findings
    ]


def test_every_finding_points_at_the_line_that_shows_it():
    lines = {
        f.rule: Path(f.file).read_text("utf-8").splitlines()[f.line - 1]
        for f in audit_files(PRIOR, CURRENT).findings
    }
    assert '"id": "max_vessel_budget_eur"' in lines["value_changed"]
    assert '"vessel_budget_surplus_eur"' in lines["gate_cannot_fail"]
    assert '"thresholds"' in lines["failing_gate_removed"]
    assert '"recommended_first_calculations"' in lines["signal_lost"]
    assert "12 minutes" in lines["claim_not_carried"]


@pytest.mark.parametrize("name", ["parameters.json", "montecarlo.json", "bounds.json"])
def test_a_key_that_is_given_twice_is_a_finding_on_its_second_line(tmp_path, name):
    file = shutil.copytree(CURRENT, tmp_path / "plan") / name
    file.write_text(file.read_text().replace("{", '{"extra": {"a": 1,\n"a": 2},', 1))
    findings = audit_files(PRIOR, file.parent).findings
    assert [(it.file, it.line) for it in findings if it.rule == "duplicate_key"] == [(str(file), 2)]
