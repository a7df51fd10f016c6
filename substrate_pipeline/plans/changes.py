"""What changed in the quantities that survived, under the same name or a new one."""

import ast
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from substrate_pipeline.comparing.rules import VALUE_CHANGED
from substrate_pipeline.comparing.text.units import parse_unit, same_amount, singular
from substrate_pipeline.comparing.text.words import words
from substrate_pipeline.findings.finding import Finding, Rule
from substrate_pipeline.plans.arithmetic.equality import canonical, compared_terms
from substrate_pipeline.plans.arithmetic.expansion import (
    Cutoff,
    cutoffs,
    expanded,
    is_restated,
    stated_totals,
)
from substrate_pipeline.plans.arithmetic.polynomials import Polynomial
from substrate_pipeline.plans.arithmetic.reach import stated_results
from substrate_pipeline.plans.plan_version import PlanVersion
from substrate_pipeline.plans.quantities import FormulaGraph, Quantity
from substrate_pipeline.plans.text import formulas
from substrate_pipeline.plans.text.formatting import figure, listed, plain
from substrate_pipeline.plans.text.sought import is_about

UNIT_CHANGED = Rule(
    "unit_changed",
    "plans",
    "warning",
    meaning="A surviving signal has another unit or scale, not only another spelling of it. "
    "A correct conversion does not count.",
    advice="Check that its value, its range and every formula that uses it were converted too.",
)
FORMULA_CHANGED = Rule(
    "formula_changed",
    "plans",
    "warning",
    meaning="A surviving signal is computed differently. Terms that were only renamed, "
    "reordered or written out do not count.",
    advice="Compare the two formulas for a flipped sign, a dropped term or a swapped input.",
    details="Giving a constant a name passes. Prose, and formulas of over 150 tokens, are "
    "compared word by word.",
)
OUTPUT_REBOUND = Rule(
    "output_rebound",
    "plans",
    "error",
    meaning="An entry kept its id but changed its `output_name`, which downstream code binds by.",
    advice="Restore the output name, or change the calculations and thresholds that use it.",
    details="An entry that is renamed as a whole passes.",
)

_FILLERS = frozenset(words("per unit count item number"))


@dataclass(frozen=True)
class Changes:
    """Compares each prior quantity with its counterpart in the current version."""

    prior: PlanVersion
    current: PlanVersion
    counterparts: dict[str, str]

    @cached_property
    def _survivors(self) -> set[str]:
        return set(self.counterparts.values())

    @cached_property
    def findings(self) -> list[Finding]:
        """The findings about rebound outputs and about changed values, units and formulas."""
        found = list(self._rebound_outputs())
        for name, successor in sorted(self.counterparts.items()):
            if name not in self.restated:
                before, after = self.prior.graph.named[name], self.current.graph.named[successor]
                found += self._changes(before, after)
        return found

    def changed(self, rule: Rule) -> set[str]:
        """Return the prior names of the quantities that have a finding of this kind."""
        return self._changed.get(rule.name, set())

    def counterpart(self, name: str) -> Quantity | None:
        """Return the current quantity that a prior signal has become, if it survived."""
        return self.current.graph.named.get(self.counterparts.get(self.prior.graph.key(name), ""))

    @cached_property
    def cutoffs(self) -> dict[str, tuple[Cutoff, Cutoff]]:
        """Each surviving margin's cutoff before and after, if it has one in both versions."""
        old, new = cutoffs(self.prior.graph), cutoffs(self.current.graph)
        pairs = self.counterparts.items()
        return {name: (old[name], new[now]) for name, now in pairs if name in old and now in new}

    @cached_property
    def restated(self) -> set[str]:
        """The prior names in margins that make the same test as before, as a count or a share."""
        graph, now = self.prior.graph, self.current.graph
        totals = stated_totals(graph, now)
        margins = [name for name, pair in self.cutoffs.items() if is_restated(*pair, totals)]
        return {
            name
            for margin in margins
            for name in (margin, *graph.inputs[margin])
            if (after := self.counterpart(name)) and after.measure != graph.named[name].measure
        }

    @cached_property
    def _polynomials(self) -> tuple[dict[str, Polynomial], dict[str, Polynomial]]:
        prior, current, renamed = self.prior, self.current, self.counterparts
        drawn = {renamed.get(n, n) for n, q in prior.graph.quantities.items() if prior.drawn(q)}
        drawn |= {name for name, q in current.graph.quantities.items() if current.drawn(q)}
        return (
            expanded(prior.graph, lambda q: renamed.get(q.name, q.name) in drawn, renamed),
            expanded(current.graph, lambda q: q.name in drawn),
        )

    @cached_property
    def _changed(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for finding in self.findings:
            found.setdefault(finding.rule, set()).add(finding.subject)
        return found

    @cached_property
    def _results(self) -> tuple[dict[str, float], dict[str, float]]:
        return stated_results(self.prior.graph), stated_results(self.current.graph)

    def _changes(self, before: Quantity, after: Quantity) -> Iterator[Finding]:
        named = f"`{before.name}`" + (f" (now `{after.name}`)" * (after.name != before.name))

        def change(rule: Rule, how: str, old: object, new: object) -> Finding:
            place = self.current.place(after.name)
            return rule.finding(before.name, f"{named} {how}", before=old, after=new, **place)

        # A number that was stated and is now worked out, or the reverse, may be the same number.
        amounts = map(_amount, (before, after), self._results)
        is_same_number = (before.value, after.value) != (None, None) and _same_amounts(*amounts)
        if not (is_same_number or _same_value(before, after) or self._has_moved(before, after)):
            old, new = (q.value_text or plain(q.value) for q in (before, after))
            yield change(VALUE_CHANGED, f"went from {_shown(before)} to {_shown(after)}", old, new)
        is_harmless = _same_unit(before, after) or _is_recounted(before, after)
        if not is_harmless and not self._is_converted(before, after):
            how = f"changed unit from {before.unit} to {after.unit}"
            yield change(UNIT_CHANGED, how, before.unit, after.unit)
        is_restatement = is_same_number and not (before.formula and after.formula)
        if not is_restatement and not self._same_formula(before, after):
            how = self._formula_change(before, after)
            yield change(FORMULA_CHANGED, how, before.formula, after.formula)

    def _has_moved(self, before: Quantity, after: Quantity) -> bool:
        """Return whether an estimate became a value within its range, or the reverse.

        Under one name that is still a change, since code that binds the name gets another input.
        """
        if before.name == after.name:
            return False
        for stated, estimate, version in (
            (before, after, self.current),
            (after, before, self.prior),
        ):
            ends = _drawn_amounts(estimate, version) if estimate.value is None else None
            if ends and stated.amount is not None and stated.role != "limit":
                return not estimate.value_text and ends[0] <= stated.amount <= ends[1]
        return False

    def _is_converted(self, before: Quantity, after: Quantity) -> bool:
        """Return whether the numbers were converted along with a change of scale."""
        old, new = parse_unit(before.unit), parse_unit(after.unit)
        if (old.of, old.per) != (new.of, new.per):
            return False
        if before.value is not None and after.value is not None:
            return _same_amounts(before.amount, after.amount)
        if before.formula and after.formula:
            return self._same_effect(before, after)
        was, now = _drawn_amounts(before, self.prior), _drawn_amounts(after, self.current)
        return bool(was and now and all(map(is_about, was, now)))

    def _same_formula(self, before: Quantity, after: Quantity) -> bool:
        if not before.formula or not after.formula:
            return before.formula == after.formula
        old = canonical(before.formula, self._then)
        new = canonical(after.formula, self._now)
        is_computed = before.value is None and after.value is None and before.tree and after.tree
        return old == new or bool(is_computed and self._same_effect(before, after))

    def _same_effect(self, before: Quantity, after: Quantity) -> bool:
        """Return whether two formulas give the same amount for all values of their inputs."""
        was, now = self._polynomials
        if before.name not in was or after.name not in now:
            return False
        ratio = was[before.name].ratio_to(now[after.name])
        old, new = parse_unit(before.unit), parse_unit(after.unit)
        if ratio and old.measure != new.measure:
            return before.role == "margin" and ratio > 0  # It is the same test, in another unit.
        return bool(ratio and math.isclose(old.amount(ratio), new.amount(1)))

    def _formula_change(self, before: Quantity, after: Quantity) -> str:
        old, new = _computed(before), _computed(after)
        if old == new:
            return f"is still {new}, though one of those inputs now has another name"
        both = f"was {old}, and is now {new}"
        if not (before.tree and after.tree):
            return both
        dropped, added = compared_terms(before.tree, after.tree, self._then, self._now)
        terms = [f"{verb} {listed(t)}" for verb, t in (("dropped", dropped), ("added", added)) if t]
        return f"{' and '.join(terms)}: it {both}" if terms else both

    def _then(self, name: str) -> str | ast.expr:
        if self.prior.graph.key(name) in self.counterparts or name in self.current.graph.uses:
            return self.counterparts.get(self.prior.graph.key(name), name)
        return _definition(name, self.prior.graph)

    def _now(self, name: str) -> str | ast.expr:
        graph = self.current.graph
        if graph.key(name) in self._survivors or name in self.prior.graph.uses:
            return graph.key(name)
        return _definition(name, graph)

    def _rebound_outputs(self) -> Iterator[Finding]:
        entries = {signal.name: signal for signal in self.current.signals if signal.kind == "id"}
        for signal in self.prior.signals:
            entry, old = entries.get(signal.name), signal.output_name
            if (
                signal.kind != "id"
                or not (entry and old)
                or old == (entry.output_name or entry.name)
            ):
                continue
            still = self.current.graph.quantities.get(old)
            if still and still.formula and self._same_formula(self.prior.graph.named[old], still):
                continue  # Another entry now gives the same output.
            new = f"`{entry.output_name}`" if entry.output_name else "nothing"
            yield OUTPUT_REBOUND.finding(
                old,
                f"entry `{signal.name}` now outputs {new}, not `{old}`",
                before=old,
                after=entry.output_name,
                **self.current.place(entry.name),
            )


def _definition(name: str, graph: FormulaGraph) -> str | ast.expr:
    """Return the formula or value behind a name, so that naming a constant is no change."""
    quantity = graph.named.get(name)
    if quantity and quantity.formula:
        return formulas.parse(quantity.formula) or name
    return ast.Constant(quantity.value) if quantity and quantity.value is not None else name


def _same_value(before: Quantity, after: Quantity) -> bool:
    if before.amount is None or after.amount is None or before.value == after.value:
        return (before.value, before.value_text) == (after.value, after.value_text)
    return same_amount(before.amount, after.amount)


def _same_amounts(one: float | None, other: float | None) -> bool:
    return one is not None and other is not None and same_amount(one, other)


def _amount(quantity: Quantity, results: dict[str, float]) -> float | None:
    """Return the amount that a quantity states, or else the one that its formula gives."""
    if quantity.value is None and quantity.name in results:
        return parse_unit(quantity.unit).amount(results[quantity.name])
    return quantity.amount


def _drawn_amounts(quantity: Quantity, version: PlanVersion) -> list[float]:
    return [*map(parse_unit(quantity.unit).amount, version.drawn(quantity) or ())]


def _same_unit(before: Quantity, after: Quantity) -> bool:
    """Return whether the units are equal, or one only spells out what the other's name says."""
    old, new = parse_unit(before.unit), parse_unit(after.unit)
    if not before.unit or not after.unit or old == new:
        return True
    if (
        old.measure != new.measure
        or old.scale != new.scale
        or (old.per and new.per and old.per_scale != new.per_scale)
    ):
        return False

    def is_implied(unit: str | None, other: Quantity) -> bool:
        said = {*map(singular, words(" ".join([*other.names, other.unit or ""]))), *_FILLERS}
        return said.issuperset(map(singular, words(unit or "")))

    # The unit with fewer words is always implied by the other, so the longer one decides.
    shorter, longer = sorted((before, after), key=lambda q: len(words(q.unit or "")))
    is_as_long = len(words(before.unit)) == len(words(after.unit))
    return is_implied(longer.unit, shorter) or (is_as_long and is_implied(shorter.unit, longer))


def _is_recounted(before: Quantity, after: Quantity) -> bool:
    """Return whether a new name came with a share in place of an amount, or another thing counted.

    The new name shows that the unit was meant to change. The value is still compared.
    """
    old, new = parse_unit(before.unit), parse_unit(after.unit)
    if not set(before.names).isdisjoint(after.names):
        return False
    if old.measure == new.measure:
        return old.measure == "count" and (old.scale, old.per_scale) == (new.scale, new.per_scale)
    kept_its_number = before.value is not None and before.value == after.value
    return "share" in (old.measure, new.measure) and not kept_its_number


def _shown(quantity: Quantity) -> str:
    if quantity.value is None:
        return quantity.value_text or "no stated value"
    return f"{figure(quantity.value)} {quantity.unit or ''}".strip()


def _computed(quantity: Quantity) -> str:
    return f"`{formulas.right_side(quantity.formula)}`" if quantity.formula else "not computed"
