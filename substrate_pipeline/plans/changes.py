"""What changed in the quantities that survived, under the same name or a new one."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from substrate_pipeline.findings.finding import Finding, Rule
from substrate_pipeline.plans.profile import PlanVersion
from substrate_pipeline.plans.quantities import FormulaGraph, Quantity
from substrate_pipeline.plans.text import formulas
from substrate_pipeline.plans.text.amounts import parse_unit, same_amount
from substrate_pipeline.plans.text.formatting import figure, plain

VALUE_CHANGED = Rule(
    "value_changed",
    "plans",
    "warning",
    meaning="A surviving signal states another amount, or has gained or lost its stated value.",
    advice="Check the new value against the digest. If it is right, waive it with `after` set.",
)
UNIT_CHANGED = Rule(
    "unit_changed",
    "plans",
    "warning",
    meaning="A surviving signal has another unit or scale, not only another spelling of it.",
    advice="Check that its value, its range and every formula that uses it were converted too.",
)
FORMULA_CHANGED = Rule(
    "formula_changed",
    "plans",
    "warning",
    meaning="A surviving signal is computed differently. Renamed or reordered terms do not count.",
    advice="Compare the two formulas for a flipped sign, a dropped term or a swapped input.",
)
OUTPUT_REBOUND = Rule(
    "output_rebound",
    "plans",
    "error",
    meaning="An entry kept its id but changed its `output_name`, which downstream code binds by.",
    advice="Restore the output name, or change the calculations and thresholds that use it.",
)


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
            before, after = self.prior.graph.quantities[name], self.current.graph.named[successor]
            found += self._changes(before, after)
        return found

    def changed(self, rule: Rule) -> set[str]:
        """Return the prior names of the quantities that have a finding of this kind."""
        return {finding.subject for finding in self.findings if finding.rule == rule.name}

    def _changes(self, before: Quantity, after: Quantity) -> Iterator[Finding]:
        named = f"`{before.name}`" + (f" (now `{after.name}`)" * (after.name != before.name))

        def change(rule: Rule, words: str, old: object, new: object) -> Finding:
            file = self.current.path
            return rule.finding(before.name, f"{named} {words}", file=file, before=old, after=new)

        if not _same_value(before, after):
            old, new = (q.value_text or plain(q.value) for q in (before, after))
            yield change(VALUE_CHANGED, f"went from {_shown(before)} to {_shown(after)}", old, new)
        if before.unit and after.unit and parse_unit(before.unit) != parse_unit(after.unit):
            words = f"changed unit from {before.unit} to {after.unit}"
            yield change(UNIT_CHANGED, words, before.unit, after.unit)
        if not self._same_formula(before, after):
            old, new = _computed(before), _computed(after)
            words = f"was {old}, and is now {new}"
            if old == new:
                words = f"is still {new}, though one of those inputs now has another name"
            yield change(FORMULA_CHANGED, words, before.formula, after.formula)

    def _same_formula(self, before: Quantity, after: Quantity) -> bool:
        if not before.formula or not after.formula:
            return before.formula == after.formula

        prior, current = self.prior.graph, self.current.graph

        def then(name: str) -> str | ast.expr:
            if prior.key(name) in self.counterparts or name in current.uses:
                return self.counterparts.get(prior.key(name), name)
            return _definition(name, prior)

        def now(name: str) -> str | ast.expr:
            if current.key(name) in self._survivors or name in prior.uses:
                return current.key(name)
            return _definition(name, current)

        return formulas.canonical(before.formula, then) == formulas.canonical(after.formula, now)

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
                file=self.current.path,
                before=old,
                after=entry.output_name,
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


def _shown(quantity: Quantity) -> str:
    if quantity.value is None:
        return quantity.value_text or "no stated value"
    return f"{figure(quantity.value)} {quantity.unit or ''}".strip()


def _computed(quantity: Quantity) -> str:
    return f"`{formulas.right_side(quantity.formula)}`" if quantity.formula else "not computed"
