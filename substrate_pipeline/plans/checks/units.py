"""Whether a version's units fit its formulas, its ranges and its values."""

from collections.abc import Iterator

from substrate_pipeline.comparing.text.numbers import figures
from substrate_pipeline.comparing.text.words import words
from substrate_pipeline.findings.finding import Finding, Rule
from substrate_pipeline.plans.arithmetic.dimensions import Measured, UnitReader, agree, measured
from substrate_pipeline.plans.plan_version import PlanVersion
from substrate_pipeline.plans.planexe.files import BOUNDS
from substrate_pipeline.plans.quantities import Quantity
from substrate_pipeline.plans.text.formatting import with_unit
from substrate_pipeline.plans.text.sought import Sought

UNIT_MISMATCH = Rule(
    "unit_mismatch",
    "plans",
    "warning",
    meaning="A formula adds or compares units that do not agree, or its result or its range is not "
    "in the unit that the signal declares.",
    advice="Correct the unit that is wrong, or convert one side in the formula.",
    details="A product with a bare number passes, since that may be a conversion. So does a "
    "year's cost that is taken from a total.",
)
FRACTION_OUT_OF_RANGE = Rule(
    "fraction_out_of_range",
    "plans",
    "warning",
    meaning="A fraction is above 1, which is how a percentage looks if it was not divided by 100.",
    advice="Divide it by 100. If it really is a multiple, make its unit `ratio`.",
    details="A `ratio` passes, and so does a value whose quote says as much as 120%.",
)

_FRACTIONS = frozenset(words("fraction share proportion probability"))
# An overrun can exceed 100%, but a typical one of over 200% is more likely a percentage.
_MAX_TYPICAL_FRACTION = 2


def unit_mismatches(version: PlanVersion) -> Iterator[Finding]:
    """Yield a finding for each quantity whose formula or range has units that do not agree."""
    for name, quantity in version.graph.quantities.items():
        declared, given = measured(name, quantity.unit), version.range_of(quantity)
        ranged = measured(name, given.unit) if given else None
        if fault := _formula_fault(quantity, declared, version):
            yield UNIT_MISMATCH.finding(name, f"`{name}` {fault}", **version.place(name))
        elif declared and ranged and not agree(declared, ranged):
            message = f"`{name}` is in {declared.spelt}, but its range is in {ranged.spelt}"
            place = version.place(name, file=BOUNDS)
            yield UNIT_MISMATCH.finding(name, message, **place)


def fractions_out_of_range(version: PlanVersion) -> Iterator[Finding]:
    """Yield a finding for each fraction whose value or range reads like a percentage."""
    for name, quantity in version.graph.quantities.items():
        unit = words(quantity.unit or "")
        if not _FRACTIONS.intersection(unit[:1]) or "percent" in unit:
            continue
        given = version.range_of(quantity)
        if quantity.value is not None and abs(quantity.value) > 1 and not _is_quoted(quantity):
            message = f"`{name}` is {with_unit(quantity.value, quantity.unit)}, which is above 1"
            yield FRACTION_OUT_OF_RANGE.finding(name, message, **version.place(name))
        elif given and given.base is not None and given.base > _MAX_TYPICAL_FRACTION:
            base = with_unit(given.base, quantity.unit)
            message = f"the range of `{name}` is around {base}, which is above 1"
            place = version.place(name, file=BOUNDS)
            yield FRACTION_OUT_OF_RANGE.finding(name, message, **place)


def _formula_fault(
    quantity: Quantity, declared: Measured | None, version: PlanVersion
) -> str | None:
    named = version.graph.named
    reader = UnitReader(lambda name: measured(name, named[name].unit) if name in named else None)
    result = reader.result(quantity.tree) if quantity.tree else None
    if reader.clashes:
        return "adds or compares {} and {}".format(*reader.clashes[0])
    if result and declared and not agree(declared, result):
        return f"is declared in {declared.spelt}, but its formula gives {result.spelt}"
    return None


def _is_quoted(quantity: Quantity) -> bool:
    """Return whether the quote itself gives a share of over 100%."""
    sought = Sought.value(quantity.value or 0, quantity.unit)
    return any(
        f.measure == "share" and sought.is_given_by(f) for f in figures(quantity.quote or "")
    )
