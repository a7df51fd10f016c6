"""Each prior signal's status by name, exactly as PlanExe's audit classifies it."""

import heapq
import re
from collections import Counter
from typing import Any

from substrate_pipeline.plans.documents import (
    CALCULATION_SECTIONS,
    Document,
    as_names,
    as_text,
    entries,
)
from substrate_pipeline.plans.drops import Drop
from substrate_pipeline.plans.ledger import Signal

STATUSES = (
    "preserved_by_id",
    "preserved_by_output_name",
    "preserved_as_formula_dependency",
    "explained_drop",
    "likely_renamed",
    "absent_unexplained",
)
MIN_JACCARD = 0.4
MAX_CANDIDATES = 3

_FUNCTIONS = {"min", "max", "abs", "sum", "round", "int", "float"}
_DROP_FIELDS = ("reason", "replacement_id", "redundant_with_id", "cap_kind")


def statuses(
    prior: list[Signal], current: list[Signal], parameters: Document, drops: list[Drop]
) -> list[dict[str, Any]]:
    """One detail per prior signal. `parameters` and `drops` are the current version's."""
    kinds = {signal.name: signal.kind for signal in current}
    name_words = {name: set(name.split("_")) for name in kinds}
    referenced = _referenced(parameters)
    explained = {d.entry["id"]: d.entry for d in reversed(drops) if d.accepted_by_name}

    def status(name: str) -> dict[str, Any]:
        if name in kinds:
            return {"status": f"preserved_by_{kinds[name]}"}
        if name in referenced:
            return {"status": "preserved_as_formula_dependency"}
        if name in explained:
            return {"status": "explained_drop"} | {f: explained[name].get(f) for f in _DROP_FIELDS}
        if candidates := _candidates(set(name.split("_")), name_words):
            return {"status": "likely_renamed", "candidates": candidates}
        return {"status": "absent_unexplained"}

    return [
        {"prior_name": s.name, "prior_kind": s.kind, "prior_section": s.section} | status(s.name)
        for s in prior
    ]


def summary(details: list[dict[str, Any]]) -> dict[str, int]:
    counts = Counter(detail["status"] for detail in details)
    return {"prior_total": len(details)} | {status: counts[status] for status in STATUSES}


def _referenced(parameters: Document) -> set[str]:
    names: set[str] = set()
    for _, entry in entries(parameters, CALCULATION_SECTIONS):
        formula = (as_text(entry.get("formula_hint")) or "").split("=", 1)[-1]
        names |= set(re.findall(r"[a-z_][a-z0-9_]*", formula)) - _FUNCTIONS
        names.update(as_names(entry.get("depends_on")))
    return names


def _candidates(words: set[str], name_words: dict[str, set[str]]) -> list[dict[str, Any]]:
    scored = (
        (-jaccard, name)
        for name, other in name_words.items()
        if (shared := len(words & other))
        and (jaccard := shared / (len(words) + len(other) - shared)) >= MIN_JACCARD
    )
    best = heapq.nsmallest(MAX_CANDIDATES, scored)
    return [{"id": name, "jaccard": round(-score, 3)} for score, name in best]
