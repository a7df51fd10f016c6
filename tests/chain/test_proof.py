import os
from math import prod

import polars as pl
import pytest

from substrate_pipeline.chain.proof import check, inputs, prove
from substrate_pipeline.chain.proof.compositions import built_in_pairs
from substrate_pipeline.chain.rules import built_ins
from substrate_pipeline.chain.witnesses import replay
from substrate_pipeline.results.findings import FindingTotals
from tests.chain.helpers import DECIDE, ESCALATION, LIVE, chain, with_function

GIVE_UP = '[[after]]\nname = "{}"\nwhen = "{}"\nset = {{ decision = "give_up" }}\n'
PAIRS = built_in_pairs()
NUMBERS = [
    (kind, setting, step)
    for kind, rule in built_ins().items()
    for setting, value in rule.example.items()
    if type(value) in (int, float)
    for step in (-1, 1)
]


@pytest.fixture
def few_samples(monkeypatch):
    """A sample of each pair's inputs. With `SUBSTRATE_SEEDS` set, all that `prove` tries."""
    if "SUBSTRATE_SEEDS" not in os.environ:
        monkeypatch.setattr(inputs, "MAX_COMBINATIONS", 600)
        monkeypatch.setattr(inputs, "RANDOM_SAMPLES", 100)


@pytest.fixture
def is_caught(few_samples):
    """Whether a pair with the given rule or shape mismatches. The unchanged ones all match."""
    return lambda wanted: any(
        check(pair).mismatches
        for pair in PAIRS
        if wanted in (pair.shape, *(rule.kind for rule in pair.chain.rules()))
    )


def miscompile(monkeypatch, mutate):
    """Change each rule on its way to the compiled form only."""
    run_rule = replay._run_rule
    monkeypatch.setattr(replay, "_run_rule", lambda rule, state: run_rule(mutate(rule), state))


def test_every_pair_of_built_in_rules_matches(few_samples):
    proved = prove(None)
    assert len(proved.pairs) >= 17
    assert {pair.shape for pair in proved.pairs} == {"parallel", "sequential", "gated", "bookend"}
    assert all(pair.samples > inputs.RANDOM_SAMPLES for pair in proved.pairs)
    assert ({pair.mismatches for pair in proved.pairs}, proved.findings) == ({0}, [])


def test_nearly_every_pair_has_few_enough_combinations_to_try_them_all():
    sampled = [
        {rule.kind for rule in pair.chain.rules()}
        for pair in PAIRS
        if prod(map(len, inputs.boundary_values(pair.chain).values())) > inputs.MAX_COMBINATIONS
    ]
    # Its routes multiply the combinations past the limit, beside a rule that reads much else.
    assert ["fallbacks" in kinds for kinds in sampled] == [True] * 11


@pytest.mark.parametrize(("kind", "setting", "step"), NUMBERS)
def test_a_bound_or_factor_that_is_off_by_one_is_caught(
    monkeypatch, is_caught, kind, setting, step
):
    mutation = {setting: built_ins()[kind].example[setting] + step}
    miscompile(monkeypatch, lambda r: r.model_copy(update=mutation) if r.kind == kind else r)
    assert is_caught(kind)


@pytest.mark.parametrize("kind", built_ins())
@pytest.mark.parametrize("always", [True, False])
def test_a_wrong_condition_is_caught(monkeypatch, is_caught, kind, always):
    monkeypatch.setattr(built_ins()[kind], "fires", lambda _: pl.lit(always))
    assert is_caught(kind)


@pytest.mark.parametrize(
    ("kind", "field"),
    [
        (kind, field)
        for kind, rule in built_ins().items()
        for field in sorted(rule(name=kind, **rule.example).writes)
    ],
)
def test_a_lost_assignment_is_caught(monkeypatch, is_caught, kind, field):
    rule = built_ins()[kind]
    assignments = rule.assignments
    monkeypatch.setattr(
        rule, "assignments", lambda self: assignments(self) | {field: pl.col(field)}
    )
    assert is_caught(kind)


@pytest.mark.parametrize(
    ("shape", "lost"),
    [
        ("gated", {"only_if": None}),
        ("gated", {"unless": None}),
        ("sequential", {"adapter": {}}),
        ("bookend", {"since": None}),
        ("bookend", {"until": None}),
    ],
    ids=str,
)
def test_a_lost_gate_adapter_or_date_is_caught(monkeypatch, is_caught, shape, lost):
    miscompile(monkeypatch, lambda rule: rule.model_copy(update=lost))
    assert is_caught(shape)


@pytest.mark.parametrize("side", ["before", "after"])
def test_a_wrong_order_is_caught(monkeypatch, is_caught, side):
    run_step = replay._run_step

    def in_reverse(policy, step, state):
        steps = policy.steps(side)
        return run_step(policy, steps[-1 - steps.index(step)] if step in steps else step, state)

    monkeypatch.setattr(replay, "_run_step", in_reverse)
    assert is_caught("sequential")


@pytest.mark.parametrize("spelling", ["length", "max_tokens"])
def test_a_correct_function_passes(tmp_path, spelling):
    proof = prove(with_function(tmp_path, DECIDE.replace('"length"', f'"{spelling}"'), LIVE))
    assert [pair.reference for pair in proof.pairs] == ["dispatch.py:decide", "built-in"]
    assert (proof.findings, proof.never_fire, proof.not_checked) == ([], [], [])


@pytest.mark.parametrize(
    ("bug", "attempt", "budget"),
    [
        ('call["attempt"] > 2', 2, 1),
        ('call["attempt"] >= 2 or call["max_tokens"] == 777_777', 1, 777_777),
        ('call["attempt"] >= 2 or (call["max_tokens"] or 0) // 54_321', 1, 54_321),
        ('call["attempt"] >= 2 or call["max_tokens"] < 0', 1, None),
    ],
)
def test_a_wrong_function_gets_a_smallest_counterexample(tmp_path, bug, attempt, budget):
    proof = prove(with_function(tmp_path, DECIDE.replace('call["attempt"] >= 2', bug)))
    found = proof.pairs[0].counterexample.input
    assert (found["attempt"], found["max_tokens"], found["finish"]) == (attempt, budget, "length")
    assert [finding.rule for finding in proof.findings] == ["reference_disagrees"]


def test_a_ceiling_that_is_off_by_one_is_caught(tmp_path):
    source = DECIDE.replace('call["max_tokens"] * 4', 'min(call["max_tokens"] * 4, 4095)')
    proof = prove(with_function(tmp_path, source, ESCALATION + "ceiling = 4096"))
    assert proof.pairs[0].counterexample.input["max_tokens"] == 1024


def test_rules_that_never_fire_are_named():
    conditions = {
        "dead": "attempt > 3 AND attempt < 2",
        "rare": "max_tokens = 31337 AND error LIKE '%429%' AND finish_reason = 'SAFETY'",
    }
    proof = prove(chain(ESCALATION + "".join(GIVE_UP.format(*rule) for rule in conditions.items())))
    assert (proof.never_fire, proof.not_checked) == (["dead"], ["dead", "rare"])


def test_a_chain_with_no_reference_at_all_is_not_a_pass():
    proof = prove(chain(GIVE_UP.format("mine", "failed")))
    assert [finding.rule for finding in proof.findings] == ["nothing_checked"]


def test_too_many_combinations_are_sampled_and_said_to_be(monkeypatch):
    monkeypatch.setattr(inputs, "MAX_COMBINATIONS", 10)
    (pair,) = prove(chain()).pairs
    assert (pair.samples, pair.every_combination) == (10_010, False)


def test_only_a_pair_that_mismatches_has_a_counterexample_in_json(tmp_path):
    proof = prove(with_function(tmp_path, DECIDE.replace(">= 2", "> 2")))
    printed = proof.result(FindingTotals.none()).as_json()
    assert ["counterexample" in pair for pair in printed["pairs"]] == [True, False]
    assert printed["mismatches"] == printed["pairs"][0]["mismatches"] > 0
