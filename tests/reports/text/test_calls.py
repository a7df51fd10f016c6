import pytest

from substrate_pipeline.reports.formatting import printable
from substrate_pipeline.reports.text.calls import verify_lines
from substrate_pipeline.results.calls import VerifyResult
from substrate_pipeline.results.findings import ListedFinding, StaleWaiver
from tests.reports.overviews import named, varied

ESCALATION = '[[after]]\nrule = "length_escalation"\nfactor = 4\nmax_attempts = 2\n'
RETRIES_ONCE_TOO_OFTEN = """
def decide(call):
    if call["finish_reason"] != "length":
        return {"decision": "accept"}
    if call["attempt"] > 2:
        return {"decision": "give_up"}
    return {"decision": "retry", "max_tokens": call["max_tokens"] and call["max_tokens"] * 4}
"""


@pytest.fixture
def verified(sample):
    """Return the lines of `verify` for a source with these findings."""
    totals = named(sample, "dispatcher").totals

    def verified(*findings, verbose=False, stale_waivers=()):
        result = VerifyResult(
            **dict(totals), stale_waivers=stale_waivers, chain_file=None, rules_off=[]
        )
        counts = {finding.rule: len(findings) for finding in findings}
        result = varied(result, findings=list(findings), finding_counts=counts, waived_counts={})
        return [*map(printable, verify_lines(result, verbose=verbose))]

    return verified


@pytest.fixture
def proved(substrate, tmp_path):
    def proved(chain):
        (tmp_path / "chain.toml").write_text(chain)
        return substrate("prove", "--chain", "chain.toml").stdout.splitlines()

    return proved


def undocumented(model, **fields):
    remedy = f'[[contracts]]\nmodel = "{model}"\nfinish_reasons = {{ eos = "stop" }}'
    finding = ListedFinding(
        rule="undocumented_finish_reason",
        severity="error",
        subject="c1",
        message="The whole message.",
        brief="The brief.",
        remedy=remedy,
    )
    return varied(finding, **fields)


def test_a_shared_remedy_is_shown_once_after_the_findings(verified):
    lines = verified(undocumented("a\u2028b"), undocumented("a\u2028b"), verbose=True)
    assert lines[lines.index("error undocumented_finish_reason: 2") + 1 : -2] == [
        "  [c1] The brief.",
        "  [c1] The brief.",
        "",
        "Once your code handles a reason, allow it at the end of substrate.toml:",
        "  [[contracts]]",
        r'  model = "a\u2028b"',
        '  finish_reasons = { eos = "stop" }',
    ]


@pytest.mark.parametrize(("verbose", "shown"), [(False, 3), (True, 5)])
def test_only_the_first_remedies_are_shown_unless_verbose(verified, verbose, shown):
    assert verified(*map(undocumented, "abcde"), verbose=verbose).count("  [[contracts]]") == shown


def test_a_waived_finding_needs_no_remedy(verified):
    lines = verified(undocumented("a", waived=True), verbose=True)
    assert "  [c1] The brief. (waived)" in lines
    assert "  [[contracts]]" not in lines


def test_a_finding_with_no_remedy_keeps_its_whole_message(verified):
    assert "  [c1] The whole message." in verified(undocumented("a", remedy=None), verbose=True)


def test_stale_waivers_come_before_the_totals(verified):
    waiver = StaleWaiver(rule="drift", subject="s", reason="r", source="app", why="has expired")
    assert verified(stale_waivers=[waiver] * 4)[-5:-1] == [
        *["stale waiver: drift `s` in source `app` has expired"] * 3,
        "… and 1 more stale waiver (--json)",
    ]


def test_a_mismatch_shows_its_input_and_both_answers(proved, tmp_path):
    (tmp_path / "dispatch.py").write_text(RETRIES_ONCE_TOO_OFTEN)
    lines = proved(f'reference = "dispatch.py:decide"\n{ESCALATION}')
    differing, given, ours, theirs, matching, total = lines
    assert differing.endswith("differ from dispatch.py:decide")
    assert '"max_tokens": 1, "attempt": 2' in given
    assert (ours.split()[-1], theirs.split(":")[1].strip()) == ("give_up", "retry with 4 tokens")
    assert matching.endswith("all match built-in Python")
    assert total.startswith("2 compositions")


def test_what_was_not_checked_is_said_and_a_name_stays_text(proved):
    lines = proved('[[after]]\nname = "a\\u001bb"\nwhen = "false"\nset = { decision = "accept" }')
    assert lines == [
        "Never fired, on any input tried: a\\x1bb",
        "Not checked without a `reference`: the SQL of a\\x1bb",
        "Nothing was checked.",
    ]
