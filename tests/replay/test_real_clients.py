"""The stand-in, against the providers' own SDKs and LiteLLM's Router."""

import json
import os
import subprocess
from contextlib import ExitStack
from functools import cache

import pytest
import yaml

from substrate_pipeline.replay.environment import overrides
from substrate_pipeline.replay.scenarios import Scenario
from substrate_pipeline.replay.script import Script
from substrate_pipeline.replay.stand_in import StandIn
from tests.replay.helpers import PROGRAMS, PYTHON, scenarios_file
from tests.support.logs import DATA

pytestmark = pytest.mark.services

REASONS = {
    "chat": ("stop", "length", "tool_calls", "content_filter"),
    "responses": ("completed", "max_output_tokens", "completed", "content_filter"),
    "messages": ("end_turn", "max_tokens", "tool_use", "refusal"),
    "gemini": ("STOP", "MAX_TOKENS", "STOP", "SAFETY"),
    "node": ("stop", "length", "tool_calls", "content_filter"),
}
ANSWERS = {
    "stop": "This is the stand-in's answer.",
    "length": "This is the sta",
    "tool_call": '{"number": 1}',
    "filtered": "",
}
ERRORS = ("400 context_window", "429 with Retry-After", "529")
BROKEN = ("dropped", "cut", "503 in a stream")


def needed(variable):
    if not (value := os.environ.get(variable)):
        pytest.fail(f"needs real clients: set {variable} as .ci/run does")
    return value


@cache
def seen_by(language):
    """What each client made of each outcome, and the calls that the stand-in recorded."""
    clients = ["node"] if language == "node" else [name for name in REASONS if name != "node"]
    keys = [(c, s, o) for c in clients for s in (False, True) for o in (*ANSWERS, *ERRORS, *BROKEN)]
    keys += [("chat", False, "timeout")] if language == "python" else []
    scripts, cases = [Script(Scenario(outcomes=[key[2]])) for key in keys], []
    if language == "node":
        command = ["node", PROGRAMS / "sdks.cjs"]
        inherited = os.environ | {"NODE_PATH": needed("SUBSTRATE_NODE_MODULES")}
    else:
        command = [needed("SUBSTRATE_LITELLM_PYTHON"), "-I", PROGRAMS / "sdks.py"]
        inherited = os.environ
    with StandIn() as stand_in, ExitStack() as playing:
        for (client, stream, outcome), script in zip(keys, scripts, strict=True):
            url = playing.enter_context(stand_in.playing(script))
            case = {"client": client, "stream": stream, "outcome": outcome}
            cases.append(case | {"environment": overrides(inherited, script.scenario, url)})
        printed = subprocess.check_output(
            command, input=json.dumps(cases), text=True, env=inherited
        )
    seen = zip(keys, printed.splitlines(), scripts, strict=True)
    return {key: (json.loads(line), script.calls) for key, line, script in seen}


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("client", REASONS)
def test_a_real_client_sees_each_outcome(client, stream):
    def seen(outcome):
        result, [call] = seen_by("node" if client == "node" else "python")[client, stream, outcome]
        assert (call.model, call.max_tokens, call.is_streamed) == ("m", 50, stream)
        return result

    for (outcome, text), reason in zip(ANSWERS.items(), REASONS[client], strict=True):
        assert seen(outcome) == {"reason": reason, "text": text}
    for outcome in ERRORS:
        wait = "1" if "Retry-After" in outcome else None
        assert (seen(outcome)["status"], seen(outcome)["wait"]) == (int(outcome[:3]), wait)
    for outcome in ("dropped", "cut"):
        assert any(it in str(seen(outcome)) for it in ("Connection", "Protocol", "terminated"))
    assert "overloaded" in (said := seen("503 in a stream")["message"]) or "Unavailable" in said


def test_a_client_with_a_short_time_limit_really_times_out():
    result, [call] = seen_by("python")["chat", False, "timeout"]
    assert (result["error"], call.outcome.text) == ("APITimeoutError", "timeout")


@pytest.fixture(scope="module")
def through_router():
    command = [needed("SUBSTRATE_LITELLM_PYTHON"), "-I", PROGRAMS / "router.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as router:
        try:
            yield *PYTHON, PROGRAMS / "through_router.py", int(router.stdout.readline())
        finally:
            router.kill()


def test_the_real_router_shows_its_three_mistakes_and_none_once_repaired(
    substrate, corpus, through_router
):
    correct, wrong = (
        corpus / f"logs/dispatchers/litellm_{it}" for it in ("correct", "misconfigured")
    )

    def incidents(config):
        given = correct / "log.jsonl", "--chain", correct / "config.yaml", "--json", "--jobs", 8
        result = substrate("replay", *given, "--", *through_router, config, "plain").json
        assert (result["replay"]["scenarios"], result["replay"]["not_checked"]) == (19, 0)
        return {(it["severity"], it["summary"].partition(". ")[0]) for it in result["incidents"]}

    # With two deployments the Router does not wait, and by chance it may pick the same one again.
    by_chance = {("warning", "Your code retries before `Retry-After` has passed")}
    assert incidents(correct / "config.yaml") <= by_chance
    assert {told for severity, told in incidents(wrong / "config.yaml") if severity == "error"} == {
        "Your code retries HTTP 400, and the chain does not",
        "Your code makes more attempts than the chain allows",
        "The fallback is `premium` instead of `backup`",
    }


@pytest.mark.parametrize("mode", ["plain", "streamed"])
@pytest.mark.parametrize(
    "model", ["openai/gpt-4o", "anthropic/claude-haiku-4-5", "gemini/gemini-2.5-pro"]
)
def test_the_real_router_reads_each_providers_errors(
    substrate, tmp_path, through_router, model, mode
):
    config = yaml.safe_load((DATA / "litellm.yaml").read_text())
    config["model_list"][:2] = [{"model_name": "chat", "litellm_params": {"model": model}}]
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    failures = ("400", "400 context_window", "429 with Retry-After")
    scenarios_file(tmp_path / "met.json", *([it] for it in failures), model="chat")
    command = *through_router, tmp_path / "config.yaml", mode
    result = substrate(
        "replay", "met.json", "--chain", "config.yaml", "--json", "--", *command
    ).json
    assert (result["findings"], result["replay"]["passed"]) == ([], 3)
