"""Counting findings, a batch at a time, and choosing the ones that a result lists."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping

import polars as pl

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

    def __init__(self, counts: Iterable[Count] = (), listed: pl.DataFrame | None = None) -> None:
        self._counts = Counter({count[:3]: count[3] for count in counts})
        self.listed = pl.DataFrame(schema=listed_columns()) if listed is None else listed

    @property
    def counts(self) -> list[Count]:
        """The counts so far."""
        return [(*kind, count) for kind, count in sorted(self._counts.items())]

    def add(self, findings: pl.DataFrame, *, is_open: bool = True) -> None:
        """Add findings that have been through `waive`."""
        if findings.height:
            closed_on = pl.lit(None, pl.Date) if is_open else pl.col("day")
            self.merge(RunningTotals(_count(findings), findings.with_columns(closed_on=closed_on)))

    def merge(self, other: "RunningTotals") -> None:
        """Add all that another has counted."""
        self._counts.update(other._counts)
        both = pl.concat([self.listed, other.listed])
        self.listed = _first_of_each_rule(both, "closed_on", "file", "line")

    def result(self) -> FindingTotals:
        """Return the totals, with the listed findings in the order of their files and lines."""
        return _totals(self.counts, _first_of_each_rule(self.listed, "file", "line"))


def listed_columns() -> pl.Schema:
    """Return the columns of `RunningTotals.listed`."""
    added = {"waiver_reason": pl.String(), "waived": pl.Boolean(), "closed_on": pl.Date()}
    return pl.Schema({**Findings.dtypes(), **added})


def totals_of(findings: pl.DataFrame) -> FindingTotals:
    """Return the totals of findings that have been through `waive`, listed in their own order."""
    return _totals(_count(findings), _first_of_each_rule(findings))


def _count(findings: pl.DataFrame) -> list[Count]:
    return findings.group_by("rule", "severity", "waived").len().rows()


def _first_of_each_rule(findings: pl.DataFrame, *then_by: str) -> pl.DataFrame:
    order = ("waived", "severity", *then_by)
    ranked = findings.select("rule", *order).with_row_index()
    ranked = ranked.sort(order, descending=[n == "closed_on" for n in order], maintain_order=True)
    return findings[ranked.filter(pl.int_range(pl.len()).over("rule") < LISTED_PER_RULE)["index"]]


def _totals(kinds: Iterable[Count], listed: pl.DataFrame) -> FindingTotals:
    fired, waived, unwaived = Counter[str](), Counter[str](), Counter[str]()
    for rule, severity, is_waived, count in kinds:
        fired[rule] += count
        waived[rule] += count * is_waived
        unwaived[severity] += count * (not is_waived)
    return FindingTotals(
        finding_counts=commonest_first(fired),
        unwaived=Unwaived(error=unwaived["error"], warning=unwaived["warning"]),
        waived_counts=commonest_first(+waived),
        findings=as_listed(listed),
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
