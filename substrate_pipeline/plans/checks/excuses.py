"""Whether a version accounts for what it leaves out: prior signals, and its digest's claims."""

from collections.abc import Iterator

from substrate_pipeline.comparing.text.numbers import figures
from substrate_pipeline.comparing.text.words import Rarity, Subject, about, without_numbers
from substrate_pipeline.findings.finding import Finding, Rule
from substrate_pipeline.plans.plan_version import PlanVersion
from substrate_pipeline.plans.planexe.digest import find_thresholds
from substrate_pipeline.plans.planexe.drops import MAX_DROPS, valid_drops
from substrate_pipeline.plans.planexe.files import DIGEST, DROPS, as_text
from substrate_pipeline.plans.quantities import FormulaGraph
from substrate_pipeline.plans.text.formatting import quoted
from substrate_pipeline.plans.text.sought import Sought
from substrate_pipeline.results.plans import Claim

INVALID_DROP = Rule(
    "invalid_drop",
    "plans",
    "error",
    meaning="An entry of `dropped_signals` breaks a rule of its format, so it explains nothing.",
    advice="Correct the entry as the message says, or restore the signal and remove the entry.",
    details="The list may have 8 entries. Each needs an `id`, a `rationale` of 1 to 25 words, an "
    "`origin` (`prior_baseline` for a signal, `source_digest` for a claim) and a `reason`. "
    "`replaced_by` also needs a `replacement_id`, `redundant_with` a `redundant_with_id`, "
    "`moved_to_unmodelled_gate` that gate as `replacement_id`, and `cap_pressure` a full section "
    "as `cap_kind` (8 key values, or 5 other entries). `out_of_scope` needs nothing more.",
)
REPLACEMENT_UNRELATED = Rule(
    "replacement_unrelated",
    "plans",
    "warning",
    meaning="A valid drop names a replacement that is about something else.",
    advice="Name the signal that really takes its place, or restore it, or give the true reason.",
)
CARRIER_UNRELATED = Rule(
    "carrier_unrelated",
    "plans",
    "warning",
    meaning="A signal lists the id of a claim that is about something else.",
    advice="Move the id to the signal that models the claim, or record the claim as dropped.",
)
CLAIM_NOT_CARRIED = Rule(
    "claim_not_carried",
    "plans",
    "warning",
    meaning="The digest states a threshold that no signal carries and no drop excuses. Only the "
    "five that are likeliest to change a decision are raised.",
    advice="Model it, add the claim's id to the `source_claim_ids` of the entry that carries it, "
    "or record it in `dropped_signals` with origin `source_digest`.",
    details="A claim is a number with a floor, cap, target, deadline or trigger in an English "
    "digest. Its id is `claim_` and 12 hex digits of the SHA-1 of its top-level heading, a "
    "newline and its text, both case-folded with single spaces. A signal carries it by agreeing "
    "in number, unit and subject.",
    repaired_by="carrier",
)

MAX_CLAIMS_RAISED = 5
# The share of either subject that the other must repeat, with words weighted by their rarity.
_SHARED = 0.25


def invalid_drops(version: PlanVersion) -> Iterator[Finding]:
    """Yield a finding for each invalid drop, and for a list that is malformed or too long."""
    if not isinstance(version.parameters.get(DROPS), list | None):
        yield INVALID_DROP.finding(DROPS, f"`{DROPS}` must be a list", **version.place(DROPS))
    if len(version.drops) > MAX_DROPS:
        message = f"`{DROPS}` has {len(version.drops)} entries; at most {MAX_DROPS} are allowed"
        yield INVALID_DROP.finding(DROPS, message, **version.place(DROPS))
    for index, drop in enumerate(version.drops):
        if drop.errors:
            entry = f"{DROPS}[{index}]"
            name = as_text(drop.entry.get("id")) or entry
            message = f"the drop of `{name}` explains nothing: {'; '.join(drop.errors)}"
            yield INVALID_DROP.finding(name, message, **version.place(entry))


def unrelated_replacements(prior: PlanVersion | None, current: PlanVersion) -> Iterator[Finding]:
    """Yield a finding for each dropped signal or claim whose replacement is on another subject.

    Without a prior version, a dropped signal is known by its name alone.
    """
    graph, before = current.graph, prior.graph.named if prior else {}
    rarity = Rarity([q.description for q in (*graph.quantities.values(), *before.values())])
    claims = {claim.id: claim for claim in current.claims or ()}
    of_claims = valid_drops(current.drops, "source_digest")
    for name, explanation in sorted({**of_claims, **current.explanations}.items()):
        successor = explanation.successor or ""
        if successor not in graph.named or name in graph.named:
            continue
        if name in claims:
            shown = quoted(claims[name].text)
            is_related = _carries(successor, claims[name], current)
        elif name in current.explanations:
            old, new = before.get(name), graph.named[successor]
            own = without_numbers(old.title) if old else about(name)
            shown = f"`{name}`"
            is_related = not own or rarity.coverage(own, _wider(successor, graph)) >= _SHARED
            # A name says less than a label does, so more of it must be repeated.
            is_related |= bool(old and rarity.coverage(new.called, old.title) >= 2 * _SHARED)
        else:
            continue
        if not is_related:
            message = f"{shown} is dropped for `{successor}`, which is about something else"
            yield REPLACEMENT_UNRELATED.finding(name, message, **current.place(name))


def unrelated_carriers(version: PlanVersion) -> Iterator[Finding]:
    """Yield a finding for each entry that lists claims which are on another subject."""
    claims = {claim.id: claim for claim in version.claims or ()}
    for signal in (signal for signal in version.signals if signal.kind == "id"):
        name = signal.name
        cited = [claims[key] for key in dict.fromkeys(signal.source_claim_ids) if key in claims]
        if others := [claim for claim in cited if not _carries(name, claim, version)]:
            first = others[0]
            message = (
                f"`{name}` lists {first.id}, which is about something else: {quoted(first.text)}"
            )
            if len(others) > 1:
                message += f"; so are {len(others) - 1} more of the {len(cited)} that it lists"
            yield CARRIER_UNRELATED.finding(name, message, **version.place(name))


def uncarried_claims(version: PlanVersion) -> Iterator[Finding]:
    """Yield a finding for each of the weightiest claims that are neither carried nor excused."""
    if not (version.claims and version.source):
        return
    weights = {threshold.id: threshold.weight for threshold in find_thresholds(version.source)}
    left = [c for c in version.claims if weights.get(c.id) and not c.carried_by and not c.excused]
    for claim in sorted(left, key=lambda claim: -weights[claim.id])[:MAX_CLAIMS_RAISED]:
        message, file = f"no signal carries “{claim.text}”", version.files.paths[DIGEST]
        yield CLAIM_NOT_CARRIED.finding(claim.id, message, file=file, line=claim.line)


def _carries(name: str, claim: Claim, version: PlanVersion) -> bool:
    """Return whether the claim repeats the signal's subject, or a little of it and its value."""
    quantity, on = version.graph.named[name], about(claim.text)
    rarity = version.source.rarity if version.source else Rarity([])
    subjects = map(without_numbers, (quantity.called, quantity.title))
    share = max(rarity.coverage(own, on) for own in subjects)
    share = max(share, rarity.coverage(on, _wider(name, version.graph)))
    sought = Sought.value(quantity.value or 0, quantity.unit)
    has_value = quantity.value and any(map(sought.is_given_by, figures(claim.text)))
    return share >= _SHARED or bool(has_value and share)


def _wider(name: str, graph: FormulaGraph) -> Subject:
    """Return all that is said of a quantity, with the names and labels of its inputs."""
    quantity = graph.named[name]
    inputs = [
        graph.quantities[n].title for n in graph.inputs[quantity.name] if n in graph.quantities
    ]
    return quantity.description.union(*inputs)
