"""The real plans, against PlanExe's own audit and against the labels."""

import json
from itertools import cycle

import pytest

from benchmarks import plan_accuracy, plan_faults, rename_model
from benchmarks.plan_accuracy import audited, version_of
from substrate_pipeline.plans.audit import audit_pair
from substrate_pipeline.plans.matching import FITTED
from substrate_pipeline.plans.reading import audit_files
from substrate_pipeline.plans.tables import PreservationAudits
from substrate_pipeline.plans.versions import Plans
from tests.plans.builders import messages, raised


@pytest.fixture(scope="module")
def plans(corpus):
    return Plans(corpus / "plans").names()


@pytest.fixture(scope="module")
def real(corpus, plans):
    """The report and the findings of the pair that ends in a version."""

    def pair(word, version):
        (audit,) = (audited(corpus, plan) for plan in plans if word in plan)
        (report,) = (p for p in audit.pairs if p.current_version == version)
        return report, {(f.rule, f.subject): f for f in audit.findings if f.version == version}

    return pair


def by_name(detail):
    scores = [candidate["jaccard"] for candidate in detail.get("candidates", [])]
    return [detail[key] for key in ("prior_name", "prior_kind", "prior_section", "status")], scores


@pytest.mark.parametrize(("prior", "current"), [("46", "49"), ("49", "58")])
def test_every_status_and_score_equals_planexes(corpus, plans, real, prior, current):
    peer = json.loads((corpus / f"expected/peer-audit/{prior}-to-{current}.json").read_bytes())
    assert sorted(peer) == plans
    for plan, expected in peer.items():
        report, _ = real(plan, current)
        assert report.summary == expected["summary"]
        assert [*map(by_name, report.as_json()["details"])] == [*map(by_name, expected["details"])]


def test_the_tables_are_valid_and_no_digest_has_over_45_claims(corpus, plans):
    for plan in plans:
        audit = audited(corpus, plan)
        PreservationAudits.checked(audit.table)
        assert all(len(pair.claims) <= 45 for pair in audit.pairs)


def test_a_version_against_itself_has_no_loss_and_no_change(corpus, plans):
    for plan, name in zip(plans, cycle(plan_accuracy.VERSIONS)):
        version = version_of(corpus, plan, name)
        assert raised(audit_pair(version, version)) == raised(audit_pair(None, version))


def test_yellowstone_did_not_earn_its_band(real):
    report, findings = real("yellowstone", "58")
    unearned = findings["risk_band_unearned", "overall_risk_band"]
    assert (unearned.before, unearned.after) == ("doom", "viable")
    (fuel,) = (g for g in report.gates if g.prior_name == "c2_fuel_endurance_margin_hours")
    assert "rewritten" in fuel.cause


def test_four_plans_did_not_earn_their_band(plans, real):
    assert sum(real(plan, "58")[0].risk_band.unearned for plan in plans) == 4


def test_the_datacenter_got_worse(real):
    band = real("datacenter", "58")[0].risk_band
    assert (band.before, band.after, band.unearned) == ("viable", "doom", False)


@pytest.mark.parametrize(
    ("plan", "name", "before", "after"),
    [
        ("datacenter", "phase1_capex_budget_max_eur", 10e9, 7.5e9),
        ("mars", "total_program_budget_usd", 100e6, 25e6),
    ],
)
def test_budgets_that_shrank_under_a_new_name(real, plan, name, before, after):
    finding = real(plan, "58")[1]["value_changed", name]
    assert (finding.before, finding.after) == (before, after)


def test_paperclip_lost_its_latency_signals_before_extraction(real):
    latency = [d for d in real("paperclip", "58")[0].details if "latency" in d.prior_name]
    assert [(d.fate, d.lost_at) for d in latency] == [("lost", "before extraction")] * 3


def test_paperclip_changed_band_through_its_bounds(real):
    report, findings = real("paperclip", "49")
    assert report.fates["kept"] == report.summary["prior_total"]
    assert {rule for rule, _ in findings} == {
        "risk_band_changed",
        "claim_not_carried",
        "citation_unsupported",
    }
    assert "bounds.json" in findings["risk_band_changed", "overall_risk_band"].message


def test_fates_on_plans_left_out(corpus):
    score = rename_model.left_out_score(corpus)
    assert score.f1 >= 0.9
    assert score.others_not_renamed >= 0.9


def test_the_shipped_weights_are_those_that_fitting_gives(corpus):
    assert rename_model.model_of(corpus, plan_accuracy.labelled_plans(corpus)) == FITTED


def test_seeded_faults_are_found(corpus):
    trials = list(plan_faults.trials(corpus, versions=["58"], seeds=1))
    found = [trial for trial in trials if trial.is_found]
    assert len(found) >= 0.9 * len(trials)
    assert {trial.fault for trial in found} == plan_faults.FAULTS.keys()


def test_the_untouched_plans_raise_few_findings(corpus):
    versions = len(plan_accuracy.labelled_plans(corpus)) * len(plan_accuracy.VERSIONS)
    assert len(plan_accuracy.untouched_findings(corpus)) <= 5 * versions


def test_right_findings_remain_and_the_others_go(corpus):
    counts = plan_accuracy.findings_left(corpus)
    assert counts["right_left"] >= 0.85 * counts["right"]
    assert counts["others_left"] <= counts["others"] / 3


def test_every_finding_has_its_line_and_few_are_about_claims(corpus, plans):
    for plan in plans:
        findings = audited(corpus, plan).findings
        assert all(finding.file and finding.line for finding in findings)
        assert sum(finding.rule == "claim_not_carried" for finding in findings) <= 10


def test_every_gate_of_version_58_that_cannot_fail_is_found(plans, real):
    rules = [rule for plan in plans for rule, _ in real(plan, "58")[1]]
    assert rules.count("gate_cannot_fail") == 11


@pytest.mark.parametrize(
    ("case", "rule", "cause"),
    [
        ("threshold_in_key_value", "risk_band_unearned", "went from 100 EUR to 60 EUR"),
        ("bernoulli", "risk_band_changed", "a new range for `actual_income_eur` in `bounds.json`"),
        ("stripped_bound", "risk_band_changed", "so the simulation itself differs"),
        ("collapsed_runs", "risk_band_changed", "only 114 of 2,000 runs were valid"),
    ],
)
def test_the_true_cause_of_a_band_that_planexes_runner_gave(corpus, case, rule, cause):
    result = audit_files(*(corpus / "plan-cases" / version / case for version in ("v1", "v2")))
    (message,) = messages(result, rule)
    assert message.endswith(cause)


def test_claims_against_their_labels(corpus):
    counts = plan_accuracy.claim_counts(corpus)
    assert counts["high_found_strictly"] >= 0.8 * counts["high"]
    assert counts["agreed"] >= 0.8 * counts["found"]


def test_every_known_change_is_reflected(corpus):
    facts = plan_accuracy.labels(corpus, "plan-changes")
    assert [fact for fact in facts if not plan_accuracy.is_reflected(corpus, fact)] == []
