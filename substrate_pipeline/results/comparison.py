"""The results of comparing two versions of a batch of plans and other files."""

from typing import Literal

from pydantic import Field, JsonValue

from substrate_pipeline.base.records import Record
from substrate_pipeline.results.findings import (
    FindingTotals,
    Incident,
    ListedFinding,
    Severity,
    StaleWaiver,
)

Kind = Literal["lost", "emptied", "changed", "renamed", "moved", "reworded", "added"]
KINDS: tuple[Kind, ...] = ("lost", "emptied", "changed", "renamed", "moved", "reworded", "added")
HIGHER_IS_BETTER = {
    "gates": True,
    "gates_that_cannot_fail": False,
    "claims_carried": True,
    "unsupported_quotes": False,
    "unsupported_values": False,
    "unsound_formulas": False,
    "filled_fields": True,
    "correct_fields": True,
}
"""Every measure, in the order of reports, and whether more of it is better."""


class ValueDifference(Record):
    """One thing that happened to a value, an object or a list. Its place is in the new file."""

    kind: Kind
    path: str
    file: str
    line: int
    new_path: str | None = None
    before: JsonValue = None
    after: JsonValue = None


class Measure(Record):
    """A count that each version has by itself, so that swapping the versions swaps the two."""

    before: int
    after: int


class BatchMeasure(Measure):
    """A measure summed over the pairs, and in how many of them it got better or worse."""

    better: int
    worse: int
    p_value: float
    """The two-sided sign test: how often chance alone would split them as unevenly."""


class RowExample(Record):
    """One row that shows a pattern. In the store it has only its lines."""

    line: int
    old_line: int
    key: str | None = None
    before: str | None = None
    after: str | None = None


class FieldPattern(Record):
    """One way in which a field of a table changed."""

    pattern: str
    how: str
    severity: Severity
    rows: int
    noise: float | None
    """How many rows show it in an average noise run."""
    p_value: float | None
    """Before the correction for the number of tests. It is null if no test speaks for it."""
    where: str | None
    examples: list[RowExample]


class FieldTruth(Measure):
    """How many of the truth's cells of one field each version has right."""

    cells: int
    fixed: int
    broken: int
    p_value: float
    """McNemar's exact test, two-sided."""


FieldState = Literal[
    "same", "within_noise", "changed", "better", "reworded", "filled", "added", "untested"
]


class FieldChange(Record):
    """What happened to one field of a table. Its figures count rows."""

    filled_before: int
    filled_after: int
    changed: int
    noise: float | None
    """How many rows an average noise run changes. It is null if none has the field."""
    state: FieldState
    patterns: list[FieldPattern]
    truth: FieldTruth | None = None
    new_name: str | None = None


class RowCounts(Record):
    """What became of a table's rows. The repeated and unreadable ones are the new version's."""

    before: int
    after: int
    paired: int
    missing: int
    added: int
    repeated: int
    unreadable: int


class TableChange(Record):
    """Two versions of a table, field by field."""

    key: list[str]
    """The fields that paired the rows. With none, their positions did."""
    rows: RowCounts
    noise_runs: int
    fields: dict[str, FieldChange]


class PairTally(Record):
    """The counts of one plan or file that both versions have."""

    name: str
    profile: str
    summary: dict[str, int]
    """A plan's counts by name, or another file's by kind. It is empty if either is unreadable."""
    measures: dict[str, Measure]
    source_changed: bool | None = None
    table: TableChange | None = None
    within_noise: int | None = None
    """For a file or a plan, how many findings a noise run excused."""


class ComparedPair(PairTally):
    """One pair, with all that was found in it."""

    findings: list[ListedFinding]
    differences: list[ValueDifference] = Field([])
    not_checked: list[str]


class Comparison(Record):
    """Two versions of a batch, side by side."""

    old: str
    new: str
    pairs: list[PairTally]
    measures: dict[str, BatchMeasure]
    missing: list[str]
    added: list[str]
    sources_changed: int
    incidents: list[Incident] = Field([])


class CompareResult(FindingTotals, Comparison):
    """What `substrate compare --json` prints."""

    pairs: list[ComparedPair]  # type: ignore[assignment]
    fields: dict[str, FieldChange] = Field({})
    """Those of the table. If there are several, each name starts with its file's and a colon."""
    unpaired: list[ListedFinding] = Field([], exclude=True)
    """The findings that belong to no pair."""
    rules_off: list[str]
    stale_waivers: list[StaleWaiver]
