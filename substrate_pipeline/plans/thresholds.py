"""Thresholds that became easier to meet: in a gate's test, in a stated value or in a formula."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from substrate_pipeline.comparing.rules import VALUE_CHANGED
from substrate_pipeline.comparing.text.units import parse_unit, same_amount
from substrate_pipeline.comparing.text.words import SHORTFALL_WORDS, words
from substrate_pipeline.findings.finding import Finding, Rule
from substrate_pipeline.plans.changes import FORMULA_CHANGED, Changes
from substrate_pipeline.plans.model import Gate
from substrate_pipeline.plans.planexe.files import SIMULATION
from substrate_pipeline.plans.quantities import Quantity
from substrate_pipeline.plans.text.formatting import figure, listed, plain, with_unit

THRESHOLD_LOOSENED = Rule(
    "threshold_loosened",
    "plans",
    "warning",
    meaning="A threshold became easier to meet, whether it is a gate's own, a stated value or a "
    "number in a formula.",
    advice="Check the new threshold against the source. If it is right, waive it with `after` set.",
)


def shown_test(gate: Gate) -> str:
    """Return a gate's test, as in `>= 0`."""
    return f"{gate.operator} {figure(gate.threshold)}"


@dataclass(frozen=True)
class Thresholds:
    """Compares the thresholds of two versions."""

    changes: Changes

    @cached_property
    def loosened(self) -> dict[str, Finding]:
        """The finding about each loosened threshold, by the prior name of its signal or gate."""
        found = [*self._in_formulas(), *self._in_values(), *self._in_tests()]
        return {finding.subject: finding for finding in found}

    def loosened_for(self, gate: str) -> list[str]:
        """Return the prior names of the loosened thresholds that make a prior gate easier."""
        graph = self.changes.prior.graph
        tested = graph.key(gate)
        names = [
            n for n in dict.fromkeys([gate, tested, *graph.upstream(tested)]) if n in self.loosened
        ]
        # A lower income target eases its own gate, and may make another one harder.
        return [n for n in names if n == tested or tested in self._eased.get(n, {tested})]

    def names_now(self, gate: str) -> tuple[str, ...]:
        """Return the names that a prior gate may have now, or none if its quantity is gone."""
        if gate not in self.changes.prior.graph.named:
            return (gate,)
        now = self.changes.counterpart(gate)
        return (gate, *now.names) if now else ()

    def _in_tests(self) -> Iterator[Finding]:
        prior, current = self.changes.prior, self.changes.current
        for name, old in (prior.gates or {}).items():
            new = next(filter(None, map((current.gates or {}).get, self.names_now(name))), None)
            if not new or old.threshold is None or new.threshold is None:
                continue
            units = (prior.graph.named.get(name), self.changes.counterpart(name))
            before, after = (parse_unit(q.unit if q else None) for q in units)
            was, now = before.amount(old.threshold), after.amount(new.threshold)
            is_comparable = old.direction == new.direction and before.measure == after.measure
            if is_comparable and old.direction * (now - was) < 0 and not same_amount(was, now):
                brief = f"its test went from {shown_test(old)} to {shown_test(new)}"
                yield THRESHOLD_LOOSENED.finding(
                    name,
                    f"gate `{name}` was loosened: {brief}",
                    before=plain(old.threshold),
                    after=plain(new.threshold),
                    brief=brief,
                    **current.place(new.name, file=SIMULATION),
                )

    def _in_values(self) -> Iterator[Finding]:
        for name, eased in self._eased.items():
            before, after = self.changes.prior.graph.named[name], self.changes.counterpart(name)
            if after:
                old, new = (with_unit(q.value, q.unit) for q in (before, after))
                brief = f"the threshold `{name}` went from {old} to {new}"
                easier = f"for {listed(sorted(eased))}" if eased else "to meet"
                yield THRESHOLD_LOOSENED.finding(
                    name,
                    f"{brief}, which is easier {easier}",
                    before=plain(before.value),
                    after=plain(after.value),
                    brief=brief,
                    **self.changes.current.place(after.name),
                )

    def _in_formulas(self) -> Iterator[Finding]:
        changes = self.changes
        for name, (old, new) in changes.cutoffs.items():
            is_same_test = changes.counterpart(old.estimate.name) is new.estimate and (
                old.is_floor == new.is_floor and old.estimate.measure == new.estimate.measure
            )
            rise = (new.amount - old.amount) * (1 if old.is_floor else -1) * self._direction(name)
            if is_same_test and rise < 0 and name in changes.changed(FORMULA_CHANGED):
                scale = parse_unit(new.estimate.unit).amount(1)
                was, now = (with_unit(c.amount / scale, new.estimate.unit) for c in (old, new))
                brief = f"the threshold for `{new.estimate.name}` went from {was} to {now}"
                yield THRESHOLD_LOOSENED.finding(
                    name,
                    f"`{name}` was loosened in its formula: {brief}",
                    before=was,
                    after=now,
                    brief=brief,
                    **changes.current.place(changes.counterparts[name]),
                )

    @cached_property
    def _eased(self) -> dict[str, set[str]]:
        """Each stated threshold that was loosened, with the margins and gates that it eases."""
        graph, found = self.changes.prior.graph, {}
        for name in sorted(self.changes.changed(VALUE_CHANGED)):
            before, after = graph.named[name], self.changes.counterpart(name)
            if not after or before.amount is None or after.amount is None:
                continue
            if before.measure != after.measure or not self._is_threshold(before):
                continue
            rise = after.amount - before.amount
            tests = {n: s * self._direction(n) for n, s in graph.signs_from(name).items()}
            tests = {n: sign for n, sign in tests.items() if sign}
            eased = {test for test, sign in tests.items() if sign * rise > 0}
            by_name = {"ceiling": 1, "floor": -1}.get(before.bound or "", 0)
            if eased or (not tests and by_name * rise > 0):
                found[name] = eased
        return found

    def _direction(self, name: str) -> int:
        """Return 1 if a higher value of a prior quantity is better, -1 if worse, and else 0."""
        prior = self.changes.prior
        quantity = prior.graph.quantities[name]
        if gate := next(filter(None, map((prior.gates or {}).get, quantity.names)), None):
            return gate.direction
        return quantity.role == "margin" and not SHORTFALL_WORDS.intersection(words(name))

    def _is_threshold(self, quantity: Quantity) -> bool:
        """Return whether it is called a limit, or is all that a margin sets against an estimate."""
        prior = self.changes.prior
        graph = prior.graph
        if quantity.role != "value":
            return quantity.role == "limit"
        for user, sign in graph.uses.get(quantity.name, {}).items():
            inputs = graph.inputs[user]
            facing = [graph.quantities.get(name) for name, side in inputs.items() if side != sign]
            is_alone = len(facing) == len(inputs) - 1 and graph.quantities[user].role == "margin"
            if is_alone and any(
                q and q.role != "limit" and (q.value is None or prior.drawn(q)) for q in facing
            ):
                return not prior.drawn(quantity)
        return False
