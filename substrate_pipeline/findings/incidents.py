"""Incidents: the findings that share a cause, with their size, start, place and cost."""

from collections import Counter, defaultdict
from datetime import datetime
from typing import Any

import polars as pl

from substrate_pipeline.findings.concentration import Traffic, by_facet, concentration
from substrate_pipeline.findings.finding import known_rule
from substrate_pipeline.results.findings import Example, Incident, Opened

OPENED: pl.DataType = pl.Datetime("us", "UTC")
_KEYS = ("cause", "waived", "rule", "severity", "model", "tags")
_EXAMPLE = ("file", "line", "subject", "message")
COUNTED = pl.Schema(
    {
        **dict.fromkeys((*_KEYS, *_EXAMPLE, "file_id"), pl.String()),
        "waived": pl.Boolean(),
        "line": pl.Int64(),
        "count": pl.Int64(),
        "requests": pl.Int64(),
        "wasted_usd": pl.Float64(),
        "day": pl.Date(),
        "version": pl.String(),
        "opened": OPENED,
        "harm": pl.Int64(),
    }
)
"""One row for each kind of finding that incidents tell apart, with its count and an example."""


def count_findings(findings: pl.DataFrame) -> pl.DataFrame:
    """Count findings that have been through a `Policy` into rows of `COUNTED`."""
    request = pl.coalesce("request_id", "subject")
    # A call's cost counts once, even if it has two findings with one cause.
    is_first = (
        pl.col("wasted_call").is_null() | pl.struct("cause", "wasted_call").is_first_distinct()
    )
    return merged(
        findings.with_columns(
            message=pl.coalesce("brief", "message"),
            count=pl.col("stands_for").fill_null(1),
            opened=pl.col("opened") if "opened" in findings.columns else None,
            requests=pl.struct(*_KEYS, request=request).is_first_distinct(),
            wasted_usd=pl.when(is_first).then("wasted_usd"),
        )
        .select(COUNTED.names())
        .cast(COUNTED)
    )


def merged(*counted: pl.DataFrame) -> pl.DataFrame:
    """Add up several frames of `COUNTED` rows."""
    both = pl.concat(counted).sort("day", "file", "line", nulls_last=True, maintain_order=True)
    totals = both.group_by(*_KEYS, "opened", maintain_order=True).agg(
        pl.col(*_EXAMPLE, "file_id", "day", "version").first(),
        pl.col("count", "requests", "wasted_usd").sum(),
        pl.col("harm").max(),
    )
    return totals.select(COUNTED.names())


def incidents_of(counted: pl.DataFrame, traffic: Traffic | None = None) -> list[Incident]:
    """Return the incidents, worst first. Findings with no cause are grouped by rule."""
    groups: dict[object, list[dict[str, Any]]] = defaultdict(list)
    for row in counted.iter_rows(named=True):
        groups[row["cause"], None if row["cause"] else row["rule"], row["waived"]].append(row)
    return sorted((_incident(rows, traffic) for rows in groups.values()), key=Incident.rank)


def _incident(rows: list[dict[str, Any]], traffic: Traffic | None) -> Incident:
    first, worst, counts = rows[0], min(rows, key=lambda row: row["severity"]), Counter[str]()
    for row in rows:
        counts[row["rule"]] += row["count"]
    rule = known_rule(worst["rule"])
    harm = max(_harm(row) for row in rows if row["severity"] == worst["severity"])
    ranked = {"harm": harm, "opened": _opened(rows)}
    meaning = rule.meaning.partition(". ")[0].removesuffix(".") if rule else worst["message"]
    is_alone = counts.total() == 1 and not first["cause"]
    cases = by_facet((row["model"], row["tags"], row["requests"]) for row in rows)
    where = traffic and concentration(cases, traffic)
    optional = {
        "began": first["day"] or first["version"],
        "where": where and ":".join(where),
        "advice": rule and rule.advice,
    }
    return Incident(
        rules=sorted(counts, key=lambda name: (name != worst["rule"], -counts[name], name)),
        count=counts.total(),
        summary=first["cause"] or (first["message"] if is_alone and not first["day"] else meaning),
        severity=worst["severity"],
        waived=first["waived"],
        wasted_usd=round(sum(row["wasted_usd"] for row in rows), 9),
        example=Example(**{key: worst[key] for key in _EXAMPLE}),
        **{key: str(value) for key, value in optional.items() if value},
        **{key: value for key, value in ranked.items() if value},
    )


def _harm(row: dict[str, Any]) -> int:
    rule = known_rule(row["rule"])
    return int(row["harm"] or (rule.harm if rule else 0))


def _opened(rows: list[dict[str, Any]]) -> list[Opened]:
    by_moment: dict[datetime, Counter[str]] = defaultdict(Counter)
    for row in rows:
        if row["opened"] and not row["waived"]:
            by_moment[row["opened"]][row["severity"]] += row["count"]
    return [
        Opened(at=at, errors=counts["error"], warnings=counts["warning"])
        for at, counts in sorted(by_moment.items())
    ]
