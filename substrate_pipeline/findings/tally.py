"""Findings as every command's JSON shows them."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

import polars as pl

LISTED_PER_RULE = 1000


def tally(findings: pl.DataFrame | Iterable[pl.DataFrame]) -> dict[str, Any]:
    """Full counts, and the first findings of each rule. They have been through `waive`."""
    fired, waived = Counter[str](), Counter[str]()
    unwaived = Counter({"error": 0, "warning": 0})
    listed = []
    for frame in [findings] if isinstance(findings, pl.DataFrame) else findings:
        fired.update(counts(frame["rule"]))
        waived.update(counts(frame["rule"].filter(frame["waived"])))
        unwaived.update(counts(frame["severity"].filter(~frame["waived"])))
        listed.append(_first_of_each_rule(frame))
    return {
        "finding_counts": dict(fired.most_common()),
        "unwaived": dict(unwaived),
        "waived_counts": dict(waived),
        "findings": as_records(_first_of_each_rule(pl.concat(listed))) if listed else [],
    }


def _first_of_each_rule(findings: pl.DataFrame) -> pl.DataFrame:
    # Unwaived ones first, so that a long baseline cannot push a new finding off the list.
    ranked = findings.select("rule", "waived", "severity").with_row_index()
    ranked = ranked.sort("waived", "severity", maintain_order=True)
    return findings[ranked.filter(pl.int_range(pl.len()).over("rule") < LISTED_PER_RULE)["index"]]


def counts(values: pl.Series) -> dict[str, int]:
    """How often each value occurs, commonest first."""
    pairs = values.drop_nulls().value_counts().rows()
    return dict(sorted(pairs, key=lambda pair: (-pair[1], pair[0])))


def as_records(findings: pl.DataFrame) -> list[dict[str, Any]]:
    """Each finding as a JSON object, without the keys that do not apply to it."""
    shown = findings.drop("call_key", "brief", "remedy").with_columns(pl.col("day").cast(pl.String))
    return [
        {
            key: json.loads(value) if key in ("before", "after") else value
            for key, value in row.items()
            if value is not None and value is not False
        }
        for row in shown.iter_rows(named=True)
    ]
