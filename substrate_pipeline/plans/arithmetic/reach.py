"""What the quantities of a whole version can come to, given its values and ranges."""

import math
from collections.abc import Callable, Iterable, Mapping

from substrate_pipeline.plans.arithmetic.intervals import ANY, Interval, interval_of, spanning
from substrate_pipeline.plans.quantities import FormulaGraph, Quantity

# An input that a formula uses twice makes its interval too wide. Halving the inputs' ranges
# narrows it again, and these bound the work that is spent on one gate.
_MAX_HALVINGS = 100
_MAX_HALVED_QUANTITIES = 30


class Reach:
    """The interval of each quantity, when each input is anywhere in its range."""

    def __init__(
        self, graph: FormulaGraph, drawn: Callable[[Quantity], tuple[float, float] | None]
    ) -> None:
        self._graph = graph
        self._rank = {quantity.name: rank for rank, quantity in enumerate(graph.in_order)}
        self._given: dict[str, Interval] = {}
        for name, quantity in graph.quantities.items():
            if ends := drawn(quantity):
                self._given[name] = Interval(*ends)
            elif quantity.value is not None:
                self._given[name] = Interval(quantity.value, quantity.value)
        self._intervals = self._through(graph.in_order, self._given)

    def of(self, name: str) -> Interval:
        """Return an interval that holds every value that the quantity can have."""
        return self._intervals.get(self._graph.key(name), ANY)

    def narrowed(self, name: str, suffices: Callable[[Interval], bool]) -> Interval:
        """Return the quantity's interval, narrowed until it suffices if that can be done."""
        name, whole = self._graph.key(name), self.of(name)
        if suffices(whole) or name not in self._rank:
            return whole
        needed = self._graph.quantities.keys() & {name, *self._graph.upstream(name)}
        ordered = [self._graph.quantities[n] for n in sorted(needed, key=self._rank.__getitem__)]
        start = {q.name: self._given[q.name] for q in ordered if q.name in self._given}
        widths = {n: given.high - given.low for n, given in start.items() if given.point is None}
        if len(ordered) > _MAX_HALVED_QUANTITIES or not widths:
            return whole
        boxes: list[dict[str, Interval]] = [start]
        ends: list[float] = []
        for box in boxes:
            if suffices(found := self._through(ordered, box)[name]):
                ends += found
            elif len(boxes) > 2 * _MAX_HALVINGS:
                return whole
            else:
                widest = max(widths, key=lambda n: (box[n].high - box[n].low) / widths[n])
                low, high = box[widest]
                halves = Interval(low, (low + high) / 2), Interval((low + high) / 2, high)
                boxes += [box | {widest: half} for half in halves]
        return spanning(ends)

    def _through(
        self, ordered: Iterable[Quantity], given: Mapping[str, Interval]
    ) -> dict[str, Interval]:
        found: dict[str, Interval] = {}
        for quantity in ordered:
            ends = [*given.get(quantity.name, ())]
            # Of a quantity that is both given and computed, a simulation may use either.
            if quantity.tree:
                ends += interval_of(quantity.tree, lambda n: found.get(self._graph.key(n), ANY))
            found[quantity.name] = spanning(ends or ANY)
        return found


def stated_results(graph: FormulaGraph) -> dict[str, float]:
    """Return the result of each formula that needs nothing but stated values."""
    known: dict[str, Interval] = {}
    results = {}
    for quantity in graph.in_order:
        if quantity.tree:
            found = interval_of(quantity.tree, lambda name: known.get(graph.key(name), ANY))
            if found.point is not None and math.isfinite(found.point):
                known[quantity.name], results[quantity.name] = found, found.point
        if quantity.value is not None:
            known[quantity.name] = Interval(quantity.value, quantity.value)
    return results
