"""The real plans, against PlanExe's own audit and against the labels."""

import json

import pytest

from benchmarks import plan_accuracy
from benchmarks.plan_accuracy import audited, version_of
from substrate_pipeline.plans.api import PreservationAudits, find_plans
from substrate_pipeline.plans.compare import audit_pair
from tests.plans.builders import raised


@pytest.fixture(scope="module")
def plans(corpus):
    return list(find_plans(corpus / "plans"))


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
    for plan in plans:
        for name in ("46", "49", "58"):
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
    assert {rule for rule, _ in findings} == {"risk_band_changed", "claim_not_carried"}
    assert "bounds.json" in findings["risk_band_changed", "overall_risk_band"].message


def test_fates_on_plans_left_out(corpus):
    score = plan_accuracy.left_out_score(corpus)
    assert score.f1 >= 0.9
    assert score.others_not_renamed >= 0.9


def test_claims_against_their_labels(corpus):
    counts = plan_accuracy.claim_counts(corpus)
    assert counts["high_found_strictly"] >= 0.8 * counts["high"]
    assert counts["agreed"] >= 0.8 * counts["found"]


def test_every_known_change_is_reflected(corpus):
    facts = plan_accuracy.labels(corpus, "plan-changes")
    assert [fact for fact in facts if not plan_accuracy.is_reflected(corpus, fact)] == []
