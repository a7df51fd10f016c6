"""Each prior signal's status by name, exactly as PlanExe's audit classifies it."""

import heapq
import re
from collections.abc import Collection

from substrate_pipeline.plans.profiles.planexe.drops import read_drops
from substrate_pipeline.plans.profiles.planexe.files import (
    CALCULATION_SECTIONS,
    Document,
    as_names,
    as_text,
    entries,
)
from substrate_pipeline.results.plans import Candidate, SignalDetail

MIN_JACCARD = 0.4
MAX_CANDIDATES = 3

_FUNCTIONS = {"min", "max", "abs", "sum", "round", "int", "float"}
_DROP_FIELDS = ("reason", "replacement_id", "redundant_with_id", "cap_kind")


def with_statuses(
    details: list[SignalDetail], names: Collection[str], parameters: Document
) -> list[SignalDetail]:
    """Return the details with a closer status for each name that is no longer declared.

    `names` and `parameters` are the current version's. The first status that applies wins.
    """
    name_words = {name: set(name.split("_")) for name in names}
    referenced = _referenced(parameters)
    drops = reversed(read_drops(parameters))
    explained = {drop.entry["id"]: drop.entry for drop in drops if drop.accepted_by_name}

    def classified(detail: SignalDetail) -> SignalDetail:
        name = detail.prior_name
        if name in names:
            return detail
        if name in referenced:
            return detail.model_copy(update={"status": "preserved_as_formula_dependency"})
        if name in explained:
            quoted = {field: explained[name].get(field) for field in _DROP_FIELDS}
            return detail.model_copy(update={"status": "explained_drop", **quoted})
        if candidates := _candidates(set(name.split("_")), name_words):
            return detail.model_copy(update={"status": "likely_renamed", "candidates": candidates})
        return detail

    return [classified(detail) for detail in details]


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
