from datetime import date

from substrate_pipeline.catalog import all_rules
from substrate_pipeline.findings.finding import as_table
from substrate_pipeline.findings.tally import tally
from substrate_pipeline.findings.waivers import Waiver, waive
from substrate_pipeline.plans.api import audit_files
from substrate_pipeline.plans.model import STATUSES
from substrate_pipeline.reports.audit_text import audit_lines
from tests.plans.builders import SAMPLES, bakery, entry, write_version

FERRY = SAMPLES / "v2/harbour_ferry", SAMPLES / "v3/harbour_ferry"


def text(audit, *waivers, verbose=False):
    result = audit.report() | tally(waive(as_table(audit.findings), waivers, date(2030, 1, 1)))
    return "\n".join(audit_lines(result, verbose=verbose))


def test_it_leads_with_what_matters_and_ends_with_the_counts():
    report = text(audit_files(*FERRY))
    assert report.startswith("Risk band: doom → viable, UNEARNED\n")
    places = [report.index(part) for part in ("Failing gates", "Lost", "Changed", *STATUSES)]
    assert places == sorted(places)
    assert "lost charging_window_minutes [key_values/id], which fed gate" in report
    assert report.endswith("5 errors, 4 warnings.")


def test_every_plan_rule_has_a_place():
    audit = audit_files(None, FERRY[1])
    rules = [r for r in all_rules().values() if r.lane == "plans" and "band" not in r.name]
    audit.findings[:] = [r.finding("x", f"<{r.name}>", file="f", line=1) for r in rules]
    assert [r.name for r in rules if f"<{r.name}>" not in text(audit, verbose=True)] == []


def test_it_fits_a_screen_unless_verbose(tmp_path):
    prior = write_version(tmp_path / "1", {"key_values": [entry(f"n{n}") for n in range(100)]})
    audit = audit_files(prior, write_version(tmp_path / "2", bakery()))
    assert len(text(audit).splitlines()) <= 24
    assert "Lost (100, first 5)" in text(audit)
    assert "Not checked: gates and risk band" in text(audit)
    assert all(f"n{n} [key_values/id]" in text(audit, verbose=True) for n in range(100))


def test_waived_findings_stay_visible():
    waivers = (
        Waiver(rule="value_changed", subject="max_vessel_budget_eur", reason="Voted."),
        Waiver(rule="risk_band_unearned", subject="overall_risk_band", reason="Known."),
    )
    report = text(audit_files(*FERRY), *waivers)
    assert "waived: max_vessel_budget_eur" in report
    assert "UNEARNED (waived)" in report


def test_a_name_cannot_drive_the_terminal(tmp_path):
    prior = write_version(tmp_path, {"key_values": [entry("\x1b[2Jgone")]})
    assert "\x1b" not in text(audit_files(prior, FERRY[1]), verbose=True)
