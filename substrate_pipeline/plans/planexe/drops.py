"""`dropped_signals`, in which a version says what it left out, checked as PlanExe checks it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from substrate_pipeline.plans.planexe.files import (
    DROPS,
    OUTPUT_SECTIONS,
    SECTION_CAPS,
    SECTIONS,
    UNMODELLED_GATES,
    Document,
    as_object,
    as_text,
    entries,
)

MAX_DROPS = 8
MAX_RATIONALE_WORDS = 25
ORIGINS = ("source_digest", "prior_baseline")
REFERENCE_FIELDS = {
    "replaced_by": "replacement_id",
    "cap_pressure": "cap_kind",
    "out_of_scope": None,
    "moved_to_unmodelled_gate": "replacement_id",
    "redundant_with": "redundant_with_id",
}


@dataclass(frozen=True, slots=True)
class Drop:
    """One entry of `dropped_signals`, valid or not."""

    entry: Document
    errors: list[str]
    """How the entry breaks the format. It is valid only if there are none."""
    accepted_by_name: bool
    """Whether PlanExe's audit, which is looser than its validator, takes it as an explanation."""

    @property
    def successor(self) -> str | None:
        """The current signal that a valid drop points to, if its reason names one."""
        field = REFERENCE_FIELDS[self.entry["reason"]]
        return self.entry[field] if field and field != "cap_kind" else None


def read_drops(parameters: Document) -> list[Drop]:
    """Return every entry of `dropped_signals`, each checked against the rest of the plan."""
    listed = parameters.get(DROPS)
    if not isinstance(listed, list):
        return []
    strict, loose = _references(parameters, SECTIONS), _references(parameters, OUTPUT_SECTIONS)
    return [
        Drop(
            as_object(entry),
            list(_errors(entry, strict)),
            accepted_by_name=isinstance(entry, dict)
            and entry.get("origin") == "prior_baseline"
            and as_text(entry.get("id")) is not None
            and not any(_reason_errors(entry, loose)),
        )
        for entry in listed
    ]


def valid_drops(drops: list[Drop], origin: str) -> dict[str, Drop]:
    """Return the valid drops of one origin, by the signal or claim that each names."""
    valid = [drop for drop in drops if not drop.errors and drop.entry["origin"] == origin]
    fields = ("id", "source_claim_id") if origin == "source_digest" else ("id",)
    return {
        name: drop
        for drop in reversed(valid)
        for field in fields
        if (name := as_text(drop.entry.get(field)))
    }


_References = dict[str, tuple[set[str | None], str]]


def _references(parameters: Document, output_sections: tuple[str, ...]) -> _References:
    """Return, for each reason, the names that it may refer to and a description of them."""
    names = {as_text(entry.get("id")) for _, entry in entries(parameters)}
    names |= {as_text(e.get("output_name")) for _, e in entries(parameters, output_sections)}
    gates = {as_text(e.get("id")) for _, e in entries(parameters, (UNMODELLED_GATES,))}
    full = {s for s, cap in SECTION_CAPS.items() if len(parameters.get(s) or []) >= cap}
    current = (names - {None}, "a current id or output name")
    return {
        "replaced_by": current,
        "redundant_with": current,
        "moved_to_unmodelled_gate": (gates - {None}, "the id of an unmodelled gate"),
        "cap_pressure": ({*full}, "a section that is full"),
    }


def _errors(entry: Any, references: _References) -> Iterator[str]:
    if not isinstance(entry, dict):
        yield "it must be an object"
        return
    yield from _reason_errors(entry, references)
    if entry.get("origin") not in ORIGINS:
        yield f"`origin` must be {' or '.join(ORIGINS)}"
    if not as_text(entry.get("id")):
        yield "`id` must name what was dropped"
    if not 0 < len((as_text(entry.get("rationale")) or "").split()) <= MAX_RATIONALE_WORDS:
        yield f"`rationale` must have 1 to {MAX_RATIONALE_WORDS} words"


def _reason_errors(entry: Document, references: _References) -> Iterator[str]:
    reason = as_text(entry.get("reason")) or ""
    if reason not in REFERENCE_FIELDS:
        yield f"`reason` must be one of {', '.join(REFERENCE_FIELDS)}"
    elif field := REFERENCE_FIELDS[reason]:
        allowed, expected = references[reason]
        if (given := as_text(entry.get(field))) not in allowed:
            yield f"`{field}` must be {expected}" + (f", which `{given}` is not" if given else "")
