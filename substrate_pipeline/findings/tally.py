"""Findings as every command's JSON shows them."""

import json
from collections.abc import Collection, Sequence
from datetime import date
from typing import Any

import polars as pl

from substrate_pipeline.findings.waivers import Waiver, describe_stale, matching

LISTED_PER_RULE = 1000


def tally(findings: pl.DataFrame, listed_per_rule: int = LISTED_PER_RULE) -> dict[str, Any]:
    """Full counts and the first findings of each rule. `findings` has been through `waive`."""
    unwaived = findings.filter(~pl.col("waived"))
    # Unwaived ones first, so that a long baseline cannot push a new finding off the list.
    listed = findings.sort("waived", "severity", maintain_order=True).filter(
        pl.int_range(pl.len()).over("rule") < listed_per_rule
    )
    return {
        "finding_counts": counts(findings["rule"]),
        "unwaived": {"error": 0, "warning": 0} | counts(unwaived["severity"]),
        "waived_counts": counts(findings.filter("waived")["rule"]),
        "findings": as_records(listed),
    }


def counts(values: pl.Series) -> dict[str, int]:
    """How often each value occurs, commonest first."""
    pairs = values.drop_nulls().value_counts().rows()
    return dict(sorted(pairs, key=lambda pair: (-pair[1], pair[0])))


def as_records(findings: pl.DataFrame) -> list[dict[str, Any]]:
    """Each finding as a JSON object, without the keys that do not apply to it."""
    shown = findings.drop("call_key").with_columns(pl.col("day").cast(pl.String))
    return [
        {
            key: json.loads(value) if key in ("before", "after") else value
            for key, value in row.items()
            if value is not None and value is not False
        }
        for row in shown.iter_rows(named=True)
    ]


def stale_waivers(
    findings: pl.DataFrame, waivers: Sequence[Waiver], today: date, lanes: Collection[str]
) -> list[dict[str, Any]]:
    """Waivers that expired or match nothing, leaving out those for rules that were not run."""
    from substrate_pipeline.catalog import all_rules

    used = {id(waiver) for waiver in matching(findings, waivers) if not waiver.expired(today)}
    return [
        describe_stale(waiver, today)
        for waiver in waivers
        if id(waiver) not in used
        and (waiver.rule not in all_rules() or all_rules()[waiver.rule].lane in lanes)
    ]
