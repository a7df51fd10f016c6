"""Where the money and the time went, as `verify` tells it."""

import pytest

from substrate_pipeline import InputError
from tests.support.logs import CHAIN
from tests.symptoms.helpers import exchange, flat, lines

HOUR = 3600
ROWS = [
    flat(f"r{n}", n * HOUR, latency_ms=100 * (n + 1), session_id=f"s{n % 3}", team="ab"[n > 29])
    | ({"model": "gpt-4o-mini"} if n % 2 else {})
    for n in range(40)
]
ROWS += [flat("lost", 5 * HOUR, error="Request timed out"), flat("untimed", 0) | {"ts": None}]
SYSTEM = {"role": "system", "content": "Follow the house rules. " * 400}


@pytest.mark.parametrize("by", ["day", "hour", "session", "team", ["day", "model"]])
def test_a_breakdown_adds_up_to_the_totals(verified, by):
    result = verified(ROWS, by=by)
    totals = {"cost_usd": pytest.approx(result["cost"]["usd"])}
    totals |= {name: result[name] for name in ("calls", "failed", "input_tokens", "output_tokens")}
    assert {name: sum(it[name] for it in result["by"].values()) for name in totals} == totals


def test_days_come_in_their_order_and_two_names_make_one_key(verified):
    by = verified(ROWS[:13], by=["day", "model"])["by"]
    assert {key: it["calls"] for key, it in by.items()} == {
        "2026-03-10 / gpt-4o": 6,
        "2026-03-10 / gpt-4o-mini": 6,
        "2026-03-11 / gpt-4o": 1,
    }
    assert list(by) == sorted(by)
    assert list(verified(ROWS[-2:], by="hour")["by"]) == ["(no time)", "2026-03-10 17:00"]


def test_what_the_whole_log_cannot_show_is_null_in_each_part(verified):
    [part] = verified([{"model": "mine", "prompt_tokens": 5}], by="model")["by"].values()
    assert [part[name] for name in ("failed", "input_tokens", "output_tokens", "cost_usd")] == [
        None,
        5,
        None,
        None,
    ]


def test_each_model_has_its_median_and_its_slow_end(verified):
    model = verified(ROWS)["models"]["gpt-4o"]
    assert (model["median_latency_ms"], model["p95_latency_ms"]) == (1900, 3700)


def test_the_dearest_sessions_and_tags_are_named(verified):
    dearest = verified(ROWS, 'tags = ["team"]')["dearest"]
    assert [
        (it["by"], it["value"], it["calls"]) for it in dearest if it["value"] in ("s0", "a")
    ] == [("session", "s0", 14), ("team", "a", 30)]
    assert dearest[0]["cost_usd"] == pytest.approx(7 * 0.0035 + 7 * 0.00021)


@pytest.mark.parametrize(
    ("window", "calls", "failed"),
    [
        ({"since": "2026-03-11"}, 28, 0),
        ({"until": "2026-03-10"}, 13, 1),
        ({"since": "2026-03-10T14:00", "until": "2026-03-10T17:00"}, 3, 0),
    ],
)
def test_a_period_narrows_the_totals(verified, window, calls, failed):
    result = verified(ROWS, by="day", **window)
    assert (result["calls"], result["failed"]) == (calls, failed)
    assert sum(it["calls"] for it in result["by"].values()) == calls


def test_a_period_with_no_call_is_refused_with_the_logs_own(verified):
    with pytest.raises(InputError, match="from 2026-03-10 12:00 to 2026-03-12 03:00"):
        verified(ROWS, since="2027-01-01")


def test_a_retry_just_after_the_period_still_counts_and_a_fault_there_does_not(verified, tmp_path):
    (tmp_path / "chain.toml").write_text(CHAIN)
    cut = {"finish_reason": "length", "max_tokens": 100, "attempt": 1}
    rows = [flat("a", 0, **cut), flat("a", 90, attempt=2, max_tokens=400), flat("b", 99, **cut)]
    options = {"chain": tmp_path / "chain.toml", "finished": True}
    assert verified(rows, **options)["finding_counts"] == {"missed_retry": 1}
    narrowed = verified(rows, until="2026-03-10T12:01", **options)
    assert (narrowed["finding_counts"], narrowed["production"]["as_expected"]) == ({}, 1)


def asked(every=30, cached=0, first=lambda n: SYSTEM):
    rows = [exchange(f"r{n}", n * every, prompt=f"Question {n}?") for n in range(11)]
    for n, row in enumerate(rows):
        row["request"]["messages"].insert(0, first(n))
        details = {} if cached is None else {"prompt_tokens_details": {"cached_tokens": cached}}
        row["response"]["usage"] |= {"prompt_tokens": 2000, **details}
    return rows


def test_a_long_start_that_is_never_cached_is_priced(verified):
    [saving] = verified(asked())["savings"]
    assert (saving["what"], saving["calls"]) == ("uncached_prefix", 10)
    assert saving["usd"] == pytest.approx(10 * 2000 * (2.5 - 1.25) / 10**6, rel=0.01)


@pytest.mark.parametrize(
    "rows",
    [
        asked(cached=1024),
        asked(cached=None),
        asked(every=HOUR),
        asked(first=lambda n: SYSTEM | {"content": f"{n} {SYSTEM['content']}"}),
        [flat(n, n, session_id="s", prompt_tokens=1000 + n % 2 * 900) for n in range(20)],
    ],
    ids=["cached", "not logged", "too far apart", "no common start", "no conversation"],
)
def test_no_saving_is_claimed_that_the_log_does_not_show(verified, rows):
    assert verified(rows)["savings"] == []


def test_a_sessions_own_history_is_priced(verified):
    rows = [flat(n, n * 600, session_id="s", prompt_tokens=1000 + 150 * n) for n in range(6)]
    [saving] = verified(rows)["savings"]
    resent = sum(1100 + 150 * n for n in range(5))
    assert (saving["what"], saving["usd"]) == ("history", pytest.approx(resent * 2.5 / 10**6))


def test_the_first_screen_is_short_and_says_each_thing_once(substrate, tmp_path):
    outage = [flat(None, 41 * HOUR + n, error="No credit", status=402) for n in range(9)]
    (log := tmp_path / "app.jsonl").write_text(lines(ROWS + outage))
    screen = substrate("verify", log).stdout
    assert screen.startswith("1. warning: 9 calls failed with HTTP 402, insufficient credit")
    assert (screen.count("402"), len(screen.splitlines()) <= 30) == (1, True)
    for text in ("1 with a time-out", "95% within", "By hour", "session `s0`", "`attempt` would"):
        assert text in screen
    verbose = substrate("verify", log, "--verbose").stdout
    assert [(it in screen, it in verbose) for it in ("Decisions", "self-check")] == [
        (False, True)
    ] * 2
