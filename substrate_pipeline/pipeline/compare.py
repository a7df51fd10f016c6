"""`compare`: two versions of a batch of plans and other files, with no store."""

from collections import defaultdict
from datetime import date
from pathlib import Path

import polars as pl

from substrate_pipeline.catalog import could_match
from substrate_pipeline.config import load_config
from substrate_pipeline.findings.finding import as_table
from substrate_pipeline.findings.levels import leveled, turned_off
from substrate_pipeline.findings.totals import as_listed, totals_of
from substrate_pipeline.findings.waivers import Waiver, matching, read_waivers, stale_waivers, waive
from substrate_pipeline.pipeline.levels import levels_of
from substrate_pipeline.plans.batch import compare_versions
from substrate_pipeline.plans.discovery import Choice
from substrate_pipeline.plans.measures import batch_measures
from substrate_pipeline.results.comparison import ComparedPair, CompareResult
from substrate_pipeline.results.findings import ListedFinding


def compare(
    old: str,
    new: str,
    today: date,
    *,
    profile: str | Path | None,
    source: Path | None,
    waivers: Path | None,
    config: Path | None,
) -> CompareResult:
    """Compare two versions. The config gives `[rules]`, and the default waivers and profile."""
    settings = load_config(config)
    levels, entries = levels_of(settings), read_waivers(waivers or settings.waivers)
    batch = compare_versions(old, new, Choice.of(profile or settings.profile), source)
    found = batch.findings()
    names = pl.Series("name", [name for name, _ in found], pl.String)
    table = leveled(as_table(finding for _, finding in found).with_columns(names), levels)
    known = {None, *batch.pairs, *batch.missing, *batch.added}
    concerned = [waiver for waiver in entries if waiver.source is None and waiver.plan in known]
    table, used = _waived(table, concerned, today)
    listed: dict[str, list[ListedFinding]] = defaultdict(list)
    for name, finding in zip(table["name"], as_listed(table.drop("name")), strict=True):
        listed[name].append(finding)
    pairs = [
        ComparedPair(
            **dict(compared.tally(name, profile_name)),
            findings=listed.pop(name, []),
            differences=compared.differences,
            not_checked=compared.not_checked,
        )
        for name, (profile_name, compared) in batch.pairs.items()
    ]
    unused = [waiver for waiver in concerned if waiver.key not in used or waiver.expired(today)]
    return CompareResult(
        old=old,
        new=new,
        pairs=pairs,
        measures=batch_measures(pairs),
        missing=batch.missing,
        added=batch.added,
        sources_changed=sum(bool(pair.source_changed) for pair in pairs),
        **dict(totals_of(table.drop("name"))),
        unpaired=[finding for findings in listed.values() for finding in findings],
        rules_off=turned_off(levels),
        stale_waivers=stale_waivers((w for w in unused if could_match(w, ["plans"])), used, today),
    )


def _waived(
    findings: pl.DataFrame, waivers: list[Waiver], today: date
) -> tuple[pl.DataFrame, set[str]]:
    """Waive each pair's findings, and return them with the keys of the waivers that matched."""
    own: dict[str | None, list[Waiver]] = defaultdict(list)
    for waiver in waivers:
        own[waiver.plan].append(waiver)
    general = own.pop(None, [])
    scope = pl.when(pl.col("name").is_in(list(own))).then("name")
    parts = [waive(findings.clear(), [], today)]
    used: set[str] = set()
    for (name,), part in findings.group_by(scope, maintain_order=True):
        applying = [*own[name], *general]
        parts.append(waive(part, applying, today))
        used |= {waiver.key for waiver in matching(part, applying)}
    return pl.concat(parts), used
