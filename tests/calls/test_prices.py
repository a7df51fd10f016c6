"""Costs against `genai-prices`, which is asked about each response in its own way."""

import json
from datetime import UTC, datetime

import pytest
from genai_prices import extract_usage
from hypothesis import given
from hypothesis import strategies as st

from substrate_pipeline import verify_logs

AT = datetime(2026, 12, 1, 12, tzinfo=UTC)
COUNT = st.integers(0, 40_000)


@pytest.fixture(scope="module")
def cost(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prices")

    def cost(response, config=""):
        (folder / "a.jsonl").write_text(json.dumps({"ts": AT.isoformat(), "response": response}))
        (folder / "a.toml").write_text(config)
        found = verify_logs(folder / "a.jsonl", config=folder / "a.toml")["cost"]
        return None if found["unpriced_calls"] else found["usd"]

    return cost


def listed(response, provider, flavor="default"):
    usage = extract_usage(response, provider_id=provider, api_flavor=flavor)
    return pytest.approx(float(usage.calc_price(genai_request_timestamp=AT).total_price), abs=1e-6)


def claude(model="claude-sonnet-4-5", **usage):
    usage = {"input_tokens": 1000, "output_tokens": 100} | usage
    return {
        "id": "msg_1",
        "type": "message",
        "model": model,
        "stop_reason": "end_turn",
        "usage": usage,
    }


def chat(model="gpt-4o", tier=None, **usage):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100} | usage
    choices = [{"index": 0, "finish_reason": "stop", "message": {"content": "ok"}}]
    return {
        "object": "chat.completion",
        "model": model,
        "choices": choices,
        "usage": usage,
        "service_tier": tier,
    }


@given(st.sampled_from(["claude-sonnet-4-5", "claude-haiku-4-5"]), *[COUNT] * 4, st.integers(0, 3))
def test_anthropics_usage(cost, model, fresh, read, short, hour, searches):
    response = claude(
        model,
        input_tokens=1 + 5 * fresh,
        cache_read_input_tokens=read,
        cache_creation_input_tokens=short + hour,
        cache_creation={"ephemeral_5m_input_tokens": short, "ephemeral_1h_input_tokens": hour},
        server_tool_use={"web_search_requests": searches},
    )
    assert cost(response) == listed(response, "anthropic")


@given(COUNT, COUNT, COUNT)
def test_openais_audio(cost, text, heard, spoken):
    response = chat(
        "gpt-audio",
        prompt_tokens=1 + text + heard,
        completion_tokens=1 + spoken,
        prompt_tokens_details={"audio_tokens": heard},
        completion_tokens_details={"audio_tokens": spoken},
    )
    assert cost(response) == listed(response, "openai", "chat")


@given(st.sampled_from(["gemini-2.5-flash", "gemini-2.5-pro"]), COUNT, COUNT, COUNT)
def test_geminis_usage(cost, model, text, heard, thought):
    details = [
        {"modality": "TEXT", "tokenCount": 1 + 6 * text},
        {"modality": "AUDIO", "tokenCount": heard},
    ]
    usage = {"promptTokenCount": 1 + 6 * text + heard, "promptTokensDetails": details}
    usage |= {"candidatesTokenCount": 50, "thoughtsTokenCount": thought}
    response = {
        "modelVersion": model,
        "candidates": [{"finishReason": "STOP"}],
        "usageMetadata": usage,
    }
    assert cost(response) == listed(response, "google")


def test_a_tier_has_its_own_price(cost):
    assert cost(claude(service_tier="batch")) == cost(claude(service_tier="standard")) / 2
    assert (
        cost(chat("gpt-5", "flex"))
        < cost(chat("gpt-5", "default"))
        < cost(chat("gpt-5", "priority"))
    )


@pytest.mark.parametrize("steps", [1, 12])
def test_an_advisors_steps_are_priced_as_its_own_model(cost, steps):
    counts = {"input_tokens": 1000, "output_tokens": 100}
    advice = {"type": "advisor_message", "model": "claude-opus-4-5", **counts}
    response = claude(iterations=[{"type": "message", **counts}, *[advice] * steps])
    assert cost(response) == pytest.approx(cost(claude()) + steps * cost(claude("claude-opus-4-5")))


def test_only_a_batchs_own_envelope_halves_the_price(cost):
    batched = {"custom_id": "0", "response": {"status_code": 200, "body": chat()}}
    assert cost(batched) == cost({"custom_id": "a", "answer": chat()}) / 2 == cost(chat()) / 2


def test_a_stream_has_the_tier_that_it_ends_with(cost):
    def event(kind, **more):
        response = {"id": "resp_0123456789abcdef", "object": "response", "model": "gpt-5"}
        return {"type": f"response.{kind}", "response": response | more}

    usage = {"input_tokens": 1000, "output_tokens": 100}
    start = event("created", status="in_progress", service_tier="priority")
    end = event("completed", status="completed", service_tier="default", usage=usage)
    assert cost([start, end]) == cost(chat("gpt-5"))


def test_cohere_bills_other_counts_than_it_uses(cost):
    used, billed = ({"input_tokens": n, "output_tokens": 100} for n in (5000, 1000))
    response = {"id": "c", "model": "command-a-03-2025", "finish_reason": "COMPLETE"}
    response |= {
        "message": {"role": "assistant"},
        "usage": {"tokens": used, "billed_units": billed},
    }
    assert cost(response) == pytest.approx(0.0035)


@pytest.mark.parametrize(
    "response",
    [
        chat(tier="unheard-of"),
        claude(speed="fast"),
        chat(prompt_tokens_details={"audio_tokens": 500}),
        chat(prompt_tokens_details={"cached_tokens": 600, "cache_write_tokens": 600}),
        chat(completion_tokens=None),
        claude(iterations=[{"model": "unheard-of", "input_tokens": 5, "output_tokens": 5}]),
    ],
)
def test_usage_that_cannot_be_priced_in_full_is_unpriced(cost, response):
    assert cost(response) is None


def test_an_own_price_needs_a_rate_for_each_charge(cost):
    response = claude("ours", server_tool_use={"web_search_requests": 2})
    own = '[[prices]]\nmodel = "ours"\ninput = 1\noutput = 10\n'
    assert cost(response, own) is None
    assert cost(response, own + "other.web_searches_kcount = 5") == pytest.approx(0.012)
