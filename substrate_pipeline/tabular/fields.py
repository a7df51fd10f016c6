"""What happened to one field, and how much of that is beyond chance."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import polars as pl

from substrate_pipeline.comparing.chance import PairedCounts
from substrate_pipeline.results.findings import Severity
from substrate_pipeline.tabular import patterns
from substrate_pipeline.tabular.cells import Role, is_filled
from substrate_pipeline.tabular.pairs import Pairs
from substrate_pipeline.tabular.patterns import BACKWARDS, NEW, PATTERNS, Pattern
from substrate_pipeline.tabular.table import Table
from substrate_pipeline.tabular.truth import Truth

FEWEST_ROWS = 30
"""In a shorter table a test can hardly fail, so noise excuses only what it shows itself."""
_SHOWN_BY_THE_TRUTH, _WORTH_A_NOTE = 0.05, 3
_RUN, _PATTERN, _DETAIL = pl.col("run"), pl.col("pattern"), pl.col("detail")
_IS_A_FAULT = ~pl.col("now_right").fill_null(False)
_DAMAGE = [number for number, pattern in enumerate(PATTERNS) if pattern.is_damage]


class Change(NamedTuple):
    """A pattern that is worth a finding."""

    pattern: Pattern
    details: list[str]
    rows: pl.Series
    """The numbers of the pairs that show it."""
    in_noise: float | None
    """How many rows show it in an average noise run."""
    p_value: float | None
    severity: Severity


class Field:
    """One field in all runs.

    A row's new cell is held against its cells in the noise runs. Where it has none, it is held
    against the way back: between two healthy runs, as many cells are filled as are emptied.
    """

    def __init__(self, name: str, pairs: Pairs, truth: Truth | None) -> None:
        self.name, self._pairs = name, pairs
        self.score = truth.scores.get(name) if truth else None
        self.filled_before = _count_filled(pairs.old.table, name)
        old, right = pairs.before(name), truth.column(name) if truth else None
        self._columns, covered = {NEW: pairs.after(name)}, dict[int, pl.Series]()
        for run, (noise, rows) in enumerate(zip(pairs.noise, pairs.noise_rows, strict=True), 1):
            if noise.table.has(name) and rows.count():
                self._columns[run], covered[run] = (
                    noise.table.column(name).at(rows),
                    rows.is_not_null(),
                )
        moves = {
            run: patterns.moves(old, column, covered.get(run), right)
            for run, column in self._columns.items()
        }
        counts = {run: int(it["changed"].sum()) if it.height else 0 for run, it in moves.items()}
        self.moves, self.changed = moves[NEW], counts.pop(NEW)
        self.noise = sum(counts.values()) / len(counts) if counts else None
        """How many rows an average noise run changes."""
        self._noise_runs = pl.zeros(pairs.height, pl.Int16, eager=True)
        for has_row in covered.values():
            self._noise_runs += has_row.cast(pl.Int16)
        self._events = patterns.EVENTS.to_frame()
        if self.moves.height:
            bare = self.moves.filter(self._noise_runs[self.moves["row"]] == 0)
            moves[BACKWARDS] = patterns.backwards(bare)
            skipped = [patterns.CHANGED] * self.is_reworded
            found = patterns.events(moves, self._columns, old, self.role, skipped)
            self._events = self._testable(found)
        self.tests = self._counted(self._events)

    @cached_property
    def filled_after(self) -> int:
        """How many rows of the new version have a value."""
        pairs = self._pairs
        if pairs.has_other_rows:
            return _count_filled(pairs.new.table, pairs.renamed.get(self.name, self.name))
        if self.moves.is_empty():
            return self.filled_before
        was, now = (self.moves[f"{side}_meaning"].count() for side in ("was", "now"))
        return self.filled_before - was + now

    @cached_property
    def role(self) -> Role:
        """What the field held before."""
        return Role.of(self._pairs.old.table.column(self.name))

    @cached_property
    def is_reworded(self) -> bool:
        """Whether it is free text that differs in most rows, with no noise to hold that against."""
        if self.noise is not None or not self.changed or not self.role.is_prose:
            return False
        return self.changed * 2 > self.filled_before

    @property
    def is_better(self) -> bool:
        """Whether the truth shows more cells fixed than broken, beyond chance."""
        return self.score is not None and _is_a_gain(self.score.fixed, self.score.broken)

    def rows_with(self, pattern: Pattern) -> pl.Series:
        """Return the pairs whose new cell shows a pattern."""
        return self._events.filter(run=NEW, pattern=PATTERNS.index(pattern))["row"]

    def is_in_noise(self, pattern: Pattern) -> bool:
        """Return whether any noise run shows a pattern."""
        return self._events.filter(_RUN > NEW, pattern=PATTERNS.index(pattern)).height > 0

    @cached_property
    def is_unlike_noise(self) -> bool:
        """Whether it changed as no noise run does, if in too few rows to rule out chance."""
        if not self.noise:
            return self.noise == 0 and self.changed > 0
        sharp = (it for it in PATTERNS if it.is_sharp and len(self.rows_with(it)) >= _WORTH_A_NOTE)
        return not all(map(self.is_in_noise, sharp))

    def changes(self, threshold: float) -> Iterator[Change]:
        """Yield what is beyond chance. Each row counts under the first pattern that explains it."""
        left = self._events
        for number, pattern in enumerate(PATTERNS):
            tests = ((detail, it) for (n, detail), it in self.tests.items() if n == number)
            beyond = [detail for detail, it in tests if it.p_value <= threshold]
            if not beyond and not self._is_untested:
                continue
            own = (self._events if pattern is patterns.BROKEN else left).filter(pattern=number)
            tested = self._counted(own.filter(_DETAIL.is_in(beyond))) if beyond else {}
            passed = {d: it.p_value for (_, d), it in tested.items() if it.p_value <= threshold}
            if passed:
                own = own.filter(_DETAIL.is_in(list(passed)))
                is_error = pattern.is_damage or (self.noise is not None and not pattern.is_harmless)
            elif self._is_untested and self._stands_untested(pattern, own):
                is_error = pattern is patterns.EMPTIED and (own["run"] == NEW).all()
            else:
                continue
            left = left.filter(~pl.col("row").is_in(own["row"].implode()))
            excused, doubtful = self._by_the_truth(pattern, own, is_tested=bool(passed))
            faults = own.filter(_IS_A_FAULT, ~_DETAIL.is_in(excused))
            if (faults["run"] == NEW).any():
                is_error &= not faults["detail"].is_in(doubtful).all()
                yield self._change(pattern, faults, min(passed.values(), default=None), is_error)

    @property
    def _is_untested(self) -> bool:
        return self.changed > 0 and (self.noise is None or self._pairs.height < FEWEST_ROWS)

    def _stands_untested(self, pattern: Pattern, own: pl.DataFrame) -> bool:
        """Return whether a pattern is reported although no test speaks for it."""
        count = (own["run"] == NEW).sum()
        if not count or (own["run"] > NEW).any():
            return False
        return pattern in (patterns.EMPTIED, patterns.CHANGED) or (
            pattern.is_sharp and count * 2 > self.changed
        )

    def _change(
        self, pattern: Pattern, events: pl.DataFrame, p_value: float | None, is_error: bool
    ) -> Change:
        new = events.filter(run=NEW)
        details = new["detail"].value_counts().sort("count", "detail", descending=[True, False])
        in_noise = None
        if self.noise is not None:
            in_noise = int((events["run"] > NEW).sum()) / (len(self._columns) - 1)
        severity: Severity = "error" if is_error else "warning"
        return Change(
            pattern, details["detail"].to_list(), new["row"].sort(), in_noise, p_value, severity
        )

    def _by_the_truth(
        self, pattern: Pattern, events: pl.DataFrame, *, is_tested: bool
    ) -> tuple[list[str], list[str]]:
        """Return the details that are no fault, and those that are only worth a warning.

        The rows that the truth has speak for the others that changed in the same way.
        """
        excused, doubtful = list[str](), list[str]()
        if self.score is None:
            return excused, doubtful
        if pattern is patterns.BROKEN:
            return [""] * (self.score.broken <= self.score.fixed), doubtful
        scores = (
            events.filter(run=NEW).group_by("detail").agg(pl.col("now_right", "was_right").sum())
        )
        for detail, fixed, broken in scores.rows():
            is_outweighed = self.is_better and not pattern.is_damage
            is_gain = _is_a_gain(fixed, broken) or (self.is_better and fixed > broken)
            if is_gain or (is_outweighed and not (broken and is_tested)):
                excused.append(detail)
            elif is_outweighed or fixed > 2 * broken:
                doubtful.append(detail)
        return excused, doubtful

    def _testable(self, events: pl.DataFrame) -> pl.DataFrame:
        """Beside a noise run, the rows that it lacks are searched only for damage."""
        if self.noise is None:
            return events
        return events.filter(_PATTERN.is_in(_DAMAGE) | (self._noise_runs[events["row"]] > 0))

    def _counted(self, events: pl.DataFrame) -> dict[tuple[int, str], PairedCounts]:
        """Return the counts of each pattern and detail."""
        events = events.filter(_IS_A_FAULT)
        if self.noise is None:
            # Any change is one in both directions, so it takes a noise run to test that.
            events = events.filter(PATTERNS.index(patterns.CHANGED) != _PATTERN)
        if events.is_empty():
            return {}
        rows = events.group_by("pattern", "detail", "row").agg(pl.len(), new=(_RUN == NEW).any())
        runs = self._noise_runs[rows["row"]].clip(lower_bound=1) + 1
        counts = (
            rows.with_columns(chance=pl.col("len") / runs)
            .filter(pl.col("chance") < 1)
            .group_by("pattern", "detail")
            .agg(pl.len(), pl.col("new").sum(), pl.col("chance").sum())
        )
        return {(number, detail): PairedCounts(*it) for number, detail, *it in counts.rows()}


def _count_filled(table: Table, name: str) -> int:
    return int(is_filled(table.column(name).values).sum())


def _is_a_gain(fixed: int, broken: int) -> bool:
    return PairedCounts.of_two(fixed, broken).p_value <= _SHOWN_BY_THE_TRUTH
