"""Which calls are new since the last verdict, and which are now judged differently."""

from collections import Counter

import polars as pl

from substrate_pipeline.calls.fixtures import CallFixtures, call_subject
from substrate_pipeline.chain.verdicts import ChainVerdicts
from substrate_pipeline.findings.tally import counts
from substrate_pipeline.hashes import hash_of
from substrate_pipeline.partitions.findings import SourceFindings
from substrate_pipeline.partitions.history import History, as_rows
from substrate_pipeline.partitions.snapshots import Snapshots
from substrate_pipeline.store.partition import Partition

_JUDGED = ("decision", "next_max_tokens", "next_model", "production")
_PLACE = ("call_key", "call_id", "request_id", "attempt", "day", "file", "line")


def call_changes(partition: Partition, snapshots: Snapshots) -> tuple[pl.DataFrame, Counter[str]]:
    """History rows for the calls whose verdict changed, and the new calls of each file."""
    judged, found = partition.notes(ChainVerdicts), partition.notes(SourceFindings)
    rows, arrivals = [History.of()], Counter[str]()
    for day, stored in partition.notes(CallFixtures).items():
        made = [stored, judged.get(day), found.get(f"contract-{day}"), found.get(f"chain-{day}")]
        stamp = hash_of([notes and notes["digest"] for notes in made])
        if snapshots.stamps.get(day) == stamp:
            continue
        now = _verdicts(partition, day)
        before = snapshots.swap(day, now, stamp)
        is_new = ~now["call_key"].is_in(before["call_key"].implode())
        arrivals.update(counts(partition.read(CallFixtures, day, ["file"])["file"].filter(is_new)))
        differs = pl.any_horizontal(
            pl.col(n).ne_missing(pl.col(f"{n} was")) for n in now.columns[1:]
        )
        changed = now.join(before, on="call_key", suffix=" was").filter(differs)
        if changed.height:
            placed = changed.join(partition.read(CallFixtures, day, _PLACE), on="call_key")
            told = placed.with_columns(
                subject=call_subject(), before=_told(" was"), after=_told("")
            )
            rows.append(as_rows(told.sort("file", "line"), "call"))
    return pl.concat(rows), arrivals


def _verdicts(partition: Partition, day: str) -> pl.DataFrame:
    parts = [f"{kind}-{day}" for kind in ("contract", "chain")]
    findings = pl.concat(partition.read(SourceFindings, p, ["call_key", "rule"]) for p in parts)
    rules = findings.group_by("call_key").agg(rules=pl.col("rule").sort().str.join(", "))
    judged = partition.read(ChainVerdicts, day, ["call_key", *_JUDGED])
    return (
        partition.read(CallFixtures, day, ["call_key"])
        .join(judged, on="call_key", how="left", maintain_order="left")
        .join(rules, on="call_key", how="left", maintain_order="left")
    )


def _told(suffix: str) -> pl.Expr:
    """Such as "retry with 96 tokens; production wrong; missed_retry"."""
    decision, budget, model, production, rules = (
        pl.col(name + suffix).cast(pl.String) for name in (*_JUDGED, "rules")
    )
    return pl.concat_str(
        decision.fill_null("no decision"),
        " with " + budget + " tokens",
        " on " + model,
        "; production " + production.str.replace_all("_", " "),
        "; " + rules,
        ignore_nulls=True,
    )
