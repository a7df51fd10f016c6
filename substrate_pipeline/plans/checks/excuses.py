"""Whether the signal that is said to replace another, or to carry a claim, is on its subject."""

from collections.abc import Iterator

from substrate_pipeline.comparing.text.figures import Sought, figures
from substrate_pipeline.comparing.text.words import Rarity, Subject, about, without_numbers
from substrate_pipeline.findings.finding import Finding, Rule
from substrate_pipeline.plans.profile import PlanVersion
from substrate_pipeline.plans.quantities import FormulaGraph
from substrate_pipeline.plans.text.formatting import quoted
from substrate_pipeline.results.plans import Claim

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

# The share of either subject that the other must repeat, with words weighted by their rarity.
_SHARED = 0.25


def unrelated_replacements(prior: PlanVersion | None, current: PlanVersion) -> Iterator[Finding]:
    """Yield a finding for each dropped signal or claim whose replacement is on another subject.

    Without a prior version, a dropped signal is known by its name alone.
    """
    graph, before = current.graph, prior.graph.named if prior else {}
    rarity = Rarity([q.description for q in (*graph.quantities.values(), *before.values())])
    claims = {claim.id: claim for claim in current.claims or ()}
    of_claims = current.profile.claim_explanations(current.files)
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
