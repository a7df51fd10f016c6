"""Our reading of LiteLLM's config, against what LiteLLM's own Router does with it."""

import json
import os
import random
import subprocess
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import pytest
import yaml

from substrate_pipeline.chain.chain_file import load_chain
from substrate_pipeline.chain.inference import infer_chain
from tests.chain.helpers import chain, totals
from tests.chain.helpers import judged as judged_calls
from tests.chain.litellm.random_cases import (
    changed,
    random_config,
    random_requests,
    with_hidden_causes,
)
from tests.support.steps import read_logs

FIRST_SEED = int(os.environ.get("SUBSTRATE_FIRST_SEED", 0))
CONFIGS, REQUESTS = int(os.environ.get("SUBSTRATE_SEEDS", 16)), 8
SEEDS = range(FIRST_SEED, FIRST_SEED + CONFIGS)

pytestmark = pytest.mark.services


def run_router(cases, folder):
    if not (python := os.environ.get("SUBSTRATE_LITELLM_PYTHON")):
        pytest.fail("needs LiteLLM: set SUBSTRATE_LITELLM_PYTHON to a Python that has it")
    (folder / "cases.json").write_text(json.dumps(cases))
    script = Path(__file__).with_name("run_router.py")
    subprocess.run([python, "-I", script, folder / "cases.json", folder], check=True)
    for case in cases:
        (folder / f"{case['name']}.yaml").write_text(yaml.safe_dump(case["config"]))


def routes(log):
    """The groups that each request went to, read without Substrate."""
    rows = sorted(map(json.loads, log.read_text().splitlines()), key=lambda row: row["startTime"])
    found = defaultdict(list)
    for row in rows:
        found[row["trace_id"]].append(row["model_group"])
    return found


@cache
def calls_of(log):
    return read_logs([log]).calls


def judged(folder, log, config):
    policy = load_chain(folder / f"{config}.yaml")
    judgement = judged_calls(calls_of(folder / f"{log}.jsonl"), policy)
    assert "reference_disagrees" not in judgement.findings["rule"], config
    return totals(judgement.verdicts)["production"], set(judgement.findings["request_id"])


def hidden_case(seed):
    """A config with cooldowns or the like, and requests of which some are streams that break."""
    config, names = random_config(chance := random.Random(seed))
    requests = random_requests(chance, names, REQUESTS)
    for request in requests[::3]:
        request["stream"] = True
        request["outcomes"].insert(chance.randint(0, 2), chance.choice(["cut", "cut_late"]))
    config = with_hidden_causes(config, chance)
    return {"name": f"hidden{seed}", "config": config, "requests": requests}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """For each seed, the logs of a config and of a changed one, on the same requests."""
    cases = [*map(hidden_case, SEEDS[::3])]
    for seed in SEEDS:
        config, names = random_config(chance := random.Random(seed))
        requests = random_requests(chance, names, REQUESTS)
        for name, each in (("own", config), ("changed", changed(config, chance, names))):
            cases.append({"name": f"{name}{seed}", "config": each, "requests": requests})
    run_router(cases, path := tmp_path_factory.mktemp("router"))
    return path


def test_a_config_explains_its_own_log_and_exactly_the_same_requests_of_another(folder):
    mistakes, caught = {}, 0
    for seed in SEEDS:
        own, other = f"own{seed}", f"changed{seed}"
        production, faulty = judged(folder, own, own)
        if faulty or production["cannot_tell"] or not production["as_expected"]:
            mistakes[own] = faulty
        intended, actual = (routes(folder / f"{name}.jsonl") for name in (own, other))
        differing = {request for request in intended if intended[request] != actual[request]}
        caught += len(differing)
        if wrong := judged(folder, other, own)[1] ^ differing:
            mistakes[other] = wrong
    assert mistakes == {}
    assert caught > CONFIGS // 2


def test_an_inferred_chain_raises_no_alarm_and_explains_most_calls(folder):
    counts = Counter()
    for seed in SEEDS[::2]:
        calls = calls_of(folder / f"own{seed}.jsonl")
        verdicts = judged_calls(calls, chain(infer_chain(calls).toml)).verdicts
        counts.update(verdicts["production"])
    assert counts["wrong"] == 0
    assert counts["as_expected"] >= 0.9 * counts.total(), counts


def test_what_the_log_cannot_show_is_named_and_raises_no_alarm(folder):
    names = [f"hidden{seed}" for seed in SEEDS[::3]]
    results = {name: judged(folder, name, name) for name in names}
    assert {name: faulty for name, (_, faulty) in results.items() if faulty} == {}
    assert "cooldowns" in {doubt for counts, _ in results.values() for doubt in counts["doubts"]}
