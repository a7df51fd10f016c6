import json

import pytest

from substrate_pipeline.catalog import all_rules
from substrate_pipeline.reports.text.plans import audit_lines
from substrate_pipeline.results.findings import ListedFinding
from substrate_pipeline.results.plans import AuditResult
from tests.reports.overviews import DATA, varied

FERRY = DATA / "plans/v2/harbour_ferry", DATA / "plans/v3/harbour_ferry"
WAIVERS = """
[[waiver]]
rule = "value_changed"
subject = "max_vessel_budget_eur"
reason = "Voted."

[[waiver]]
rule = "risk_band_unearned"
subject = "overall_risk_band"
reason = "Known."
"""


@pytest.fixture
def audit(substrate):
    def audit(prior, current, *options):
        ran = substrate("audit", "--prior", prior, "--current", current, *options, "--json")
        return AuditResult.model_validate(ran.json)

    return audit


def version(folder, *names):
    folder.mkdir()
    plan = {"key_values": [{"id": name} for name in names]}
    (folder / "parameters.json").write_text(json.dumps(plan))
    return folder


def text(result, verbose=False):
    return "\n".join(audit_lines(result, verbose=verbose))


def test_it_leads_with_what_matters_and_ends_with_the_counts(audit):
    result = audit(*FERRY)
    report = text(result)
    assert report.startswith("1. error: The gate `charging_margin_minutes` was lost\n")
    assert "\n\nRisk band: doom → viable, UNEARNED\n" in report
    _, *statuses = result.summary
    checks = ("error signal_lost: 3", "warning value_changed: 1")
    places = [report.index(part) for part in ("Risk band", *checks, *statuses)]
    assert len(statuses) == 6
    assert places == sorted(places)
    assert "lost `charging_window_minutes` [key_values/id], which fed gate" in report
    assert report.endswith("5 errors, 9 warnings.")
    assert "\n  parameters.json:8 `max_vessel_budget_eur` [key_values/id] went from" in report


def test_every_plan_check_is_shown(audit):
    shown_on_top = ("risk_band_changed", "risk_band_unearned")
    names = [name for name, rule in all_rules().items() if rule.lane == "plans"]
    names = [name for name in names if name not in shown_on_top]
    findings = [
        ListedFinding(rule=n, severity="error", subject="x", message=f"<{n}>", file="f", line=1)
        for n in names
    ]
    result = varied(audit(*FERRY), findings=findings, finding_counts=dict.fromkeys(names, 1))
    assert [name for name in names if f"<{name}>" not in text(result, verbose=True)] == []


def test_it_fits_a_screen_unless_verbose(audit, tmp_path):
    prior = version(tmp_path / "1", *(f"n{n}" for n in range(100)))
    result = audit(prior, version(tmp_path / "2", "oven_budget_eur"))
    assert len(text(result).splitlines()) <= 24
    assert "error signal_lost: 100\n" in text(result)
    assert "  … and 95 more (--verbose)" in text(result)
    assert "Not checked: gates and risk band" in text(result)
    assert all(f"`n{n}` [key_values/id]" in text(result, verbose=True) for n in range(100))


def test_waived_findings_stay_visible(audit, tmp_path):
    (tmp_path / "waivers.toml").write_text(WAIVERS)
    report = text(audit(*FERRY, "--waivers", "waivers.toml"))
    assert "went from 8,000,000 EUR to 9,500,000 EUR (waived)" in report
    assert "UNEARNED (waived)" in report


def test_a_name_cannot_drive_the_terminal(substrate, tmp_path):
    prior = version(tmp_path / "1", "\x1b[2Jgone")
    report = substrate("audit", "--prior", prior, "--current", FERRY[1], "--verbose").stdout
    assert "\x1b" not in report
    assert r"\x1b[2Jgone" in report
