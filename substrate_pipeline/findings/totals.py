"""Counting findings, a batch at a time, and choosing the ones that a result lists."""

import json
from collections import Counter
from collections.abc import Mapping

import polars as pl

from substrate_pipeline.findings import incidents
from substrate_pipeline.findings.concentration import Traffic
from substrate_pipeline.findings.finding import Findings
from substrate_pipeline.results.findings import FindingTotals, ListedFinding, Unwaived

LISTED_PER_RULE = 1000
Count = tuple[str, str, bool, int]
"""A rule, a severity, whether they are waived, and how many findings there are of that kind."""


class RunningTotals:
    """Complete counts of all the findings that are added, and the first ones of each rule.

    Unwaived findings come first, so that a long baseline cannot push a new one off the list. Then
    come errors, and then open findings, or the closed ones of later days.
    """

    def __init__(
        self, counted: pl.DataFrame | None = None, listed: pl.DataFrame | None = None
    ) -> None:
        self.counted = incidents.COUNTED.to_frame() if counted is None else counted
        self.listed = pl.DataFrame(schema=listed_columns()) if listed is None else listed

    @property
    def counts(self) -> list[Count]:
        """The counts so far."""
        return _count(self.counted)

    def add(self, findings: pl.DataFrame, *, is_open: bool = True) -> None:
        """Add findings that have been through a `Policy`."""
        if findings.height:
            closed_on = pl.lit(None, pl.Date) if is_open else pl.col("day")
            listed = findings.with_columns(closed_on=closed_on)
            self.merge(RunningTotals(incidents.count_findings(findings), listed))

    def merge(self, other: "RunningTotals") -> None:
        """Add the findings that `other` has counted."""
        self.counted = incidents.merged(self.counted, other.counted)
        both = pl.concat([self.listed, other.listed])
        self.listed = _first_of_each_rule(both, "closed_on", "file", "line")

    def result(self, traffic: Traffic | None = None) -> FindingTotals:
        """Return the totals, with the listed findings in the order of their files and lines."""
        return _totals(self.counted, _first_of_each_rule(self.listed, "file", "line"), traffic)


def listed_columns() -> pl.Schema:
    """Return the columns of `RunningTotals.listed`."""
    added = {"waiver_reason": pl.String(), "waived": pl.Boolean(), "closed_on": pl.Date()}
    return pl.Schema({**Findings.dtypes(), **added})


def totals_of(findings: pl.DataFrame, traffic: Traffic | None = None) -> FindingTotals:
    """Return the totals of findings that have been through a `Policy`, in their own order."""
    return _totals(incidents.count_findings(findings), _first_of_each_rule(findings), traffic)


def _count(counted: pl.DataFrame) -> list[Count]:
    return sorted(counted.group_by("rule", "severity", "waived").agg(pl.col("count").sum()).rows())


def _first_of_each_rule(findings: pl.DataFrame, *then_by: str) -> pl.DataFrame:
    order = ("waived", "severity", *then_by)
    ranked = findings.select("rule", *order).with_row_index()
    ranked = ranked.sort(order, descending=[n == "closed_on" for n in order], maintain_order=True)
    return findings[ranked.filter(pl.int_range(pl.len()).over("rule") < LISTED_PER_RULE)["index"]]


def _totals(counted: pl.DataFrame, listed: pl.DataFrame, traffic: Traffic | None) -> FindingTotals:
    fired, waived, unwaived = Counter[str](), Counter[str](), Counter[str]()
    for rule, severity, is_waived, count in _count(counted):
        fired[rule] += count
        waived[rule] += count * is_waived
        unwaived[severity] += count * (not is_waived)
    return FindingTotals(
        finding_counts=commonest_first(fired),
        unwaived=Unwaived(error=unwaived["error"], warning=unwaived["warning"]),
        waived_counts=commonest_first(+waived),
        findings=as_listed(listed),
        incidents=incidents.incidents_of(counted, traffic),
    )


def counts(values: pl.Series) -> dict[str, int]:
    """Return how often each value occurs, commonest first."""
    return commonest_first(dict(values.drop_nulls().value_counts().rows()))


def commonest_first(counts: Mapping[str, int]) -> dict[str, int]:
    """Return the counts from the highest down, and equal ones in the order of their names."""
    return dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])))


def as_listed(findings: pl.DataFrame) -> list[ListedFinding]:
    """Return each finding as a record, without the fields that do not apply to it."""
    return [
        ListedFinding.model_validate(
            {
                key: json.loads(value) if key in ("before", "after") else value
                for key, value in row.items()
                if value is not None and value is not False
            }
        )
        for row in findings.drop("call_key", "closed_on", strict=False).iter_rows(named=True)
    ]
