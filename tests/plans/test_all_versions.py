from dataclasses import replace

import pytest

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.pipeline.plan.audits import audit_versions
from substrate_pipeline.plans.reading import audit_files
from tests.plans.builders import SAMPLES, bakery, bounds, simulation, tables, without, write_version


def audited(root, **versions):
    for version, parameters in versions.items():
        write_version(root / version / "bakery", parameters, bounds=bounds())
    return audit_versions(*tables(root, "bakery"))


def rules(result):
    return [(finding.version, finding.rule) for finding in result.findings]


@pytest.mark.parametrize(
    ("plan", "in_v2", "in_v3"),
    [
        (
            "harbour_ferry",
            "",
            "claim_not_carried failing_gate_removed risk_band_changed risk_band_unearned "
            "signal_lost value_changed threshold_loosened gate_cannot_fail risk_band_incomplete "
            "quote_unsupported value_unsupported",
        ),
        (
            "school_meals",
            "signal_lost",
            "formula_changed invalid_drop output_rebound risk_band_changed risk_band_unearned "
            "signal_lost signal_returned",
        ),
        ("library_solar", "", ""),
    ],
)
def test_the_samples_have_their_induced_faults_and_no_others(plan, in_v2, in_v3):
    expected = {("v2", rule) for rule in in_v2.split()} | {("v3", rule) for rule in in_v3.split()}
    assert set(rules(audit_versions(*tables(SAMPLES, plan)))) == expected


def test_the_tables_give_what_the_files_give():
    whole = audit_versions(*tables(SAMPLES, "harbour_ferry"))
    pair = audit_files(SAMPLES / "v2/harbour_ferry", SAMPLES / "v3/harbour_ferry")
    names = {"plan": "harbour_ferry", "prior_version": "v2", "current_version": "v3"}
    assert whole.pairs[-1].as_json() == names | {"profile": "planexe"} | pair.report.as_json()
    assert whole.findings == [replace(finding, version="v3") for finding in pair.findings]


def test_a_signal_that_returns_after_a_gap(tmp_path):
    gap = without(bakery(), "shop_count")
    result = audited(tmp_path, v8=bakery(), v9=gap, v10=gap, v11=bakery())
    assert rules(result) == [("v9", "signal_lost"), ("v11", "signal_returned")]
    assert result.signal_map["shop_count"] == {"v8": "new", "v9": "lost", "v11": "returned"}


@pytest.mark.parametrize("broken", ["{", None])
def test_an_unreadable_version_is_reported_and_stepped_over(tmp_path, broken):
    result = audited(tmp_path, v1=bakery(), v2=broken, v3=bakery(), v4=broken)
    assert rules(result) == [("v2", "unreadable_input"), ("v4", "unreadable_input")]
    assert [(p.prior_version, p.current_version) for p in result.pairs] == [("v1", "v3")]


def test_a_single_version_gets_the_checks_that_need_no_prior(tmp_path):
    result = audited(tmp_path, v1=bakery(dropped_signals={}))
    assert (rules(result), result.pairs, result.table.height) == ([("v1", "invalid_drop")], [], 0)


def test_a_plan_that_no_version_has_is_refused(tmp_path):
    with pytest.raises(InputError, match="no version has a plan called `bakery`"):
        audited(tmp_path)


def test_a_pair_says_why_its_band_was_not_checked(tmp_path):
    gates = simulation(oven_surplus_eur=0.9)
    for version, simulated in enumerate([None, None, gates, gates]):
        write_version(tmp_path / str(version) / "bakery", bakery(), simulated)

    without_gates, without_prior_gates, checked = audit_versions(*tables(tmp_path, "bakery")).pairs

    assert without_gates.band_not_checked == "gates and risk band (no readable montecarlo.json)"
    assert without_prior_gates.band_not_checked == (
        "changes of gates and risk band (no readable prior montecarlo.json)"
    )
    assert all(p.band_not_checked in p.not_checked for p in (without_gates, without_prior_gates))
    assert checked.not_checked
    assert "band_not_checked" not in checked.as_json()


@pytest.mark.parametrize(
    ("digest", "changed"),
    [
        ("Bread.", False),
        ("\n- **Bread.**\n\n# Prior Signal Ledger (advisory)\n- `shop_count`", False),
        ("Bread and cake.", True),
        (None, None),
    ],
)
def test_a_pair_says_whether_its_digest_changed(audit, digest, changed):
    report = audit((bakery(), None, None, "Bread."), (bakery(), None, None, digest)).report
    assert report.as_json().get("source_changed") is changed
    assert any("the digest itself changed" in what for what in report.not_checked) == bool(changed)


def test_the_audit_uses_the_tables_that_it_is_given():
    files, ledgers, gates, claims = tables(SAMPLES, "harbour_ferry")
    result = audit_versions(files, ledgers.filter(version="v2"), gates.clear(), claims.clear())
    latest = result.pairs[-1]
    assert {detail.fate for detail in latest.details} <= {"lost", "explained"}
    assert (latest.gates, latest.claims) == ([], [])
