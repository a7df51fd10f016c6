"""Signals that are gone, with what depended on them and where they went, and those that return."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from substrate_pipeline.comparing.rules import SIGNAL_LOST
from substrate_pipeline.comparing.text.words import Subject, about, without_numbers
from substrate_pipeline.findings.finding import Finding, Rule
from substrate_pipeline.plans.changes import FORMULA_CHANGED, Changes
from substrate_pipeline.plans.checks.gates import cannot_fail
from substrate_pipeline.plans.fates import Fate
from substrate_pipeline.plans.plan_version import PlanVersion
from substrate_pipeline.plans.quantities import FormulaGraph, Quantity
from substrate_pipeline.plans.text.formatting import listed, plain
from substrate_pipeline.plans.text.sought import Sought
from substrate_pipeline.plans.text.source import Source

SIGNAL_REWORKED = Rule(
    "signal_reworked",
    "plans",
    "warning",
    meaning="A prior signal is gone, and only a relative is left: the same subject, but another "
    "quantity or role.",
    advice="Check that the relative answers the same question. If so, record the drop as "
    "`replaced_by`; if not, restore the signal.",
)
SIGNAL_RETURNED = Rule(
    "signal_returned",
    "plans",
    "warning",
    meaning="A name that an earlier version had, and the prior one lacked, is back.",
    advice="Extraction is unstable here. Give it the Prior Signal Ledger, and check that the name "
    "still means what it did.",
    details="Only `run` sees enough versions to raise it.",
    repaired_by="nothing",  # No audit of two versions can raise it, so none can show that it ended.
)

# The share of a signal's subject that a statement must repeat, with its number and without one.
_WITH_NUMBER = 0.25
_IN_WORDS = 0.75
# A source that repeats less than this of a subject, on any one line, does not speak of it.
_UNSPOKEN = 0.5
# With the number on the same line, even this much leaves a doubt.
_FAINTLY = 0.1


@dataclass(frozen=True, slots=True)
class Loss:
    """What depended on a lost or reworked signal, and where it went missing."""

    calculations: list[str]
    gates: list[str]
    lost_at: str | None
    """`in extraction` or `before extraction`. It is None if reworked, or if that is unsure."""
    digest_line: int | None


def losses(prior: PlanVersion, current: PlanVersion, fates: dict[str, Fate]) -> dict[str, Loss]:
    """Return the lost and reworked signals, first those that most gates and formulas needed."""
    found = {}
    for signal in prior.signals:
        if (fate := fates[signal.name].fate) not in ("lost", "reworked"):
            continue
        name, line, lost_at = signal.quantity, None, None
        if fate == "lost" and current.source:
            quantity = prior.graph.quantities[name]
            if line := _line_stating(quantity, prior.graph, current.source):
                lost_at = "in extraction"
            elif _has_left_the_source(quantity, prior, current.source):
                lost_at = "before extraction"
        found[signal.name] = Loss(prior.graph.downstream(name), prior.gates_on(name), lost_at, line)
    ranked = sorted(found, key=lambda n: (-len(found[n].gates), -len(found[n].calculations)))
    return {name: found[name] for name in ranked}


def loss_findings(
    changes: Changes, fates: dict[str, Fate], ranked: dict[str, Loss]
) -> Iterator[Finding]:
    """Yield a finding for each lost or reworked signal, in the order of `ranked`.

    A subtotal that was only written out in the formulas that used it has none.
    """
    prior, current = changes.prior, changes.current
    sections = {signal.name: signal.section for signal in prior.signals}
    toothless = {name for name in prior.gates or () if cannot_fail(name, prior)}
    for name, loss in ranked.items():
        quantity, fate = prior.graph.named[name], fates[name]
        is_tested = not toothless.issuperset(set(loss.gates) & set(quantity.names))
        users = [] if is_tested else _surviving_users(quantity, changes)
        is_inlined = bool(users) and changes.changed(FORMULA_CHANGED).isdisjoint(users)
        is_subtotal = quantity.formula and quantity.value is None and users
        if is_subtotal and (is_inlined or fate.fate == "reworked"):
            continue  # If its users are computed differently now, their findings say how.
        nearest = [*fate.successors, *current.graph.uses.get(name, ()), sections[name]]
        details = {"before": plain(quantity.value), **current.place(*nearest)}
        described = f"`{name}`{_dependents(quantity, loss)}"
        if loss.gates and toothless.issuperset(loss.gates):
            described += " that could not fail"
        if is_inlined:
            described += f"; its value is now written into {listed(users)}"
        if fate.fate == "reworked":
            message = f"reworked {described}; the nearest left is {listed(fate.successors[:1])}"
            yield SIGNAL_REWORKED.finding(name, message, **details)
            continue
        matters = prior.gates is None or quantity.role == "gate" or set(loss.gates) - toothless
        severity = "error" if matters and not is_inlined else "warning"
        lost = f"lost {described}" + "; a formula still uses it" * (name in current.graph.uses)
        where = _where_lost(loss)
        message, brief = (f"{lost}; {where}", lost) if where else (lost, None)
        yield SIGNAL_LOST.finding(name, message, severity=severity, brief=brief, **details)


def returned_findings(
    earlier: Sequence[PlanVersion], prior: PlanVersion, current: PlanVersion
) -> Iterator[Finding]:
    """Yield a finding for each current name that `prior` lacked and an earlier version had."""
    last_seen = {name: version.version for version in earlier for name in version.names}
    for name in sorted((current.names - prior.names) & last_seen.keys()):
        message = f"`{name}` is back after a gap; version {last_seen[name]} last had it"
        yield SIGNAL_RETURNED.finding(name, message, **current.place(name))


def _surviving_users(quantity: Quantity, changes: Changes) -> list[str]:
    """Return the formulas that used a quantity, if all of them survive and do without it."""
    users = [*changes.prior.graph.uses.get(quantity.name, ())]
    is_dangling = any(name in changes.current.graph.uses for name in quantity.names)
    return users if not is_dangling and all(map(changes.counterpart, users)) else []


def _dependents(quantity: Quantity, loss: Loss) -> str:
    if quantity.role == "gate":
        return ", which was an unmodelled gate"
    if loss.gates and loss.gates[0] in quantity.names:
        return ", which was a gate"
    if loss.gates:
        return f", which fed gate{'s' * (len(loss.gates) > 1)} {listed(loss.gates)}"
    return f", which fed {listed(loss.calculations)}" if loss.calculations else ""


def _where_lost(loss: Loss) -> str | None:
    if loss.digest_line:
        return f"lost in extraction (digest line {loss.digest_line} states it)"
    return "lost before extraction (not in the digest)" if loss.lost_at else None


def _line_stating(quantity: Quantity, graph: FormulaGraph, source: Source) -> int | None:
    """Return a line of the source text that still states the quantity, if there is one.

    Prose states numbers and not margins, so every number that the quantity rests on must be there.
    """
    lines = [_best_line(basis, source) for basis in _numbers_behind(quantity, graph) or [quantity]]
    return lines[0] if all(lines) else None


def _numbers_behind(quantity: Quantity, graph: FormulaGraph) -> list[Quantity]:
    """Return the quantity if it has a value, or else its inputs or its limit that have one."""
    if quantity.value is not None:
        return [quantity]
    if quantity.formula:
        names = graph.upstream(quantity.name)
    else:
        users = graph.uses.get(quantity.name, {})
        tests = [graph.inputs[name] for name in users if graph.quantities[name].role == "margin"]
        names = [name for sides in tests if len(sides) == 2 for name in sides]
    declared = [graph.quantities[name] for name in names if name in graph.quantities]
    return [basis for basis in declared if basis.value is not None]


def _best_line(quantity: Quantity, source: Source) -> int | None:
    subjects = _subjects(quantity)
    if quantity.value is None:
        lines, least = [line for on in subjects for line in source.on_subject(on)], _IN_WORDS
    else:
        lines, least = source.giving(Sought.value(quantity.value, quantity.unit)), _WITH_NUMBER
    covered = ((source.share(on, [line]), -line.line) for on in subjects for line in lines)
    coverage, line = max(covered, default=(0, 0))
    return -line if coverage >= least else None


def _has_left_the_source(quantity: Quantity, prior: PlanVersion, source: Source) -> bool:
    """Return whether the source surely no longer states the quantity.

    Failing to find a line is not enough, since the source may put it in other words.
    """
    numbers = _numbers_behind(quantity, prior.graph)
    if not numbers:
        is_spoken = any(
            source.share(on, source.on_subject(on)) >= _UNSPOKEN for on in _subjects(quantity)
        )
        # Estimates and their sums are the model's own, and no source ever stated them.
        return quantity.role == "gate" and not is_spoken
    # A number that the prior source did not state either was worked out, and not taken from it.
    stated = [n for n in numbers if not prior.source or _best_line(n, prior.source)]
    return bool(stated) and not any(_may_be_stated(number, source) for number in stated)


def _may_be_stated(quantity: Quantity, source: Source) -> bool:
    lines = source.giving(Sought.value(quantity.value or 0, quantity.unit))
    return source.share(without_numbers(quantity.title) | about(quantity.quote), lines) >= _FAINTLY


def _subjects(quantity: Quantity) -> list[Subject]:
    return [without_numbers(quantity.called), without_numbers(quantity.title)]
