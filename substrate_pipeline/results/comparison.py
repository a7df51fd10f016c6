"""The results of comparing two versions of a batch of plans and other files."""

from typing import Literal

from pydantic import Field, JsonValue

from substrate_pipeline.base.records import Record
from substrate_pipeline.results.findings import FindingTotals, Incident, ListedFinding, StaleWaiver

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


class PairTally(Record):
    """The counts of one plan or file that both versions have."""

    name: str
    profile: str
    summary: dict[str, int]
    """A plan's counts by name, or another file's by kind. It is empty if either is unreadable."""
    measures: dict[str, Measure]
    source_changed: bool | None = None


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
    unpaired: list[ListedFinding] = Field([], exclude=True)
    """The findings that belong to no pair."""
    rules_off: list[str]
    stale_waivers: list[StaleWaiver]
