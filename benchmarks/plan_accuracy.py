"""How well the plan audit agrees with the corpus's labels.

SUBSTRATE_CORPUS=/path/to/corpus python -m benchmarks.plan_accuracy
"""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from substrate_pipeline.plans.claims import source_claims
from substrate_pipeline.plans.discovery import plan_folders
from substrate_pipeline.plans.fates import fates
from substrate_pipeline.plans.gates import plan_gates
from substrate_pipeline.plans.ledger import signal_ledgers
from substrate_pipeline.plans.matching import RENAME_SCORE, match
from substrate_pipeline.plans.mentions import Mention, stated
from substrate_pipeline.plans.plan_files import read_plan_files
from substrate_pipeline.plans.snapshot import snapshot
from substrate_pipeline.plans.versions import PlanAudit, audit_versions

Label = dict[str, Any]
RENAME_SCORES = [step / 40 for step in range(12, 29)]


@dataclass(frozen=True)
class Score:
    """A hit is a rename whose first successor a `same` label lists; any other rename is false."""

    counts: Counter[str]

    @classmethod
    def of(cls, answers: Iterable[tuple[Label, str | None]]) -> "Score":
        counts: Counter[str] = Counter()
        for label, successor in answers:
            is_same = label["label"] == "same"
            counts.update(
                same=is_same,
                others=not is_same,
                renamed=successor is not None,
                hits=is_same and successor in label["successors"],
                others_not_renamed=not is_same and successor is None,
            )
        return cls(counts)

    @property
    def f1(self) -> float:
        return 2 * self.counts["hits"] / (self.counts["same"] + self.counts["renamed"])

    @property
    def others_not_renamed(self) -> float:
        return self.counts["others_not_renamed"] / self.counts["others"]

    def __str__(self) -> str:
        hits, renamed, same = (self.counts[key] for key in ("hits", "renamed", "same"))
        return (
            f"F1 {self.f1:.3f} (precision {hits}/{renamed}, recall {hits}/{same}); "
            f"related or lost names not called renamed {self.others_not_renamed:.1%}"
        )


def labels(corpus: Path, name: str) -> list[Label]:
    rows = map(json.loads, (corpus / "expected" / f"{name}.jsonl").read_text("utf-8").splitlines())
    return [row for row in rows if row.get("label") != "disputed"]


@cache
def tables(corpus: Path, plan: str) -> tuple[pl.DataFrame, ...]:
    files = read_plan_files(plan, plan_folders(corpus / "plans", plan))
    return files, signal_ledgers(files), plan_gates(files), source_claims(files)


@cache
def audited(corpus: Path, plan: str) -> PlanAudit:
    return audit_versions(*tables(corpus, plan))


def audit_row(corpus: Path, label: Label) -> dict[str, Any]:
    key = {column: label[column] for column in ("prior_version", "prior_name")}
    return audited(corpus, label["plan"]).table.filter(**key).row(0, named=True)


def renames(corpus: Path, rename_score: float) -> list[tuple[Label, str | None]]:
    """Each label with the first successor found at this score, if its name is called renamed."""

    @cache
    def pair(plan: str, *versions: str) -> dict[str, str]:
        prior, current = (snapshot(version, *tables(corpus, plan)) for version in versions)
        found = fates(prior, current, match(prior.graph, current.graph, rename_score))
        return {name: fate.successors[0] for name, fate in found.items() if fate.fate == "renamed"}

    return [
        (x, pair(x["plan"], x["prior_version"], x["current_version"]).get(x["prior_name"]))
        for x in labels(corpus, "rename-labels")
    ]


def left_out_score(corpus: Path) -> Score:
    """Each plan is answered with the rename score that does best on the other plans."""
    runs = [renames(corpus, score) for score in RENAME_SCORES]
    answers = []
    for plan in sorted({label["plan"] for label, _ in runs[0]}):
        best = max(runs, key=lambda run: Score.of(a for a in run if a[0]["plan"] != plan).f1)
        answers += [answer for answer in best if answer[0]["plan"] == plan]
    return Score.of(answers)


def by_name_score(corpus: Path) -> Score:
    rows = [(label, audit_row(corpus, label)) for label in labels(corpus, "rename-labels")]
    return Score.of((label, next(iter(row["candidates"]), None)) for label, row in rows)


def claim_counts(corpus: Path) -> Counter[str]:
    """A label is found by a claim that has its line; strictly, by one with its number too."""
    counts: Counter[str] = Counter()
    for label in labels(corpus, "source-claims"):
        claims = tables(corpus, label["plan"])[3].filter(version=label["version"]).to_dicts()
        number = stated(label["number"], label["unit"])
        on_line = [claim for claim in claims if label["line"] in claim["lines"]]
        exact = [c for c in on_line if Mention(c["amount"], c["measure"]).states(number)]
        is_high, best = label["priority"] == "high", [*exact, *on_line][:1]
        counts.update(
            high=is_high,
            high_found=is_high and bool(on_line),
            high_found_strictly=is_high and bool(exact),
            found=bool(on_line),
            agreed=any(bool(c["carried_by"]) == bool(label["carried_by"]) for c in best),
        )
        counts["most_claims"] = max(counts["most_claims"], len(claims))
    return counts


def is_reflected(corpus: Path, fact: Label) -> bool:
    """The facts go by name, so a gate removed and added, or a new formula, may be a rename."""
    audit, name, values = (
        audited(corpus, fact["plan"]),
        fact["name"],
        (fact["before"], fact["after"]),
    )
    (pair,) = (p for p in audit.pairs if p["current_version"] == fact["current_version"])
    found = {
        f.rule: (f.before, f.after)
        for f in audit.findings
        if (f.subject, f.version) == (name, fact["current_version"])
    }
    if fact["kind"].startswith("gate_"):
        rates = [(g["prior_name"], "before", g["before"]) for g in pair["gates"]]
        rates += [(g["name"], "after", g["after"]) for g in pair["gates"]]
        sides = [side for side in ("before", "after") if fact[side] is not None]
        return all((name, side, fact[side]) in rates for side in sides)
    if fact["kind"] == "formula_changed" and "formula_changed" not in found:
        renamed = [d for d in pair["details"] if d["fate"] == "renamed"]
        new_names = {detail["prior_name"]: detail["successors"][0] for detail in renamed}
        before, after = map(str.split, values)
        return [new_names.get(word, word) for word in before] == after
    if fact["kind"] == "signal_returned":
        return "signal_returned" in found
    return found.get(fact["kind"].replace("verdict", "risk_band")) == values


def main(corpus: Path) -> None:
    print(f"Fates, leaving one plan out: {left_out_score(corpus)}")
    print(f"Fates, as shipped:           {Score.of(renames(corpus, RENAME_SCORE))}")
    print(f"Hints by name:               {by_name_score(corpus)}")
    outcomes = Counter(
        (label["label"], audit_row(corpus, label)["fate"])
        for label in labels(corpus, "rename-labels")
    )
    for (label, fate), count in sorted(outcomes.items()):
        print(f"  labelled {label}, found {fate}: {count}")
    print(
        "Claims: {high_found}/{high} of high priority found ({high_found_strictly} with the same "
        "number), at most {most_claims} a plan; carried or not agrees for {agreed}/{found}".format(
            **claim_counts(corpus)
        )
    )
    facts = labels(corpus, "plan-changes")
    print(f"Changes: {sum(is_reflected(corpus, f) for f in facts)}/{len(facts)} facts reflected")


if __name__ == "__main__":
    if not os.environ.get("SUBSTRATE_CORPUS"):
        sys.exit("Set SUBSTRATE_CORPUS to the folder of the corpus.")
    main(Path(os.environ["SUBSTRATE_CORPUS"]))
