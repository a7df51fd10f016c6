"""Whether each name that a version uses is defined, once, and not through itself."""

from collections.abc import Iterator

from substrate_pipeline.comparing.text.units import parse_unit, same_amount
from substrate_pipeline.findings.finding import Finding, Rule
from substrate_pipeline.plans.arithmetic.equality import canonical
from substrate_pipeline.plans.arithmetic.reach import stated_results
from substrate_pipeline.plans.model import Signal
from substrate_pipeline.plans.plan_version import PlanVersion
from substrate_pipeline.plans.planexe.files import SIMULATION
from substrate_pipeline.plans.planexe.signals import declarations_of
from substrate_pipeline.plans.text import formulas
from substrate_pipeline.plans.text.formatting import listed, with_unit
from substrate_pipeline.plans.text.sought import is_about

INPUT_UNDEFINED = Rule(
    "input_undefined",
    "plans",
    "warning",
    meaning="A formula, a list of dependencies or a gate uses a name that nothing defines.",
    advice="Correct the name, or add an entry for it.",
    details="A formula in prose is not checked.",
)
FORMULA_CYCLE = Rule(
    "formula_cycle",
    "plans",
    "warning",
    meaning="A signal is computed from itself, directly or through others.",
    advice="Give one signal in the cycle a value or a range in place of its formula.",
)
DEFINITION_CONFLICT = Rule(
    "definition_conflict",
    "plans",
    "warning",
    meaning="One name has two values or two formulas, or a value that its formula does not give.",
    advice="Keep the right definition, and remove or rename the other.",
    details="The same amount on another scale passes.",
)

_BUILT_IN = frozenset({"pi", "e", "math", "np", "inf", "true", "false"})


def undefined_inputs(version: PlanVersion) -> Iterator[Finding]:
    """Yield a finding for each name that is used and that no entry defines."""
    defined = {*version.graph.named, *_BUILT_IN}
    defined |= {formulas.left_side(s.formula_hint or "") or s.name for s in version.signals}
    users: dict[str, dict[str, None]] = {}
    for signal in version.signals:
        formula = signal.formula_hint or ""
        # In a formula that is prose, a word is not a name.
        operands = formulas.operands(formula) if formulas.parse(formula) else {}
        for name in {*signal.depends_on, *operands} - defined:
            users.setdefault(name, {})[signal.quantity] = None
    for name, (*using,) in sorted(users.items()):
        message = f"nothing defines `{name}`, which is an input of {listed(using)}"
        yield INPUT_UNDEFINED.finding(name, message, **version.place(*using))
    for name in sorted((version.gates or {}).keys() - defined - users.keys()):
        message = f"nothing defines `{name}`, which the simulation tests as a gate"
        place = version.place(name, file=SIMULATION)
        yield INPUT_UNDEFINED.finding(name, message, **place)


def cycles(version: PlanVersion) -> Iterator[Finding]:
    """Yield one finding for each group of quantities that are computed from one another."""
    graph = version.graph
    settled = {quantity.name for quantity in graph.in_order}
    for name, quantity in graph.quantities.items():
        others = []
        if name not in settled:
            after = set(graph.downstream(name))
            others = [other for other in graph.upstream(name) if other in after]
            settled.update(others)
        is_own_input = quantity.tree and name in formulas.operands(quantity.formula or "")
        # If the value is stated, a formula that uses it only shows what it is for.
        if others or (is_own_input and quantity.value is None):
            through = f", through {listed(others)}" if others else ""
            message = f"`{name}` is computed from itself{through}"
            yield FORMULA_CYCLE.finding(name, message, **version.place(name))


def conflicts(version: PlanVersion) -> Iterator[Finding]:
    """Yield a finding for each quantity that is defined in two ways that differ."""
    declared: dict[str, list[Signal]] = {}
    for signal in declarations_of(version.parameters):
        for name in {signal.name, signal.quantity}:
            declared.setdefault(name, []).append(signal)
    results = stated_results(version.graph)
    for name, quantity in version.graph.named.items():
        signals = declared.get(name, [])
        conflict = _two_values(signals) or _two_formulas(signals, version)
        result = results.get(name)
        if quantity.value is not None and result is not None:
            given, computed = (with_unit(n, quantity.unit) for n in (quantity.value, result))
            if not conflict and not is_about(quantity.value, result):
                conflict = f"is stated as {given}, but its formula gives {computed}"
        if conflict:
            yield DEFINITION_CONFLICT.finding(name, f"`{name}` {conflict}", **version.place(name))


def _two_values(signals: list[Signal]) -> str | None:
    stated = [s for s in signals if s.value is not None or s.value_text]
    for other in stated[1:]:
        if not _same_value(stated[0], other):
            shown = (s.value_text or with_unit(s.value, s.unit) for s in (stated[0], other))
            return f"has two values: {' and '.join(shown)}"
    return None


def _same_value(one: Signal, other: Signal) -> bool:
    if one.value is None or other.value is None:
        return one.value_text == other.value_text
    a, b = parse_unit(one.unit or other.unit), parse_unit(other.unit or one.unit)
    return a.measure == b.measure and same_amount(a.amount(one.value), b.amount(other.value))


def _two_formulas(signals: list[Signal], version: PlanVersion) -> str | None:
    texts = [s.formula_hint for s in signals if s.formula_hint and not s.is_beside_its_formula]
    distinct = {canonical(t, version.graph.key): t for t in texts if formulas.parse(t)}
    shown = [f"`{formulas.right_side(text)}`" for text in distinct.values()]
    return f"has two formulas: {' and '.join(shown[:2])}" if len(shown) > 1 else None
