"""Each rule fails on its fault, passes on correct data, and is null without its fields."""

import tomllib

import pytest

from substrate_pipeline.calls.checks import ALLOW_IT, CHECKS, contract_findings
from substrate_pipeline.calls.contracts import ANY, contracts, documented_reasons, meaning
from substrate_pipeline.calls.model_names import is_substitute
from tests.calls.helpers import FLAT, SAMPLES, completion

CLAUDE, GEMINI = SAMPLES["anthropic"][0], SAMPLES["gemini_snake"][1]
BEDROCK, LITELLM = SAMPLES["bedrock"][0], SAMPLES["litellm_native"][0]
BARE = {"finish_reason": "length"}
REASONED = {"completion_tokens_details": {"reasoning_tokens": 20}}
ON_TOP = {"completion_tokens_details": {"reasoning_tokens": 300}, "total_tokens": 420}


def sent(response, **request):
    return {"request": request, "response": response}


def using(row, key="usage", **counts):
    return row | {key: row[key] | counts}


def native(reason):
    choice = {"finish_reason": "stop", "provider_specific_fields": {"native_finish_reason": reason}}
    return LITELLM | {"response": {"choices": [choice]}}


CASES = {
    "undocumented_finish_reason": {
        True: [
            *(completion(reason) for reason in ("eos", "end_turn", "STOP", "abort")),
            CLAUDE | {"stop_reason": "stop"},
            BEDROCK | {"stopReason": "refusal"},
            FLAT | {"finish_reason": "eos"},
            FLAT | {"provider": "anthropic"},
            native("network_error"),
        ],
        False: [
            completion("abort", provider="vllm"),
            FLAT | {"finish_reason": "end_turn"},
            FLAT | {"provider": "openai", "finish_reason": "completed"},
            native("SAFETY"),
        ],
        None: [completion(None)],
    },
    "over_budget": {
        True: [FLAT | {"max_tokens": 19}, sent(GEMINI, max_tokens=19), sent(CLAUDE, max_tokens=0)],
        False: [
            FLAT | {"max_tokens": 20},
            sent(completion(model="grok-4", usage=ON_TOP), max_tokens=64),
        ],
        None: [
            completion(),
            FLAT | {"max_tokens": 0},
            sent(completion(), max_tokens=10, n=2),
            sent(completion(choices=completion()["choices"] * 2), max_tokens=10),
            sent(using(CLAUDE, server_tool_use={"web_search_requests": 1}), max_tokens=10),
        ],
    },
    "missing_finish_reason": {
        True: [completion(None), FLAT | {"finish_reason": " "}, {"ts": FLAT["ts"], "model": "m"}],
        False: [FLAT, {"model": "m", "error": "timeout"}],
    },
    "usage_inconsistent": {
        True: [
            completion(usage={"total_tokens": 121}),
            completion(usage=ON_TOP),
            completion(usage={"prompt_tokens_details": {"cached_tokens": 101}}),
            using(BEDROCK, totalTokens=24),
            using(GEMINI, "usage_metadata", total_token_count=1021),
            FLAT | {"provider": "openai", "cached_tokens": 1201},
            FLAT | {"provider": "openai", "reasoning_tokens": 21},
            *(FLAT | {"completion_tokens": count} for count in (1.5, -1, True, "many", "1.000")),
        ],
        False: [
            completion(usage=REASONED),
            completion(model="grok-4", usage=ON_TOP),
            BEDROCK,
            using(GEMINI, "usage_metadata", total_token_count=1008, thoughts_token_count=5),
            using(GEMINI, "usage_metadata", total_token_count=1050, tool_use_prompt_token_count=30),
            FLAT | {"cached_tokens": 9000, "total_tokens": 10220},
            FLAT | {"cached_tokens": 900, "total_tokens": 1220, "provider": "anthropic"},
        ],
        None: [FLAT, completion(usage={"total_tokens": 0}), BARE | {"total_tokens": 9}],
    },
    "suspect_truncation": {
        True: [sent(completion(reason), max_tokens=20) for reason in ("stop", "tool_calls")],
        False: [sent(completion("length"), max_tokens=20), FLAT],
        None: [completion(), BARE | {"max_tokens": 20}],
    },
    "empty_truncation": {
        True: [
            completion("length", ""),
            completion("length", None),
            completion("length", usage=REASONED),
            CLAUDE | {"stop_reason": "max_tokens", "content": [{"thinking": "Hmm"}]},
            FLAT | BARE | {"completion_tokens": 0},
        ],
        False: [completion("length"), completion("stop", ""), FLAT],
        None: [BARE, sent(CLAUDE | {"stop_reason": "max_tokens", "content": []}, max_tokens=0)],
    },
    "model_substituted": {
        True: [sent(completion(model="gpt-4o-mini"), model="gpt-4o")],
        False: [sent(completion(model="gpt-4o-2024-08-06"), model="gpt-4o")],
        None: [completion(), FLAT, sent(completion(), model="fast")],
    },
    "unreadable_field": {
        True: [FLAT | {"ts": "01/02/2026"}, FLAT | {"max_tokens": "lots"}, FLAT | {"attempt": 1.5}],
        False: [FLAT],
    },
}


@pytest.mark.parametrize("rule", [check.name for check in CHECKS])
def test_a_rule(log, rule):
    cases = [(row, fails) for fails, rows in CASES[rule].items() for row in rows]
    # Each has a request of its own, so that rows with one id stay apart.
    checked = log.checked([*({"request_id": n} | row for n, (row, _) in enumerate(cases)), FLAT])
    found = zip(cases, checked[rule][:-1], strict=True)
    assert [(row, fails) for (row, _), fails in found] == cases
    assert contract_findings(checked).filter(rule=rule).height == len(CASES[rule][True])


def test_each_documented_reason_passes_and_means_the_same_in_every_api(log):
    apis = contracts().api
    rows = [{"provider": name, "finish_reason": r} for name in apis for r in apis[name].reasons]
    assert log.findings(rows).is_empty()
    assert all(meaning(r) == meant for api in apis.values() for r, meant in api.reasons.items())
    assert "eos" not in documented_reasons(ANY)


def test_an_allowed_reason_holds_for_its_model_only(log):
    allowed = [{"model": "llama-*", "finish_reasons": {"cut": "length"}}]
    rows = [completion("cut", model=model) for model in ("Llama-3", "gpt-4o")]
    checked = log.checked(rows, contracts=allowed)
    assert checked.select("undocumented_finish_reason", "finish").rows() == [
        (False, "length"),
        (True, "other"),
    ]


@pytest.mark.parametrize(
    ("row", "settings"),
    [
        (completion("abort"), {"provider": "vllm"}),
        (completion("abort"), {"contracts": [{"model": "gpt-*", "provider": "vllm"}]}),
        (completion(usage=ON_TOP), {"provider": "xai"}),
        (sent(completion(), model="o3-mini"), {"contracts": [{"served_as": "gpt-*"}]}),
    ],
)
def test_a_setting_clears_a_finding(log, row, settings):
    assert log.findings([row]).height == 1
    assert log.findings([row], **settings).is_empty()


def test_a_configured_provider_narrows_flat_rows(log):
    assert log.findings([FLAT], provider="gemini")["rule"].item() == "undocumented_finish_reason"


@pytest.mark.parametrize(
    ("sent_", "served", "expected"),
    [
        ("gpt-4", "gpt-4-0613", False),
        ("openai/GPT-4o", "gpt-4o-2024-08-06", False),
        ("claude-3-5-sonnet-latest", "claude-3-5-sonnet-20241022", False),
        ("claude-sonnet-4-0", "us.anthropic.claude-sonnet-4-20250514-v1:0", False),
        ("models/gemini-2.5-flash", "gemini-2.5-flash-preview-05-20", False),
        ("gemini-flash-latest", "gemini-2.5-flash", False),
        ("llama3.2", "llama3.2:latest", False),
        ("gemini-flash-latest", "gemini-2.5-flash-lite", True),
        ("gpt-4", "gpt-4.1", True),
        ("gpt-4o-2024-08-06", "gpt-4o-2024-05-13", True),
        ("claude-sonnet-4", "claude-sonnet-4-5-20250929", True),
        ("fast", "gpt-4o", None),
        ("support-bot-2", "gpt-4o-2024-08-06", None),
        ("gpt4o-eastus2", "gpt-4o-2024-08-06", False),
        ("gpt-4o-prod", "gpt-4o-mini", None),
        ("gpt-chat-pilot", "gpt-35-turbo", None),
        ("gpt4-support-bot", "gpt-4-0613", None),
        ("gpt-5-high", "gpt-5-nano", True),
        ("gpt-5-codex", "gpt-5-mini", True),
        ("gpt-4o-support", "llama-3.3-70b", True),
        ("gpt-35-turbo", "gpt-3.5-turbo-0125", False),
        ("us-gov.anthropic.claude-opus-4-6-v1", "claude-opus-4-6", False),
        ("jp.anthropic.claude-opus-4-6-v1", "claude-haiku-4-5", True),
        ("arn:aws:bedrock:eu-west-1:1:application-inference-profile/a1b2", "claude-opus-4-6", None),
        ("o1-preview", "o1-2024-12-17", True),
        ("openai/gpt-oss-20b:fireworks-ai", "accounts/fireworks/models/gpt-oss-20b", None),
        ("qwen/qwen3-32b:free", "qwen/qwen3-8b", True),
        ("house-7b", "shed-1b", True),
    ],
)
def test_a_snapshot_is_no_substitute(sent_, served, expected):
    assert is_substitute(sent_, served) is expected


@pytest.mark.parametrize(
    ("reason", "key"),
    [("eos", "eos"), ("cut-off_2", "cut-off_2"), ("a.b", '"a.b"'), ('é "x"\ny', '"é \\"x\\"\\ny"')],
)
def test_an_undocumented_reason_has_a_brief_and_a_remedy_that_works(log, reason, key):
    rows = [FLAT | {"finish_reason": reason}]
    message, brief, remedy = log.findings(rows)["message", "brief", "remedy"].row(0)
    assert message.startswith(brief + ALLOW_IT)
    assert remedy.split("\n") == [
        "[[contracts]]",
        'model = "phi-4"',
        f'finish_reasons = {{ {key} = "{meaning(reason)}" }}',
    ]
    assert log.findings(rows, **tomllib.loads(remedy)).is_empty()


def test_other_findings_have_no_brief_or_remedy(log):
    found = log.findings([FLAT | {"max_tokens": 10}])
    assert found["rule", "brief", "remedy"].rows() == [("over_budget", None, None)]
