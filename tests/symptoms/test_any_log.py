"""The checks that need no finish reason, on their faults and on what only looks like them."""

import json
import random
from itertools import accumulate

import pytest

from substrate_pipeline import verify_logs
from substrate_pipeline.project import Project
from tests.support.logs import after, append
from tests.support.steps import run_steps
from tests.symptoms.healthy import KINDS, healthy
from tests.symptoms.helpers import attempts, exchange, flat, lines

NO_CREDIT = {"error": "Insufficient credits", "status": 402}
DOWN = {"error": "Service unavailable", "status": 503}
QUOTA = "You exceeded your current quota, please check your plan and billing details."
SDK_QUOTA = f"Error code: 429 - {{'message': '{QUOTA * 3}', 'code': 'insufficient_quota'}}"


def counted(sent, received=None, every=60, **more):
    """Calls that record only their counts."""
    pairs = zip(sent, received or [50] * len(sent), strict=True)
    counts = ({"prompt_tokens": a, "completion_tokens": b} for a, b in pairs)
    row = {"model": "gpt-4o", **more}
    return [row | it | {"ts": after(seconds=n * every).isoformat()} for n, it in enumerate(counts)]


def said(text, tokens, seconds=99, **message):
    row = exchange("last", seconds, text, prompt=f"At {seconds}.")
    row["response"]["usage"]["completion_tokens"] = tokens
    row["response"]["choices"][0]["message"] |= message
    return row


def lengths(piled, count=80, seed=1):
    rng = random.Random(seed)
    sizes = [rng.randint(200, 950) for _ in range(count - len(piled))] + piled
    return rng.sample(range(500, 5000), count), rng.sample(sizes, count)


def pasted(turns, grown):
    """A conversation in which each prompt is `grown` from the last, its answer and a question."""
    rng = random.Random(2)
    received = [rng.randint(40, 200) for _ in range(turns)]
    sent = accumulate(received[:-1], lambda a, b: grown(a) + b + rng.randint(20, 60), initial=900)
    return counted(list(sent), received, session_id="s")


def traffic(failing, count=100, start=0, every=60):
    return [flat(None, start + n * every, **failing(n) or {}) for n in range(count)]


def retried(first, requests):
    """Requests whose second attempt is answered, where the first one fails."""
    rows = []
    for n in range(requests):
        tries = [first(n), {}] if first(n) else [{}]
        rows += (flat(f"r{n}", n * 60 + k, attempt=k + 1, **it) for k, it in enumerate(tries))
    return rows


ANSWERS = [said("Done.", 9, n) for n in range(4)]
CEILING = [900, 1800, 2700, 3600, *[4096] * 4]
FAULTS = {
    "empty_answer": [
        [said("", 0)],
        [*ANSWERS, said(None, 2)],
        [flat("a", 0), flat("b", 1), flat("c", 2, completion_tokens=0)],
    ],
    "prompt_truncated": [
        counted(CEILING),
        [row for name in "ab" for row in counted(CEILING, session_id=name)],
        [
            row | {"prompt_chars": 4000 * n}
            for n, row in enumerate(counted([900, 1800, 2700, *[3333] * 5], session_id="s"))
        ],
    ],
    "suspect_truncation": [
        counted(*lengths([1023, *[1024] * 5])),
        counted(*lengths([1024] * 8), every=86400 // 2),
        counted(*lengths([977] * 9)),
    ],
    "retried_in_vain": [
        [flat("a", -9), *attempts((0, NO_CREDIT), (5, NO_CREDIT))],
        attempts(
            *[(n, {"error": SDK_QUOTA, "error_type": "RateLimitError"}) for n in (0, 5)], (999, {})
        ),
    ],
    "context_growth": [
        pasted(8, lambda sent: 2 * sent),
        pasted(9, lambda sent: 2 * sent - 800),
        counted([500 + 100 * n * n for n in range(10)], session_id="s"),
    ],
    "calls_failed": [
        traffic(lambda n: n > 70 and NO_CREDIT),
        traffic(lambda n: n % 30 == 9 and NO_CREDIT),
        traffic(lambda n: 400 < n < 412 and DOWN, count=1000, every=10),
        traffic(lambda n: n % 4 == 0 and DOWN),
        retried(lambda n: 30 < n < 50 and DOWN, 100),
    ],
}
HEALTHY = {
    "a refusal": [*ANSWERS, said(None, 4, refusal="No.")],
    "a redacted answer": [*ANSWERS, said("", 80)],
    "labels that are all redacted": [said("", 1, n) for n in range(5)],
    "a logger that writes 0 for every output": [flat(n, n, completion_tokens=0) for n in (1, 2)],
    "compaction": counted([900, 1800, 2700, 4096, 1000, 1900, 2800, 4096, 1100, 2000, 4096]),
    "a fixed prompt": counted([4096] * 12),
    "a prompt that is asked again": counted([900, 1800, 2700, *[3333] * 5], session_id="s"),
    "labels": counted(range(100, 180), [1, 2, 3, 3] * 20),
    "one fixed answer": counted(range(100, 180), [256] * 80),
    "one prompt's long answer": counted(
        [*range(70), *[99] * 9], [*range(250, 950, 10), *[1024] * 9]
    ),
    "a budget that is logged": counted(*lengths([1024] * 9), max_tokens=4096),
    "a rate limit in the words of a quota": attempts(
        *[(n, {"error": f"429 RESOURCE_EXHAUSTED. {QUOTA}"}) for n in (0, 5)], (9, {})
    ),
    "credit that was bought in time": attempts((0, NO_CREDIT), (500, {})),
    "steady growth": pasted(40, lambda sent: sent),
    "one large attachment": counted([900, 1100, 1300, 60000, 60300, 60700], session_id="s"),
    "the odd failure": traffic(lambda n: n in (7, 50, 51) and DOWN),
    "failures that retries healed": retried(lambda n: n % 6 == 0 and DOWN, 200),
    "long traces that each meet one": [
        flat(f"trace{n // 30}", n, **DOWN if n % 30 == 7 else {}) for n in range(600)
    ],
    "one request's many attempts": [flat("a", 0), *attempts(*[(n, DOWN) for n in range(20)])],
}


@pytest.mark.parametrize(
    ("rule", "rows"), [(rule, rows) for rule, cases in FAULTS.items() for rows in cases]
)
def test_a_fault_is_found_and_nothing_else(verified, rule, rows):
    assert verified(rows)["finding_counts"].keys() == {rule}


@pytest.mark.parametrize("case", HEALTHY)
def test_what_only_looks_like_one_passes(verified, case):
    assert verified(HEALTHY[case])["finding_counts"] == {}


@pytest.mark.parametrize("kind", KINDS)
def test_healthy_traffic_raises_nothing(verified, kind):
    assert verified(healthy(kind, 2000, seed=1))["finding_counts"] == {}


@pytest.mark.parametrize(
    ("rows", "summary"),
    [
        (
            traffic(lambda n: n >= 70 and NO_CREDIT),
            "30 calls failed with HTTP 402, insufficient credit, from 13:10 UTC on 2026-03-10 "
            "until the log ends",
        ),
        (
            traffic(lambda n: (n == 3 or 40 <= n < 50) and {"error": "Request timed out"}),
            "10 calls failed with a time-out from 12:40 UTC on 2026-03-10 to 12:49; it is over",
        ),
        (
            traffic(lambda n: 40 <= n < 62 and DOWN, start=11 * 3600),
            "22 calls failed with HTTP 503, a server error, from 23:40 UTC on 2026-03-10 to 00:01 "
            "on 2026-03-11; it is over",
        ),
        (
            retried(lambda n: 30 <= n < 50 and DOWN, 60),
            "20 calls failed with HTTP 503, a server error, from 12:30 UTC on 2026-03-10 to 12:49; "
            "it is over; retries healed them all",
        ),
        (
            [flat("a", 0), *(flat(f"r{n // 2}", n, attempt=1 + n % 2, **DOWN) for n in range(12))],
            "12 calls failed with HTTP 503, a server error, from 12:00 UTC on 2026-03-10 until the "
            "log ends; 6 requests got no answer",
        ),
    ],
)
def test_an_incident_says_what_failed_when_and_whether_it_is_over(verified, rows, summary):
    assert [it["summary"] for it in verified(rows)["incidents"]] == [summary]


def test_a_source_that_was_never_answered_is_an_error(verified):
    [incident] = verified([flat("r", 0, **NO_CREDIT)])["incidents"]
    assert (incident["rules"], incident["severity"]) == (["calls_failed"], "error")


def test_an_outage_that_goes_on_is_one_finding_from_night_to_night(tmp_path):
    rows = traffic(lambda n: 20 <= n < 60 and DOWN)
    (tmp_path / "substrate.toml").write_text('[sources.app]\nlogs = "logs"\n')
    project, seen = Project.open(tmp_path / "store", tmp_path / "substrate.toml"), []
    for start, stop in ((0, 40), (40, 100)):
        append(tmp_path / "logs" / "app.jsonl", lines(rows[start:stop]))
        [source] = run_steps(project, after(minutes=stop)).sources
        seen += [(it.summary[:8], it.summary[-8:], it.opened[0].at) for it in source.incidents]
    assert seen == [
        ("20 calls", "log ends", after(minutes=40)),
        ("40 calls", " is over", after(minutes=40)),
    ]


def test_each_home_made_log_raises_what_its_manifest_says(corpus, tmp_path):
    folder = corpus / "logs" / "homemade"
    manifest = json.loads((folder / "manifest.json").read_text())
    sources = (f'[sources.s{n}]\nlogs = "{folder / it}"\n' for n, it in enumerate(manifest))
    (tmp_path / "substrate.toml").write_text("".join(sources))
    project = Project.open(tmp_path / "store", tmp_path / "substrate.toml")
    stored = {source.name: source.totals.as_json() for source in run_steps(project).sources}
    for number, (name, entry) in enumerate(manifest.items()):
        for result in (verify_logs(folder / name), stored[f"s{number}"]):
            expected = {entry.get("rule"), "first_incident" in entry and "calls_failed"}
            assert result["finding_counts"].keys() == set(filter(None, expected)), name
            assert not [it for it in result["findings"] if it.get("request_id", "")[:3] == "ok-"]
            if text := entry.get("first_incident"):
                assert text in result["incidents"][0]["summary"]
