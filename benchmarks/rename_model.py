"""Fits the model that tells a rename from a loss, and scores it on plans that it was not fitted to.

SUBSTRATE_CORPUS=/path/to/corpus python -m benchmarks.rename_model

It learns from the labelled renames, and from renames generated from the same plans.
"""

import os
import random
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path

from benchmarks.plan_accuracy import VERSIONS, Score, labelled_plans, labels, renames, version_of
from substrate_pipeline.comparing.text.words import LIMIT_WORDS, MARGIN_WORDS, REALISED_WORDS
from substrate_pipeline.plans.arithmetic.expansion import cutoffs
from substrate_pipeline.plans.likeness import Features
from substrate_pipeline.plans.matching import RenameModel, candidates
from substrate_pipeline.plans.model import Signal
from substrate_pipeline.plans.plan_version import PlanVersion
from substrate_pipeline.plans.quantities import FormulaGraph
from substrate_pipeline.plans.text.formulas import right_side

Example = tuple[Features, bool]

REWRITES_PER_VERSION = 3
# The matcher knows only some of these as words for a role.
SYNONYMS = [
    (LIMIT_WORDS, ["threshold", "target", "limit", "goal", "required", "committed", "planned"]),
    (REALISED_WORDS, ["actual", "realised", "expected", "forecast", "modelled", "likely"]),
    (MARGIN_WORDS, ["margin", "surplus", "headroom", "buffer", "cushion", "coverage"]),
]
_PENALTY = 0.1
_WORD_OR_NAME = re.compile(r"\w+")
_WORD = re.compile(r"[A-Za-z]+")


class Rewriter:
    """Writes a version again as another extraction might, and remembers what became what."""

    def __init__(self, version: PlanVersion, seed: str) -> None:
        self.version, self.random = version, random.Random(seed)
        self.successors: dict[str, str] = {}

    def graph(self) -> FormulaGraph:
        """Return the new version, in which a third of the quantities have no successor."""
        graph = self.version.graph
        signals = [signal for signal in self.version.signals if signal.name == signal.quantity]
        names = {s.name: f"{self._reworded(s.name, 0.3)}_{self._made_up()[:2]}" for s in signals}
        share_kept = self.random.choice([0, 0.3, 0.8])
        names |= {name: name for name in names if self.random.random() < share_kept}
        # A test usually goes whole: its margin, and the inputs that nothing else needs.
        gone = {name for name in names if name not in graph.uses and self.random.random() < 0.3}
        for quantity in reversed(graph.in_order):
            if (users := graph.uses.get(quantity.name)) and gone.issuperset(users):
                gone.add(quantity.name)
        counted = {
            name
            for margin, cutoff in cutoffs(graph).items()
            if cutoff.estimate.measure == "share" and self.random.random() < 0.2
            for name in (margin, *graph.inputs[margin])
        }
        written = [Signal("whole_count", "key_values", value=4000, unit="items")] * bool(counted)
        for signal in signals:
            if signal.name in gone:
                written += [self.random.choice([self._relative, self._stranger])(signal, names)]
                continue
            self.successors[signal.name] = names[signal.name]
            new = self._renamed(signal, names, self.random.uniform(0.2, 0.7))
            if signal.name in counted:
                new = replace(new, unit="items", value=new.value and new.value * 4000)
            elif new.value and self.random.random() < 0.15:
                new = replace(new, value=new.value * 1.25)
            if new.formula_hint and self.random.random() < 0.3:
                other = self.random.choice([*names.values()])
                new = replace(
                    new, formula_hint=_WORD_OR_NAME.sub(other, right_side(new.formula_hint), 1)
                )
            written.append(new)
        return FormulaGraph(written)

    def _renamed(self, signal: Signal, names: dict[str, str], share: float) -> Signal:
        formula = signal.formula_hint
        return replace(
            signal,
            name=names[signal.name],
            output_name=signal.output_name and names[signal.name],
            label=signal.label and self._reworded(signal.label, share),
            notes=signal.notes and self._reworded(signal.notes, 0.7),
            source_text=signal.source_text and self._reworded(signal.source_text, share),
            formula_hint=formula and re.sub(r"\w+", lambda w: names.get(w[0], w[0]), formula),
            depends_on=[],
        )

    def _relative(self, signal: Signal, names: dict[str, str]) -> Signal:
        """Return another quantity on the same subject: no test of it, and often in another unit."""
        words = _WORD.findall(signal.name)
        name = "_".join([*self.random.sample(words, (len(words) + 1) // 2), self._made_up()])
        return replace(
            self._renamed(signal, names, 0.8),
            name=name,
            output_name=None,
            formula_hint=None,
            section="key_values",
            value=self.random.choice([None, 7.0]),
            unit=self.random.choice([signal.unit, "days", "fraction"]),
        )

    def _stranger(self, signal: Signal, names: dict[str, str]) -> Signal:
        """Return a quantity on another subject, in the same unit and at times of the same value."""
        name = self._reworded(signal.name, 1)
        value = signal.value and signal.value * self.random.choice([1, 0.5, 2, 3])
        return replace(
            self._renamed(signal, names, 1),
            name=name,
            output_name=None,
            formula_hint=None,
            value=value,
        )

    def _reworded(self, text: str, share: float) -> str:
        def other(word: re.Match[str]) -> str:
            for role_words, synonyms in SYNONYMS:
                if word[0].lower() in role_words:
                    return self.random.choice(synonyms)
            return self._made_up() if self.random.random() < share else word[0]

        return _WORD.sub(other, text)

    def _made_up(self) -> str:
        return "".join(self.random.choices("bcfjkqvwxz", k=6))


@cache
def generated_examples(corpus: Path, plan: str) -> list[Example]:
    """Return the candidates of each version of a plan against rewritten copies of it."""
    found = []
    for name in VERSIONS:
        version = version_of(corpus, plan, name)
        for number in range(REWRITES_PER_VERSION):
            rewriter = Rewriter(version, f"{plan} {name} {number}")
            for pair in candidates(version.graph, rewriter.graph()):
                is_same = rewriter.successors.get(pair.prior.name) == pair.current.name
                found.append((pair.features, is_same))
    return found


@cache
def labelled_examples(corpus: Path, plan: str) -> list[Example]:
    """Return the candidates of a plan's real pairs of versions whose prior side has a label."""
    return list(_labelled_examples(corpus, plan))


def _labelled_examples(corpus: Path, plan: str) -> Iterator[Example]:
    known = {
        (x["prior_version"], x["prior_name"]): x["successors"] * (x["label"] == "same")
        for x in labels(corpus, "rename-labels")
        if x["plan"] == plan
    }
    for before, after in pairwise(VERSIONS):
        for pair in candidates(*(version_of(corpus, plan, v).graph for v in (before, after))):
            if (same := known.get((before, pair.prior.name))) is not None:
                yield pair.features, not set(same).isdisjoint(pair.current.names)


def fitted(*groups: list[Example]) -> RenameModel:
    """Fit a logistic regression by Newton's method. Each group of examples counts the same."""
    least = min(map(len, groups))
    rows = [((1.0, *x), y, least / len(group)) for group in groups for x, y in group]
    size = len(rows[0][0])
    weights = [0.0] * size
    for _ in range(10):
        model = RenameModel(weights[0], Features(*weights[1:]))
        system = [
            [_PENALTY * (i == j) for j in range(size)] + [_PENALTY * weights[i]]
            for i in range(size)
        ]
        for x, y, counts in rows:
            p = model.probability(x[1:])
            terms = [*(p * (1 - p) * value for value in x), p - y]
            for row, value in zip(system, x, strict=True):
                if value:
                    row[:] = [a + counts * value * b for a, b in zip(row, terms, strict=True)]
        weights = [w - step for w, step in zip(weights, _solved(system), strict=True)]
    intercept, *rest = (round(weight, 2) for weight in weights)
    return RenameModel(intercept, Features(*rest))


def _solved(system: list[list[float]]) -> list[float]:
    """Solve a positive definite system, whose last column is its right side."""
    for i, pivot in enumerate(system):
        pivot[:] = [value / pivot[i] for value in pivot]
        for row in system:
            if row is not pivot:
                row[:] = [a - row[i] * b for a, b in zip(row, pivot, strict=True)]
    return [row[-1] for row in system]


def model_of(corpus: Path, plans: list[str], *, with_labels: bool = True) -> RenameModel:
    """Return the model that these plans give."""
    sources = [generated_examples, labelled_examples][: 1 + with_labels]
    return fitted(*([x for plan in plans for x in source(corpus, plan)] for source in sources))


def left_out_score(corpus: Path, *, with_labels: bool = True) -> Score:
    """Score each plan with all weights fitted to the other plans."""
    plans, answers = labelled_plans(corpus), []
    for plan in plans:
        model = model_of(corpus, [p for p in plans if p != plan], with_labels=with_labels)
        answers += [answer for answer in renames(corpus, model) if answer[0]["plan"] == plan]
    return Score.of(answers)


def main(corpus: Path) -> None:
    """Print the model to ship, and how well its method does."""
    print(model_of(corpus, labelled_plans(corpus)))
    print(f"Leaving one plan out:        {left_out_score(corpus)}")
    print(f"The same, without any label: {left_out_score(corpus, with_labels=False)}")


if __name__ == "__main__":
    if not os.environ.get("SUBSTRATE_CORPUS"):
        sys.exit("Set SUBSTRATE_CORPUS to the folder of the corpus.")
    main(Path(os.environ["SUBSTRATE_CORPUS"]))
