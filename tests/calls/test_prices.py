"""Costs against `genai-prices`, which is asked about each response in its own way."""

import random
from datetime import UTC, datetime

import pytest
from genai_prices import extract_usage

from substrate_pipeline.calls.prices import Price, with_costs

AT = datetime(2026, 12, 1, 12, tzinfo=UTC)


@pytest.fixture
def costs(log):
    """What each response costs, or None if it is unpriced."""

    def costs(*responses, prices=()):
        calls = log.calls([{"ts": AT.isoformat(), "response": each} for each in responses])
        return with_costs(calls, [*map(Price.model_validate, prices)])["usd"].to_list()

    return costs


def listed(response, provider, flavor="default"):
    usage = extract_usage(response, provider_id=provider, api_flavor=flavor)
    return pytest.approx(float(usage.calc_price(genai_request_timestamp=AT).total_price), abs=1e-6)


def claude(model="claude-sonnet-4-5", **usage):
    usage = {"input_tokens": 1000, "output_tokens": 100} | usage
    return {"type": "message", "model": model, "stop_reason": "end_turn", "usage": usage}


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


def anthropics_usage(chance, fresh, read, short, hour):
    return claude(
        chance.choice(["claude-sonnet-4-5", "claude-haiku-4-5"]),
        input_tokens=1 + 5 * fresh,
        cache_read_input_tokens=read,
        cache_creation_input_tokens=short + hour,
        cache_creation={"ephemeral_5m_input_tokens": short, "ephemeral_1h_input_tokens": hour},
        server_tool_use={"web_search_requests": chance.randint(0, 3)},
    )


def openais_audio(_, text, heard, spoken, __):
    return chat(
        "gpt-audio",
        prompt_tokens=1 + text + heard,
        completion_tokens=1 + spoken,
        prompt_tokens_details={"audio_tokens": heard},
        completion_tokens_details={"audio_tokens": spoken},
    )


def geminis_usage(chance, text, heard, thought, _):
    details = [
        {"modality": "TEXT", "tokenCount": 1 + 6 * text},
        {"modality": "AUDIO", "tokenCount": heard},
    ]
    usage = {"promptTokenCount": 1 + 6 * text + heard, "promptTokensDetails": details}
    usage |= {"candidatesTokenCount": 50, "thoughtsTokenCount": thought}
    return {
        "modelVersion": chance.choice(["gemini-2.5-flash", "gemini-2.5-pro"]),
        "candidates": [{"finishReason": "STOP"}],
        "usageMetadata": usage,
    }


@pytest.mark.parametrize(
    ("response", "api"),
    [
        (anthropics_usage, ["anthropic"]),
        (openais_audio, ["openai", "chat"]),
        (geminis_usage, ["google"]),
    ],
)
def test_any_usage_costs_what_the_library_says(costs, response, api):
    chance = random.Random(0)

    def count():
        return chance.choice([0, 1, 40_000, chance.randrange(40_000), chance.randrange(40_000)])

    responses = [response(chance, count(), count(), count(), count()) for _ in range(100)]
    assert costs(*responses) == [listed(each, *api) for each in responses]


def test_a_tier_has_its_own_price(costs):
    batch, standard = costs(claude(service_tier="batch"), claude(service_tier="standard"))
    assert batch == standard / 2
    flex, default, priority = costs(*(chat("gpt-5", it) for it in ("flex", "default", "priority")))
    assert flex < default < priority


@pytest.mark.parametrize("steps", [1, 12])
def test_an_advisors_steps_are_priced_as_its_own_model(costs, steps):
    counts = {"input_tokens": 1000, "output_tokens": 100}
    advice = {"type": "advisor_message", "model": "claude-opus-4-5", **counts}
    response = claude(iterations=[{"type": "message", **counts}, *[advice] * steps])
    advised, alone, advisor = costs(response, claude(), claude("claude-opus-4-5"))
    assert advised == pytest.approx(alone + steps * advisor)


def test_only_a_batchs_own_envelope_halves_the_price(costs):
    batched = {"custom_id": "0", "response": {"status_code": 200, "body": chat()}}
    halved, wrapped, plain = costs(batched, {"custom_id": "a", "answer": chat()}, chat())
    assert halved == wrapped / 2 == plain / 2


def test_a_stream_has_the_tier_that_it_ends_with(costs):
    def event(kind, **more):
        response = {"id": "resp_0123456789abcdef", "object": "response", "model": "gpt-5"}
        return {"type": f"response.{kind}", "response": response | more}

    usage = {"input_tokens": 1000, "output_tokens": 100}
    start = event("created", status="in_progress", service_tier="priority")
    end = event("completed", status="completed", service_tier="default", usage=usage)
    assert costs([start, end]) == costs(chat("gpt-5"))


def test_cohere_bills_other_counts_than_it_uses(costs):
    used, billed = ({"input_tokens": n, "output_tokens": 100} for n in (5000, 1000))
    response = {"id": "c", "model": "command-a-03-2025", "finish_reason": "COMPLETE"}
    response |= {
        "message": {"role": "assistant"},
        "usage": {"tokens": used, "billed_units": billed},
    }
    assert costs(response) == [pytest.approx(0.0035)]


def test_usage_that_cannot_be_priced_in_full_is_unpriced(costs):
    responses = [
        chat(tier="unheard-of"),
        claude(speed="fast"),
        chat(prompt_tokens_details={"audio_tokens": 500}),
        chat(prompt_tokens_details={"cached_tokens": 600, "cache_write_tokens": 600}),
        chat(completion_tokens=None),
        claude(iterations=[{"model": "unheard-of", "input_tokens": 5, "output_tokens": 5}]),
    ]
    assert costs(*responses) == [None] * len(responses)


def test_an_own_price_needs_a_rate_for_each_charge(costs):
    response = claude("ours", server_tool_use={"web_search_requests": 2})
    own = {"model": "ours", "input": 1, "output": 10}
    assert costs(response, prices=[own]) == [None]
    own["other"] = {"web_searches_kcount": 5}
    assert costs(response, prices=[own]) == [pytest.approx(0.012)]


def test_only_a_star_in_an_own_prices_model_stands_for_other_text(costs):
    prices = [[{"model": name, "input": 1, "output": 10}] for name in ("our*", "our?")]
    assert [costs(claude("ours"), prices=it) != [None] for it in prices] == [True, False]
