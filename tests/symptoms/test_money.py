"""Costs, tags, budgets and incidents."""

import json
import random
from datetime import UTC, datetime

import polars as pl
import pytest
from genai_prices import Usage, calc_price

from substrate_pipeline import verify_logs
from substrate_pipeline.calls.prices import with_costs
from substrate_pipeline.calls.usage_samples import hot_spots, usage_samples
from tests.support.logs import CHAIN, DATA, append, log_project
from tests.support.steps import read_logs, run_steps
from tests.symptoms.helpers import flat, lines, loop, pair

DAY = 86400


def each_cost(verified, rows, config=""):
    """Each row's cost, and whether it is unpriced. The totals must be their sums."""
    result = verified([row | {"row": n} for n, row in enumerate(rows)], config, by="row")
    totals = (result["by"][str(n)] for n in range(len(rows)))
    costs = [(each["cost_usd"], each["unpriced_calls"]) for each in totals]
    assert result["cost"]["usd"] == pytest.approx(sum(usd for usd, _ in costs))
    assert result["cost"]["unpriced_calls"] == sum(unpriced for _, unpriced in costs)
    return costs


def test_a_list_price_is_that_of_its_library_at_its_date(verified):
    rows, expected = [], []
    for model, prompt, day in (
        ("gpt-4o", 5000, "2026-03-10"),
        ("claude-sonnet-4-5", 200_000, "2026-03-10"),
        ("claude-sonnet-4-5", 200_001, "2026-03-10"),
        ("o3", 5000, "2025-05-01"),
        ("o3", 5000, "2025-07-01"),
    ):
        at = datetime.fromisoformat(day).replace(tzinfo=UTC)
        usage = Usage(input_tokens=prompt, output_tokens=100, cache_read_tokens=2000)
        listed = calc_price(usage, model, genai_request_timestamp=at).total_price
        expected.append((pytest.approx(float(listed)), 0))
        rows.append(
            flat(None, 0, ts=str(at), model=model, prompt_tokens=prompt, cached_tokens=2000)
        )
    assert each_cost(verified, rows) == expected


def test_a_call_costs_what_is_logged_or_its_price_and_never_zero(verified):
    cases = [
        ({"cost_usd": 0.004}, 0.004, 0),
        ({"cost_usd": "$0.004"}, 0.004, 0),
        ({"cost_usd": "0,004"}, 0.004, 0),
        ({"cost_usd": 0}, 0.0035, 0),
        ({"model": "openai/gpt-4o"}, 0.0035, 0),
        ({"model": "ours-7b"}, 0.0012, 0),
        ({"model": "unheard-of", "cost_usd": 0}, 0, 1),
        ({"model": "deepseek-r1:7b"}, 0, 1),
        ({"provider": "vllm"}, 0, 1),
        ({"error": "down", "model": "unheard-of"}, 0, 0),
    ]
    own = 'prices = [{ model = "Ours-*", input = 1, output = 2 }]'
    costs = each_cost(verified, [flat(None, 0, **fields) for fields, *_ in cases], own)
    assert [(fields, *cost) for (fields, *_), cost in zip(cases, costs, strict=True)] == cases


def test_costs_equal_those_that_the_dispatchers_were_billed(corpus):
    folder = corpus / "logs/dispatchers"
    for name, entry in json.loads((folder / "manifest.json").read_text()).items():
        if "cost_usd" in entry:
            calls = with_costs(read_logs([folder / name]).calls, ())
            assert round(calls["usd"].sum(), 6) == entry["cost_usd"], name


def featured(count, cut):
    return [
        flat(str(n), n, metadata={"feature": "abc"[n % 3]}, user="u-417")
        | ({"finish_reason": "length"} if cut(n) else {})
        for n in range(count)
    ]


def test_a_tag_is_kept_only_if_named_and_breaks_the_totals_down(verified):
    rows = featured(60, lambda n: n % 6 == 0)
    assert verified(rows)["hot_spots"] == []
    result = verified(rows, by="feature")
    assert result["by"]["a"]["finish_reasons"] == {"length": 10, "stop": 10}
    assert [each["cost_usd"] for each in result["by"].values()] == [0.07] * 3
    assert [(spot["where"], spot["count"]) for spot in result["hot_spots"]] == [("feature:a", 10)]
    assert "u-417" not in json.dumps(result)
    assert list(verified(rows, by="user")["by"]) == ["u-417"]


def test_chance_is_no_hot_spot(tmp_path):
    append(tmp_path / "a.jsonl", lines(featured(90, lambda _: False)))
    calls, chance = with_costs(read_logs([tmp_path]).calls, ()), random.Random(0)
    tags = pl.Series(json.dumps({"feature": "abc"[n % 3]}) for n in range(90))

    def has_hot_spot(is_cut):
        ends = pl.Series("length" if is_cut(n) else "stop" for n in range(90))
        return bool(hot_spots(usage_samples(calls.with_columns(tags=tags, finish=ends))))

    assert has_hot_spot(lambda n: n % 6 == 0)
    assert sum(has_hot_spot(lambda _: chance.random() < 0.08) for _ in range(20)) <= 1


def test_run_breaks_stored_totals_down_too(substrate, tmp_path):
    append(tmp_path / "logs/a.jsonl", lines(featured(9, lambda _: False)))
    log_project(tmp_path, 'tags = ["metadata.feature"]')
    by = substrate("run", "--by", "feature", "--json").json["sources"]["app"]["by"]
    assert {value: each["calls"] for value, each in by.items()} == {"a": 3, "b": 3, "c": 3}


@pytest.mark.parametrize(("budgets", "is_fitted"), [((300,), True), ((200, 300, 9000), False)])
def test_the_budget_allows_for_what_was_cut(verified, budgets, is_fitted):
    chance = random.Random(1)
    true = sorted(int(chance.lognormvariate(5, 0.8)) + 1 for _ in range(3000))
    rows = [
        flat(
            None,
            n,
            completion_tokens=min(tokens, budget),
            finish_reason="length" if tokens > budget else "stop",
        )
        for n, tokens in enumerate(true)
        for budget in [chance.choice(budgets)]
    ]
    advice = verified(rows)["budgets"]["gpt-4o"]
    assert advice["max_tokens"] == pytest.approx(true[2970], rel=0.2)
    assert advice["is_extrapolated"] == is_fitted


def test_what_if_counts_cut_answers_and_money(substrate, tmp_path):
    rows = [flat(str(n), n, attempt=1, max_tokens=500, completion_tokens=n) for n in (90, 110, 120)]
    rows += [flat("r", 0, attempt=1, max_tokens=50, finish_reason="length", completion_tokens=50)]
    rows += [flat("r", 1, attempt=2, max_tokens=200)]
    (tmp_path / "a.jsonl").write_text(lines(rows))
    (tmp_path / "old.toml").write_text(CHAIN)
    (tmp_path / "new.toml").write_text('[[before]]\nrule = "budget_clamp"\nceiling = 100')
    lower, back = (
        substrate("verify", "a.jsonl", "--chain", new, "--against", old, "--json").json["what_if"]
        for new, old in (("new.toml", "old.toml"), ("old.toml", "new.toml"))
    )
    assert (lower["would_cut"], lower["saved_usd"]) == (2, 0.0035)
    assert (back["would_cut"], back["max_extra_usd"]) == (0, 0.001)


@pytest.mark.parametrize(("fallback", "usd"), [("cheap", 0.001), ("dear", 0.1), ("unknown", None)])
def test_what_if_prices_a_fallback_as_its_own_model(substrate, tmp_path, fallback, usd):
    row = flat("r", 0, attempt=1, model="cheap", max_tokens=1000, error="Timed out")
    (tmp_path / "a.jsonl").write_text(lines([row]))
    prices = (
        '{ model = "cheap", input = 1, output = 1 }, { model = "dear", input = 1, output = 100 }'
    )
    (tmp_path / "substrate.toml").write_text(f"prices = [{prices}]")
    (tmp_path / "old.toml").write_text(CHAIN)
    (tmp_path / "new.toml").write_text(
        '[[after]]\nrule = "retry_on_error"\nmax_attempts = 2\n'
        f'[[after]]\nrule = "fallback_model"\nmodel = "{fallback}"'
    )
    ran = substrate("verify", "a.jsonl", "--chain", "new.toml", "--against", "old.toml", "--json")
    assert ran.json["what_if"]["max_extra_usd"] == usd


@pytest.mark.parametrize(
    ("before", "after", "summary"),
    [
        ({"latency_ms": 200}, {"latency_ms": 900}, "typical latency rose"),
        ({"cost_usd": 0.0035}, {"cost_usd": 0.007}, "typical cost per call rose"),
        ({"cached_tokens": 100}, {"cached_tokens": 0}, "calls that read the cache fell"),
    ],
)
def test_a_lasting_drift_is_one_incident(verified, before, after, summary):
    days = [before] * 9 + [after] * 2
    rows = [flat(None, day * DAY + n, **each) for day, each in enumerate(days) for n in range(40)]
    [incident] = verified(rows)["incidents"]
    assert (incident["summary"], incident["count"]) == (
        f"On `gpt-4o`, from 2026-03-19, {summary}",
        2,
    )
    assert incident["began"] == "2026-03-19"


def test_a_routers_three_mistakes_are_three_incidents():
    result = verify_logs(DATA / "logs/litellm_router.jsonl", chain=DATA / "litellm.yaml")
    assert [it["summary"] for it in result["incidents"] if it["severity"] == "error"] == [
        "Production retries bad requests (HTTP 400) more than the chain allows",
        "Failed calls get too many retries",
        "The fallback is `premium` instead of `backup`",
    ]
    assert sum(it["count"] for it in result["incidents"]) == sum(result["finding_counts"].values())


def test_incidents_count_every_finding_and_name_only_a_real_concentration(verified, tmp_path):
    rows = featured(3600, lambda _: False)
    for n, row in enumerate(rows):
        row |= {"finish_reason": "eos"} if n % 3 == 0 else {}
        row |= {"max_tokens": 50} if n % 100 == 0 else {}
    (tmp_path / "w.toml").write_text(
        '[[waiver]]\nrule = "over_budget"\nsubject = "0#1"\nreason = "x"'
    )
    rows[0]["attempt"] = 1
    result = verified(rows, 'tags = "feature"\nwaivers = "w.toml"')
    assert [(it["count"], it.get("where"), it["waived"]) for it in result["incidents"]] == [
        (1200, "feature:a", False),
        (35, None, False),
        (1, None, True),
    ]


def test_the_costlier_of_two_warnings_comes_first(tmp_path):
    append(tmp_path / "logs/a.jsonl", lines([*pair(0.2, attempt=1), *loop(start=60)]))
    incidents = run_steps(log_project(tmp_path)).incidents
    assert [(it.name, it.rules) for it in incidents] == [
        ("app", ["agent_loop"]),
        ("app", ["duplicate_call"]),
    ]
