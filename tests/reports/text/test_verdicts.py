import pytest

from substrate_pipeline.reports.text.verdicts import run_lines, run_result, why_lines
from substrate_pipeline.results.history import RuleTrace, TracedAttempt, WhyResult
from substrate_pipeline.results.verdicts import Materialized
from tests.reports.overviews import named, varied, with_many_plans

NOTHING = Materialized(sources=[], plans=[])


def ran(overview, materialized=NOTHING):
    return list(run_lines(overview, materialized, "s/report.html", " --store s"))


def why(verbose=False, **fields):
    result = WhyResult(**{"ui_url": None, "changes": []} | fields)
    return list(why_lines(result, verbose=verbose))


def rows(lines):
    return [line for line in lines if line.startswith(("  error ", "  warning "))]


def test_a_run_ends_with_the_commands_to_run_next(sample):
    lines = ran(sample)
    assert lines[0].endswith("version pairs of 3 plans; nothing changed.")
    assert lines[1].startswith(f"Since the last run: {sample.unwaived.error} new errors, ")
    assert lines[3].startswith("1. error: harbour_ferry: [new] The gate ")
    assert rows(lines)[0].startswith("  error   plan   harbour_ferry")
    assert lines[-3:] == [
        "Report: s/report.html",
        "Next:   substrate why --plan harbour_ferry --store s",
        "Browse: substrate ui --store s",
    ]


def test_what_was_recomputed_comes_first_when_not_all_rows_fit(sample):
    lines = ran(with_many_plans(sample, 20), Materialized(sources=[], plans=["plan_19"]))
    assert lines[0].endswith("; 1 recomputed.")
    assert rows(lines)[0].split()[:3] == ["error", "plan", "plan_19"]
    assert "  … and 9 more, in the report" in lines


@pytest.mark.parametrize(("band", "ending"), [("gates", "  not checked: gates"), (None, "solar")])
def test_a_row_says_if_the_band_was_not_checked_whatever_the_wording(sample, band, ending):
    plan = named(sample, "library_solar")
    latest = varied(plan.latest, not_checked=["the risk band", "gates"], band_not_checked=band)
    assert ran(varied(sample, sources=[], plans=[varied(plan, latest=latest)]))[3].endswith(ending)


def test_the_json_of_a_run_leaves_out_a_source_that_was_never_audited(sample):
    audited, other, *_ = sample.sources
    overview = varied(sample, sources=[audited, varied(other, totals=None)])
    sources = run_result(overview, NOTHING).as_json()["sources"]
    assert sources[audited.name].pop("open")["finding_counts"] == audited.finding_counts
    assert sources == {
        audited.name: audited.totals.as_json() | {"status": audited.status, "stale": None}
    }


@pytest.mark.parametrize(
    ("count", "verbose", "last"),
    [
        (0, False, "Its verdicts have not changed since it was first read."),
        (7, False, "… and 2 earlier changes (--verbose)"),
        (7, True, "7 changes in all."),
    ],
)
def test_why_ends_by_counting_the_changes(sample, count, verbose, last):
    assert why(verbose, changes=[sample.changes[0]] * count)[-1] == last


@pytest.mark.parametrize(
    ("ui_url", "run"), [(None, "r1"), ("http://127.0.0.1:3000", "http://127.0.0.1:3000/runs/r1")]
)
def test_a_change_gives_both_sides_its_items_and_its_run(second_run, ui_url, run):
    change = varied(named(second_run, "harbour_ferry").changes[0], run_id="r1")
    lines = why(changes=[change], ui_url=ui_url)
    assert lines[1] == "  before    error (5 errors, 9 warnings; version v3, risk band viable)"
    assert lines[2] == "  after     warning (0 errors, 6 warnings; version v4, risk band viable)"
    assert sum(line.startswith("  superseded ") for line in lines) == 5
    assert "            … and 3 more" in lines
    assert f"  run       {run}" in lines


def test_an_attempt_is_followed_through_each_rule():
    known = {
        "subject": "r#1",
        "file": "a_b.jsonl",
        "line": 2,
        "model": "small_one",
        "max_tokens": 24,
        "finish_reason": "length",
        "decision": "retry",
        "next_max_tokens": 96,
        "production": "cannot_tell",
        "doubt": "log_ends",
        "rules": [
            RuleTrace(side="after", name="escalate", fired=True, wrote={"max_tokens": 96}),
            RuleTrace(side="before", name="alias", fired=False, wrote={}),
        ],
        "findings": [],
    }
    attempt = TracedAttempt(**dict.fromkeys(TracedAttempt.model_fields) | known)
    assert why(attempts=[attempt])[:-2] == [
        "r#1  a_b.jsonl:2",
        "  before      alias: did not fire",
        "  sent        small_one with 24 tokens",
        "  came back   length",
        "  after       escalate: max_tokens = 96",
        "  chain       retry with 96 tokens",
        "  reference   not judged",
        "  production  cannot tell (log ends)",
    ]
