"""Whether each estimate has a range, and each range is in order and holds the stated value."""

from collections.abc import Iterator

from substrate_pipeline.comparing.text.units import parse_unit, same_amount
from substrate_pipeline.findings.finding import Finding, Rule
from substrate_pipeline.plans.model import Range
from substrate_pipeline.plans.plan_version import PlanVersion
from substrate_pipeline.plans.planexe.files import BOUNDS, ESTIMATES
from substrate_pipeline.plans.quantities import Quantity
from substrate_pipeline.plans.text.formatting import figure, listed, span, with_unit

RANGE_INVALID = Rule(
    "range_invalid",
    "plans",
    "warning",
    meaning="A range is inverted, has its base outside its ends, or lacks an end.",
    advice="Give it numbers for which low ≤ base ≤ high, and simulate again.",
)
RANGE_MISSING = Rule(
    "range_missing",
    "plans",
    "warning",
    meaning="An estimate has no value, formula or range, so what needs it cannot be simulated.",
    advice="Give it a range, and simulate again.",
)
RANGE_EXCLUDES_VALUE = Rule(
    "range_excludes_value",
    "plans",
    "warning",
    meaning="A signal's stated value lies outside its own range.",
    advice="Check both against the source. A simulation draws from the range, not the value.",
)


def range_findings(version: PlanVersion) -> Iterator[Finding]:
    """Yield the findings about the version's ranges, if it has a file of them."""
    if version.ranges is None:
        return
    graph = version.graph
    for name, given in sorted(version.ranges.items()):
        place = version.place(name, file=BOUNDS)
        if fault := _fault(given):
            yield RANGE_INVALID.finding(name, f"the range of `{name}` {fault}", **place)
        elif name in graph.named and _excludes(given, quantity := graph.named[name]):
            ends = span(min(given.points), max(given.points), given.unit or quantity.unit)
            message = f"`{name}` is {with_unit(quantity.value, quantity.unit)}, but its range is "
            yield RANGE_EXCLUDES_VALUE.finding(name, message + ends, **place)
    estimates = {s.quantity for s in version.signals if s.section == ESTIMATES}
    for name, quantity in graph.quantities.items():
        is_given = quantity.value is not None or quantity.value_text or quantity.formula
        is_needed = name in estimates or (name in graph.uses and quantity.role != "gate")
        if is_needed and not is_given and not version.range_of(quantity):
            message = f"`{name}` has no value, and no range in `{BOUNDS}`"
            if users := graph.downstream(name):
                message += f", so {listed(users)} cannot be computed"
            yield RANGE_MISSING.finding(name, message, **version.place(name))


def _fault(given: Range) -> str | None:
    if given.low is None or given.high is None:
        return f"has no number for its {'low' if given.low is None else 'high'} end"
    # Where only the ends are drawn, they stand for failure and success, in either order.
    if given.chance is not None or given.points == sorted(given.points):
        return None
    points = f"low {figure(given.low)}, base {figure(given.base)}, high {figure(given.high)}"
    return f"{'is inverted' if given.low > given.high else 'is out of order'}: {points}"


def _excludes(given: Range, quantity: Quantity) -> bool:
    if quantity.amount is None:
        return False
    unit = parse_unit(quantity.unit and (given.unit or quantity.unit))
    ends = [unit.amount(point) for point in given.points]
    is_an_end = any(same_amount(quantity.amount, end) for end in ends)
    return not is_an_end and not min(ends) <= quantity.amount <= max(ends)
