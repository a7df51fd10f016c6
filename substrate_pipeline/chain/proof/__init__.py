"""`prove`: compares composed rules with their Python reference, on generated inputs."""

import json
from dataclasses import dataclass

import polars as pl

from substrate_pipeline.calls.distinct_rows import per_distinct_row
from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.proof.compositions import Composition, built_in_pairs, of_chain
from substrate_pipeline.chain.proof.inputs import samples
from substrate_pipeline.chain.witnesses.disagreements import (
    REFERENCE_DISAGREES,
    diff,
    disagreements,
)
from substrate_pipeline.chain.witnesses.replay import fired, run_chain
from substrate_pipeline.findings.finding import Finding
from substrate_pipeline.findings.unreadable import NOTHING_CHECKED
from substrate_pipeline.results.calls import Counterexample, ProofResult, ProvedPair
from substrate_pipeline.results.findings import FindingTotals

_SHRINKING_STEPS = 1000


@dataclass(frozen=True)
class Proof:
    """What `prove` found, before its findings are counted."""

    pairs: list[ProvedPair]
    never_fire: list[str]
    not_checked: list[str]
    """The rules with SQL of the user's own, if the chain names no function to compare it with."""
    findings: list[Finding]

    def result(self, totals: FindingTotals) -> ProofResult:
        """Return what the command prints, given the totals of this proof's `findings`."""
        return ProofResult(
            pairs=self.pairs,
            samples=sum(pair.samples for pair in self.pairs),
            mismatches=sum(pair.mismatches for pair in self.pairs),
            never_fire=self.never_fire,
            not_checked=self.not_checked,
            **dict(totals),
        )


def prove(chain: Chain | None) -> Proof:
    """Check the user's chain or, if there is none, every pair of built-in rules."""
    if chain is None or not chain.given:
        pairs = [check(composition) for composition in built_in_pairs()]
        return Proof(pairs, [], [], _findings(pairs, None))
    pairs = [check(composition) for composition in of_chain(chain)]
    ran = run_chain(chain, samples(chain)[0])
    never_fire = [rule.name for rule in chain.rules() if not ran[fired(rule.name)].any()]
    own = [rule.name for rule in chain.rules() if not rule.has_reference]
    return Proof(
        pairs, never_fire, [] if chain.function else own, _findings(pairs, str(chain.file))
    )


def check(composition: Composition) -> ProvedPair:
    """Compare one composition with its reference on all its generated inputs."""
    chain = composition.chain
    inputs, is_exhaustive = samples(chain)
    agrees = _agrees(chain, inputs)
    mismatching = inputs.filter(~agrees)
    pair = ProvedPair(
        shape=composition.shape,
        rules=[rule.name for rule in chain.rules()],
        reference=chain.witness,
        samples=agrees.count(),
        mismatches=mismatching.height,
        every_combination=is_exhaustive,
    )
    if mismatching.is_empty():
        return pair
    return pair.model_copy(update={"counterexample": _counterexample(chain, mismatching)})


def _counterexample(chain: Chain, mismatching: pl.DataFrame) -> Counterexample:
    found = disagreements(chain, diff(chain, _shrunk(chain, mismatching)))
    given, expected, actual, message = found["input", "expected", "actual", "message"].row(0)
    return Counterexample(
        input=json.loads(given), expected=expected, actual=actual, message=message
    )


def _agrees(chain: Chain, inputs: pl.DataFrame) -> pl.Series:
    return per_distinct_row(inputs, lambda rows: diff(chain, rows).select("agrees")).to_series()


def _shrunk(chain: Chain, mismatching: pl.DataFrame) -> pl.DataFrame:
    """Pick the most ordinary input, and lower each of its numbers while it still mismatches."""
    numbers = [name for name, dtype in mismatching.schema.items() if dtype == pl.Int64]
    oddness = pl.sum_horizontal(pl.exclude("error").is_null(), pl.col("error").is_not_null())
    best = mismatching.sort(oddness, *numbers, maintain_order=True).head(1)
    for name in numbers:
        while (value := best[name].item()) and value > 1:
            stride = value // _SHRINKING_STEPS
            lower = {*range(1, value, stride + 1), *range(max(1, value - stride), value)}
            tried = best.drop(name).join(pl.DataFrame({name: sorted(lower)}), how="cross")
            smaller = tried.filter(~_agrees(chain, tried))
            if smaller.is_empty():
                break
            best = smaller.sort(name).head(1)
    return best


def _findings(pairs: list[ProvedPair], file: str | None) -> list[Finding]:
    if not any(pair.samples for pair in pairs):
        problem = "its rules are all your own, and it names no `reference` to compare them with"
        return [NOTHING_CHECKED.finding("chain", problem, file=file)]
    return [
        REFERENCE_DISAGREES.finding(
            f"{pair.shape}:{'+'.join(pair.rules)}", pair.counterexample.message, file=file
        )
        for pair in pairs
        if pair.counterexample
    ]
