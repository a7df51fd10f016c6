"""`compare`: two versions of a batch of plans and other files, with no store."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import polars as pl

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.catalog import is_for
from substrate_pipeline.comparing.measures import batch_measures
from substrate_pipeline.comparing.tables import TableProfile
from substrate_pipeline.config import load_config
from substrate_pipeline.findings.finding import as_table
from substrate_pipeline.findings.levels import turned_off
from substrate_pipeline.findings.totals import as_listed, totals_of
from substrate_pipeline.findings.waivers import Policy, read_waivers
from substrate_pipeline.pipeline.levels import levels_of
from substrate_pipeline.plans.batch import Given, compare_versions
from substrate_pipeline.plans.discovery import Choice
from substrate_pipeline.results.comparison import ComparedPair, CompareResult, FieldChange
from substrate_pipeline.results.findings import ListedFinding
from substrate_pipeline.tabular.comparison import Options
from substrate_pipeline.tabular.files import TableFiles


def compare(
    old: str,
    new: str,
    today: date,
    *,
    profile: str | Path | None,
    source: Path | None,
    waivers: Path | None,
    config: Path | None,
    key: Sequence[str] = (),
    noise: Sequence[str] = (),
    truth: str | None = None,
) -> CompareResult:
    """Compare two versions. The config gives `[rules]`, and the default waivers and profile."""
    settings = load_config(config)
    levels, entries = levels_of(settings), read_waivers(waivers or settings.waivers)
    choice = Choice.of(profile or settings.profile)
    tables = TableFiles(Options(tuple(key), choice.layout), takes_arrays=not choice.only)
    batch = compare_versions(old, new, choice, Given(source, noise, truth), tables)
    if (key or truth) and all(it.profile != TableProfile.name for it in batch.pairs.values()):
        raise InputError("`--key` and `--truth` are for tables, and there is none to compare", new)
    found = batch.findings()
    names = pl.Series("plan", [name for name, _ in found], pl.String)
    known = {None, *batch.pairs, *batch.missing, *batch.added}
    concerned = [waiver for waiver in entries if waiver.source is None and waiver.plan in known]
    policy = Policy(levels, concerned, today)
    table = policy.applied(as_table(finding for _, finding in found).with_columns(names))
    listed: dict[str, list[ListedFinding]] = defaultdict(list)
    for name, finding in zip(table["plan"], as_listed(table), strict=True):
        listed[name].append(finding)
    pairs = [
        ComparedPair(
            **compared.tally(name).given(),
            findings=listed.pop(name, []),
            differences=compared.differences,
            not_checked=compared.not_checked,
        )
        for name, compared in batch.pairs.items()
    ]
    return CompareResult(
        old=old,
        new=new,
        pairs=pairs,
        measures=batch_measures(pairs),
        missing=batch.missing,
        added=batch.added,
        sources_changed=sum(bool(pair.source_changed) for pair in pairs),
        **dict(totals_of(table)),
        unpaired=[finding for findings in listed.values() for finding in findings],
        rules_off=turned_off(levels),
        stale_waivers=policy.stale(is_for("plans")),
        **({"fields": fields} if (fields := _fields_of(pairs)) else {}),
    )


def _fields_of(pairs: Sequence[ComparedPair]) -> dict[str, FieldChange]:
    tables = {pair.name: pair.table for pair in pairs if pair.table}
    return {
        f"{file}: {name}" if len(tables) > 1 else name: field
        for file, table in tables.items()
        for name, field in table.fields.items()
    }
