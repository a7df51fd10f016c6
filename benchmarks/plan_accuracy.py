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

from substrate_pipeline.findings.finding import Finding
from substrate_pipeline.pipeline.plan.audits import (
    PlanAudit,
    audit_versions,
    plan_gates,
    signal_ledgers,
    source_claims,
)
from substrate_pipeline.plans.checks.all import check_version
from substrate_pipeline.plans.fates import fates
from substrate_pipeline.plans.matching import FITTED, RenameModel, match
from substrate_pipeline.plans.plan_version import PlanVersion
from substrate_pipeline.plans.reading import read_version
from substrate_pipeline.plans.text.mentions import Mention, stated
from substrate_pipeline.plans.versions import Plans, files_table

Label = dict[str, Any]
VERSIONS = ("46", "49", "58")


@dataclass(frozen=True)
class Score:
    """How well the renames found agree with the labels.

    A rename is a hit if a `same` label lists its first successor. Any other rename is false.
    """

    counts: Counter[str]

    @classmethod
    def of(cls, answers: Iterable[tuple[Label, str | None]]) -> "Score":
        """Count the labels against the successor found for each, or None if no rename."""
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
        """The harmonic mean of the precision and the recall of renames."""
        return 2 * self.counts["hits"] / (self.counts["same"] + self.counts["renamed"])

    @property
    def others_not_renamed(self) -> float:
        """The share of names labelled `related` or `lost` that were not called renamed."""
        return self.counts["others_not_renamed"] / self.counts["others"]

    def __str__(self) -> str:
        hits, renamed, same = (self.counts[key] for key in ("hits", "renamed", "same"))
        return (
            f"F1 {self.f1:.3f} (precision {hits}/{renamed}, recall {hits}/{same}); "
            f"related or lost names not called renamed {self.others_not_renamed:.1%}"
        )


def labels(corpus: Path, name: str) -> list[Label]:
    """Return the labels in one file of the corpus, without the disputed ones."""
    rows = map(json.loads, (corpus / "expected" / f"{name}.jsonl").read_text("utf-8").splitlines())
    return [row for row in rows if row.get("label") != "disputed"]


def labelled_plans(corpus: Path) -> list[str]:
    """Return the plans that have labels. Nothing is fitted to the others, or scored on them."""
    return sorted({label["plan"] for label in labels(corpus, "rename-labels")})


@cache
def tables(corpus: Path, plan: str) -> tuple[pl.DataFrame, ...]:
    """Return a plan's files, signals, gates and claims, as the pipeline stores them."""
    files = files_table(plan, Plans(corpus / "plans").versions(plan))
    return files, signal_ledgers(files), plan_gates(files), source_claims(files)


@cache
def version_of(corpus: Path, plan: str, version: str) -> PlanVersion:
    """Return one version of a plan in the corpus."""
    return read_version(corpus / "plans" / version / plan)


@cache
def audited(corpus: Path, plan: str) -> PlanAudit:
    """Return the audit of all versions of a plan."""
    return audit_versions(*tables(corpus, plan))


def audit_row(corpus: Path, label: Label) -> dict[str, Any]:
    """Return the row of `PreservationAudits` for the signal that a label is about."""
    key = {column: label[column] for column in ("prior_version", "prior_name")}
    return audited(corpus, label["plan"]).table.filter(**key).row(0, named=True)


def renames(corpus: Path, model: RenameModel = FITTED) -> list[tuple[Label, str | None]]:
    """Pair each label with its signal's first successor, or None if no rename."""

    @cache
    def pair(plan: str, *versions: str) -> dict[str, str]:
        prior, current = (version_of(corpus, plan, version) for version in versions)
        found = fates(prior, current, match(prior.graph, current.graph, model))
        return {name: fate.successors[0] for name, fate in found.items() if fate.fate == "renamed"}

    return [
        (x, pair(x["plan"], x["prior_version"], x["current_version"]).get(x["prior_name"]))
        for x in labels(corpus, "rename-labels")
    ]


def by_name_score(corpus: Path) -> Score:
    """Score the first candidate by name as if it were the successor."""
    rows = [(label, audit_row(corpus, label)) for label in labels(corpus, "rename-labels")]
    return Score.of((label, next(iter(row["candidates"]), None)) for label, row in rows)


def claim_counts(corpus: Path) -> Counter[str]:
    """Count the labelled claims found on their line, and strictly, with their number too."""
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
    """Return whether the audit shows a labelled change.

    Labels go by name, so the audit may show a new gate or a new formula as a rename instead.
    """
    audit, name, values = (
        audited(corpus, fact["plan"]),
        fact["name"],
        (fact["before"], fact["after"]),
    )
    (pair,) = (p for p in audit.pairs if p.current_version == fact["current_version"])
    found = {
        f.rule: (f.before, f.after)
        for f in audit.findings
        if (f.subject, f.version) == (name, fact["current_version"])
    }
    if fact["kind"].startswith("gate_"):
        rates = [(g.prior_name, "before", g.before) for g in pair.gates]
        rates += [(g.name, "after", g.after) for g in pair.gates]
        sides = [side for side in ("before", "after") if fact[side] is not None]
        return all((name, side, fact[side]) in rates for side in sides)
    if fact["kind"] == "formula_changed" and "formula_changed" not in found:
        renamed = [d for d in pair.details if d.fate == "renamed"]
        new_names = {detail.prior_name: detail.successors[0] for detail in renamed}
        before, after = map(str.split, values)
        return [new_names.get(word, word) for word in before] == after
    if fact["kind"] == "signal_returned":
        return "signal_returned" in found
    return found.get(fact["kind"].replace("verdict", "risk_band")) == values


def findings_left(corpus: Path) -> Counter[str]:
    """Count the labelled findings of an earlier release, and those that are still raised."""
    counts: Counter[str] = Counter()
    for label in labels(corpus, "finding-labels"):
        raised = {(f.version, f.rule, f.subject) for f in audited(corpus, label["plan"]).findings}
        kind = "right" if label["label"] == "right" else "others"
        if kind == "right" and label["rule"] == "claim_not_carried":
            kind = "right_claims"
        counts[kind] += 1
        counts[f"{kind}_left"] += (label["current"], label["rule"], label["subject"]) in raised
    return counts


def untouched_findings(corpus: Path) -> list[tuple[str, str, Finding]]:
    """Return what each labelled version raises by itself, apart from its claims and margins."""
    return [
        (plan, version, finding)
        for plan in labelled_plans(corpus)
        for version in VERSIONS
        for finding in check_version(version_of(corpus, plan, version))
        if finding.rule not in ("claim_not_carried", "margin_not_gated")
    ]


def main(corpus: Path) -> None:
    """Print every figure."""
    print(f"Fates, as shipped:           {Score.of(renames(corpus))}")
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
    print(
        "Labelled findings still raised: {right_left}/{right} right, {right_claims_left}/"
        "{right_claims} right claims, {others_left}/{others} others".format(**findings_left(corpus))
    )
    untouched = untouched_findings(corpus)
    print(f"Findings about soundness and sources in the untouched versions: {len(untouched)}")
    for plan, version, finding in untouched:
        print(f"  {plan} {version} {finding.rule}: {finding.brief or finding.message}")


if __name__ == "__main__":
    if not os.environ.get("SUBSTRATE_CORPUS"):
        sys.exit("Set SUBSTRATE_CORPUS to the folder of the corpus.")
    main(Path(os.environ["SUBSTRATE_CORPUS"]))
