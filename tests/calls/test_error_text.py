"""What is kept of a failed call: its cleaned error, and the wait that the server asked for."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from substrate_pipeline import verify_logs
from substrate_pipeline.calls.error_text import LONGEST_ERROR, cleaned, words_tested
from tests.support.logs import call
from tests.support.steps import read_logs

NAME, KEY = "Orlaith Quennell", "7d41c09be25a4f6d83b1e07c5a92f3d8"


def failed(error, **fields):
    return call("r", finish_reason=None, error=error, **fields)


@pytest.mark.parametrize(
    ("error", "kept"),
    [
        (f"Invalid value for 'messages[0].content': '{NAME} has asthma'", "Invalid value for"),
        (f"Invalid prompt: {NAME}, born 1971-04-09, has asthma", "Invalid prompt"),
        (f"400 {{'error': {{'message': \"Bad input: '{NAME}'\"}}}}", "Bad input"),
        (f"Input should be a valid string [input_value={{'a': \"{NAME}\"}}]", "valid string"),
        (f"Unexpected token, ```{NAME} has asthma", "Unexpected token"),
        (f"Access denied for {KEY}", "Access denied"),
        (f"Timeout at https://app:{KEY}@example.com/v1?q=asthma", "Timeout"),
        ("Invalid prompt: my account was suspended in 1971", "Invalid prompt: …"),
        ("orlaith_quennell", "…"),
        ('Error: 504 "upstream request timeout"', "upstream request timeout"),
        ("No such user: orlaith@example.com", "No such user"),
        ("Cannot parse 哮喘患者", "Cannot parse"),
    ],
)
def test_an_error_keeps_its_own_words_and_nothing_that_it_quotes(error, kept):
    text = cleaned(error)
    assert kept in text
    private = ("orlaith", "quennell", "asthma", "1971", KEY[:8], "哮喘")
    assert [part for part in private if part in text.lower()] == []


@pytest.mark.parametrize(
    "error",
    ["Request timed out.", "socket hang up", "rate_limit_exceeded", "HTTP 503", "APITimeoutError"],
)
def test_a_plain_error_stays_as_it_is(error):
    assert cleaned(error) == error


@given(
    st.text() | st.lists(st.sampled_from(["rate", "Bob", "'", '"', "12", " ", ":"])).map("".join)
)
def test_any_error_stays_one_and_is_short(error):
    assert 0 < len(cleaned(error * 20)) <= LONGEST_ERROR


@pytest.mark.parametrize(
    ("word", "error", "is_found"),
    [
        ("timeout", f"Upstream timeout for '{NAME}'", True),
        ("zorgle", f"ZorgleGateway is busy with '{NAME}'", True),
        ("timeout", f"Upstream said 'a timeout for {NAME}'", True),
        ("timed out", f"Upstream said 'it timed out for {NAME}'", True),
        ("zorgle", "Request timed out.", False),
    ],
)
def test_a_word_that_a_rule_looks_for_is_kept(word, error, is_found):
    own_words = words_tested([f"when = \"error ILIKE '%{word}%'\""])
    assert (word in cleaned(error, own_words).lower()) == is_found


def test_a_rule_finds_a_word_that_would_otherwise_be_removed(tmp_path):
    (log := tmp_path / "a.jsonl").write_text(failed(f"ZorgleGateway is busy with '{NAME}'"))
    (chain := tmp_path / "chain.toml").write_text(
        "[[after]]\nrule = 'retry_on_error'\nmax_attempts = 2\nwhen = \"error ILIKE '%zorgle%'\""
    )
    assert verify_logs(log, chain=chain)["finding_counts"]["missed_retry"] == 1


def test_a_value_that_is_no_count_is_not_quoted_if_it_may_be_a_prompt(tmp_path):
    (log := tmp_path / "a.jsonl").write_text(
        call("a", prompt_tokens=NAME) + call("b", prompt_tokens="12k")
    )
    hidden, shown = read_logs([log]).calls["usage_problem"]
    assert "`…`" in hidden
    assert "`12k`" in shown


def test_a_wait_is_read_in_every_form(log):
    cases = [
        ({"retry_after": 30}, 30),
        ({"headers": {"retry-after": "Tue, 10 Mar 2026 12:01:30 GMT"}}, 90),
        ({"headers": {"retry-after": "Tue, 10 Mar 2026 11:00:00 GMT"}}, 0),
        ({"headers": {"retry-after-ms": "1500"}}, 1.5),
        ({"retry_after": "1m30s"}, 90),
        ({"error": {"code": 429, "message": "Quota", "details": [{}, {"retryDelay": "17s"}]}}, 17),
        ({"error": "429 RESOURCE_EXHAUSTED. {'details': [{'retryDelay': '41s'}]}"}, 41),
        ({"error": "429 {'retryDelay': '539.5ms'}"}, 0.5395),
        ({"error": "429, retry_after: 2 minutes"}, 120),
        ({"error": "429, retry_after=2026-03-10T12:00:30Z"}, 30),
        ({"error": "429. Retry-After: Tue, 10 Mar 2026 12:00:30 GMT"}, 30),
        ({"error": {"message": "Rate limit", "responseHeaders": {"retry-after": "30"}}}, 30),
        ({"error": "Rate limit reached. Please try again in 250ms."}, 0.25),
        ({"error": "Rate limit reached. Retrying in 2 seconds."}, None),
    ]
    lines = "".join(failed(**{"error": "Rate limit"} | fields) for fields, _ in cases)
    found = zip(cases, log.calls(lines.encode())["retry_after_seconds"], strict=True)
    assert [(fields, seconds) for (fields, _), seconds in found] == cases
