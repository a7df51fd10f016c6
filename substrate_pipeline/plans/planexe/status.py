"""Each prior signal's status by name, exactly as PlanExe's audit classifies it."""

import heapq
import re
from collections.abc import Iterable
from typing import Any

from substrate_pipeline.plans.model import Signal
from substrate_pipeline.plans.planexe.drops import read_drops
from substrate_pipeline.plans.planexe.files import (
    CALCULATION_SECTIONS,
    Document,
    as_names,
    as_text,
    entries,
)
from substrate_pipeline.results.plans import Candidate

MIN_JACCARD = 0.4
MAX_CANDIDATES = 3

_FUNCTIONS = {"min", "max", "abs", "sum", "round", "int", "float"}
_DROP_FIELDS = ("reason", "replacement_id", "redundant_with_id", "cap_kind")


def statuses(
    prior_names: Iterable[str], signals: list[Signal], parameters: Document
) -> dict[str, dict[str, Any]]:
    """Return for each prior name its `status`, with the fields of `SignalDetail` that explain it.

    `signals` and `parameters` are the current version's. The first status that applies wins.
    """
    kinds = {signal.name: signal.kind for signal in signals}
    name_words = {name: set(name.split("_")) for name in kinds}
    referenced = _referenced(parameters)
    drops = reversed(read_drops(parameters))
    explained = {drop.entry["id"]: drop.entry for drop in drops if drop.accepted_by_name}

    def status(name: str) -> dict[str, Any]:
        if name in kinds:
            return {"status": f"preserved_by_{kinds[name]}"}
        if name in referenced:
            return {"status": "preserved_as_formula_dependency"}
        if name in explained:
            quoted = {field: explained[name].get(field) for field in _DROP_FIELDS}
            return {"status": "explained_drop", **quoted}
        if candidates := _candidates(set(name.split("_")), name_words):
            return {"status": "likely_renamed", "candidates": candidates}
        return {"status": "absent_unexplained"}

    return {name: status(name) for name in prior_names}


def _referenced(parameters: Document) -> set[str]:
    names: set[str] = set()
    for _, entry in entries(parameters, CALCULATION_SECTIONS):
        formula = (as_text(entry.get("formula_hint")) or "").split("=", 1)[-1]
        names |= set(re.findall(r"[a-z_][a-z0-9_]*", formula)) - _FUNCTIONS
        names.update(as_names(entry.get("depends_on")))
    return names


def _candidates(words: set[str], name_words: dict[str, set[str]]) -> list[Candidate]:
    scored = (
        (-jaccard, name)
        for name, other in name_words.items()
        if (shared := len(words & other))
        and (jaccard := shared / (len(words) + len(other) - shared)) >= MIN_JACCARD
    )
    best = heapq.nsmallest(MAX_CANDIDATES, scored)
    return [Candidate(id=name, jaccard=round(-score, 3)) for score, name in best]
