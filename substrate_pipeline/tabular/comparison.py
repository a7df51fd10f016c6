"""Two versions of a table, field by field: the findings, and a line for each field."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from substrate_pipeline.comparing.chance import FALSE_ALARM_RATE, threshold
from substrate_pipeline.comparing.document import ROOT
from substrate_pipeline.comparing.layout import Layout, matches_field
from substrate_pipeline.comparing.profile import Compared
from substrate_pipeline.comparing.rules import PATH_CHANGED, REQUIRED_LOST
from substrate_pipeline.comparing.tables import TableProfile
from substrate_pipeline.findings.finding import Finding
from substrate_pipeline.findings.unreadable import NOTHING_CHECKED
from substrate_pipeline.plans.text.formatting import listed
from substrate_pipeline.results.comparison import (
    KINDS,
    FieldChange,
    FieldPattern,
    FieldState,
    Measure,
    TableChange,
)
from substrate_pipeline.tabular import patterns
from substrate_pipeline.tabular.cells import NUMBER, OBJECT, is_filled
from substrate_pipeline.tabular.describing import EXAMPLES, Describer, examples_text, lines_text
from substrate_pipeline.tabular.fields import FEWEST_ROWS, Change, Field
from substrate_pipeline.tabular.keys import Key, infer_key
from substrate_pipeline.tabular.pairs import Pairs
from substrate_pipeline.tabular.row_findings import (
    missing_rows_test,
    row_counts,
    row_findings,
    unreadable_rows,
)
from substrate_pipeline.tabular.rules import FIELD_CHANGED, FIELD_LOST, FIELD_WRONG, MIXED_TYPE
from substrate_pipeline.tabular.table import Table, in_threads
from substrate_pipeline.tabular.truth import Truth

_RULES = {patterns.EMPTIED.name: FIELD_LOST, patterns.BROKEN.name: FIELD_WRONG}
_NAMES_SHOWN = 5


@dataclass(frozen=True)
class Options:
    """How two tables are compared."""

    key: Key = ()
    """If it is empty, the profile gives it or it is inferred."""
    layout: Layout = field(default_factory=Layout)
    false_alarm_rate: float = FALSE_ALARM_RATE
    is_private: bool = False
    """Whether the result is to be stored, and so may hold no cell."""


def compare_tables(
    old: Table,
    new: Table,
    noise: Sequence[Table] = (),
    truth: Table | None = None,
    options: Options | None = None,
) -> Compared:
    """Compare two tables. Raises `InputError` if their rows, or those given, cannot be paired."""
    options = options or Options()
    key = options.key or options.layout.key_of(ROOT)
    pairs = Pairs(old, new, noise, key or infer_key(old, new, [*truth.columns] if truth else ()))
    return _Comparison(pairs, Truth(truth, pairs) if truth else None, options).result()


class _Comparison:
    def __init__(self, pairs: Pairs, truth: Truth | None, options: Options) -> None:
        self._pairs, self._truth, self._layout = pairs, truth, options.layout
        self._old, self._new = pairs.old.table, pairs.new.table
        self._describer = Describer(pairs, is_private=options.is_private)
        others = {*pairs.key, *pairs.renamed.values()}
        names = [name for name in self._old.columns | self._new.columns if name not in others]
        self._fields = in_threads(lambda name: Field(name, pairs, truth), names)
        missing = missing_rows_test(pairs)
        tests = [test for it in self._fields for test in it.tests.values()]
        least = threshold([*tests, *filter(None, [missing])], options.false_alarm_rate)
        self._drops_are_noise = missing is not None and missing.p_value > least
        self._changes = {
            it.name: list(it.changes(least)) if self._old.has(it.name) else []
            for it in self._fields
        }
        self._lines = {it.name: self._line(it) for it in self._fields}

    def result(self) -> Compared:
        pairs, lines = self._pairs, self._lines.values()
        measures = {
            "filled_fields": Measure(
                before=sum(it.filled_before for it in lines),
                after=sum(it.filled_after for it in lines),
            )
        }
        if self._truth:
            scores = self._truth.scores.values()
            measures["correct_fields"] = Measure(
                before=sum(it.before for it in scores), after=sum(it.after for it in scores)
            )
        table = TableChange(
            key=list(pairs.key),
            rows=row_counts(pairs),
            noise_runs=len(pairs.noise),
            fields=self._lines,
        )
        findings = list(self._findings())
        notes = list(self._not_checked())
        return Compared(TableProfile.name, findings, notes, self._kinds(), measures, table=table)

    def _line(self, it: Field) -> FieldChange:
        new_name = self._pairs.renamed.get(it.name)
        found = [self._describer.pattern(it, change) for change in self._changes[it.name]]
        return FieldChange(
            filled_before=it.filled_before,
            filled_after=it.filled_after,
            changed=it.changed,
            noise=it.noise,
            state=self._state(it),
            patterns=found,
            **({"truth": it.score} if it.score else {}),
            **({"new_name": new_name} if new_name else {}),
        )

    def _state(self, it: Field) -> FieldState:
        if not self._old.has(it.name):
            return "added"
        if self._changes[it.name]:
            return "changed"
        if not it.changed:
            return "same"
        if it.is_better or (it.score and it.score.fixed >= it.changed):
            return "better"
        if it.noise is None:
            is_only_filled = len(it.rows_with(patterns.FILLED)) == it.changed
            return "reworded" if it.is_reworded else "filled" if is_only_filled else "untested"
        return "untested" if it.is_unlike_noise else "within_noise"

    def _kinds(self) -> dict[str, int]:
        """Count the cells by the kinds of difference that documents have."""
        kinds = Counter[str]()
        for it in self._fields:
            emptied, filled = (len(it.rows_with(p)) for p in (patterns.EMPTIED, patterns.FILLED))
            kinds["emptied" if self._new.has(it.name) else "lost"] += emptied
            kinds["added"] += filled
            kinds["reworded" if it.is_reworded else "changed"] += it.changed - emptied - filled
            kinds["renamed"] += self._pairs.height * (it.name in self._pairs.renamed)
            kinds["lost"] += len(self._pairs.missing) and int(
                is_filled(self._old.column(it.name).values[self._pairs.missing]).sum()
            )
        return {kind: kinds[kind] for kind in KINDS}

    def _findings(self) -> Iterator[Finding]:
        pairs = self._pairs
        yield from row_findings(pairs, self._describer, drops_are_noise=self._drops_are_noise)
        if pairs.height and not any(
            it.filled_before or it.filled_after for it in self._lines.values()
        ):
            message = "neither version has a value to compare, apart from the key"
            yield NOTHING_CHECKED.finding(ROOT, message, file=self._new.file)
        for run in pairs.noise:
            yield from unreadable_rows(run, ", ".join(pairs.key) or ROOT, "a noise run")
        if self._truth:
            yield from unreadable_rows(self._truth.keyed, ", ".join(pairs.key) or ROOT, "the truth")
        for name, new_name in pairs.renamed.items():
            rule = REQUIRED_LOST if self._is_required(name) else PATH_CHANGED
            message = f"`{name}` was renamed to `{new_name}`"
            yield rule.finding(name, message, file=self._new.file, after=new_name, cause=message)
        together = self._lost_together()
        for it in self._fields:
            found = [self._finding(it.name, each) for each in self._lines[it.name].patterns]
            # A field is one incident, under the cause of its first finding.
            own = [each.cause for each in found if (it.name, each.after) not in together]
            for finding in found:
                yield replace(finding, cause=together.get((it.name, finding.after)) or own[0])
            yield from self._mixed_types(it)

    def _finding(self, name: str, found: FieldPattern) -> Finding:
        rule = _RULES.get(found.pattern, FIELD_CHANGED)
        what = f"`{name}` {found.how} in {found.rows:,} of {self._pairs.height:,} rows"
        what += f", {found.where}" if found.where else ""
        what += "" if found.noise is None else f" (noise: {round(found.noise, 1):,.10g})"
        examples = examples_text(found.examples, is_private=self._describer.is_private)
        is_required = rule is FIELD_LOST and self._is_required(name)
        return (REQUIRED_LOST if is_required else rule).finding(
            name,
            f"{what}: {examples}",
            severity="error" if is_required else found.severity,
            file=self._new.file,
            line=found.examples[0].line,
            after=found.pattern,
            cause=what,
        )

    def _is_required(self, name: str) -> bool:
        return matches_field(self._layout.required, name)

    def _lost_together(self) -> dict[tuple[str, str], str]:
        """Return one cause for the fields and patterns that show where whole answers failed."""
        groups: list[list[tuple[str, Change]]] = []
        for it in self._fields:
            for change in self._changes[it.name]:
                is_unparsed = change.pattern is patterns.RETYPED and it.role.kind == OBJECT
                if change.pattern is patterns.EMPTIED or is_unparsed:
                    alike = [each for each in groups if _are_alike(each[0][1].rows, change.rows)]
                    groups += [] if alike else [[]]
                    (alike or groups)[-1].append((it.name, change))
        causes: dict[tuple[str, str], str] = {}
        for group in (it for it in groups if len(it) > 1):
            emptied = [name for name, it in group if it.pattern is patterns.EMPTIED]
            unparsed = [name for name, _ in group if name not in emptied]
            size = f"in {len(group[0][1].rows):,} of {self._pairs.height:,} rows"
            cause = f"{_listed(emptied)} were emptied together, {size}"
            if unparsed:
                cause = f"{_listed(unparsed)} is no longer a JSON object {size}"
                cause += f", which empties {_listed(emptied)}" * bool(emptied)
            causes |= {(name, it.pattern.name): cause for name, it in group}
        return causes

    def _mixed_types(self, it: Field) -> Iterator[Finding]:
        """Name the cells that changed their type, even if they are too few for the test."""
        if not it.changed or not len(rows := it.rows_with(patterns.RETYPED)):
            return
        is_named = any(change.pattern is patterns.RETYPED for change in self._changes[it.name])
        if not (is_named or it.is_in_noise(patterns.RETYPED)):
            examples = [self._describer.example(it.name, pair) for pair in rows.head(EXAMPLES)]
            cause = f"`{it.name}` has another type in {len(rows):,} of {self._pairs.height:,} rows"
            message = f"{cause}: {examples_text(examples, is_private=self._describer.is_private)}"
            place = {"file": self._new.file, "line": examples[0].line}
            yield MIXED_TYPE.finding(it.name, message, cause=cause, **place)

    def _not_checked(self) -> Iterator[str]:
        pairs, fields = self._pairs, self._fields
        if not pairs.key:
            yield "whether the rows are in one order (they were paired by position; give `--key`)"
        if names := [it.name for it in fields if it.is_reworded]:
            yield f"{_listed(names)} (text that differs in most rows; give a rerun as `--noise`)"
        if names := [
            it.name for it in fields if it.is_unlike_noise and self._state(it) == "untested"
        ]:
            yield f"{_listed(names)} (changed unlike the noise, but in too few rows to be sure)"
        if any(it.moves.height and _has_loose_dates(it.moves) for it in fields):
            yield "whether day and month were swapped in dates that are spelt like 03/05/2024"
        yield from self._stray_texts()
        if pairs.noise:
            yield from self._gaps_in_noise()
        if self._truth and self._truth.unmatched_fields:
            yield f"the truth's {_listed(self._truth.unmatched_fields)} (neither version has it)"
        if self._truth and self._truth.unmatched_rows:
            yield f"{self._truth.unmatched_rows:,} of the truth's rows (neither version has them)"
        if self._truth and len(repeated := self._truth.keyed.repeated):
            lines = self._truth.keyed.table.lines[repeated.head(EXAMPLES)].to_list()
            yield f"{lines_text(lines, len(repeated))} of the truth (an earlier row has that key)"

    def _gaps_in_noise(self) -> Iterator[str]:
        pairs, changed = self._pairs, [it for it in self._fields if it.changed]
        if names := [it.name for it in changed if it.noise is None and self._old.has(it.name)]:
            yield f"the noise of {_listed(names)} (no noise run has it)"
        if lacking := pl.select(
            pl.all_horizontal(it.is_null() for it in pairs.noise_rows).sum()
        ).item():
            yield f"the noise of {lacking:,} of {pairs.height:,} rows (no noise run has them)"
        if changed and pairs.height < FEWEST_ROWS:
            yield f"whether a change exceeds the noise (that takes {FEWEST_ROWS} rows)"
        for run, rows in zip(pairs.noise, pairs.noise_rows, strict=True):
            cells = (
                (run.table.column(it.name).values[rows], pairs.after(it.name)) for it in changed
            )
            if changed and all(one.equals(other.values) for one, other in cells):
                yield "any change (a noise run equals the new version; it must be a run of the old)"

    def _stray_texts(self) -> Iterator[str]:
        """Name the texts that the old version already had among a field's numbers."""
        for it in self._fields:
            values = self._old.column(it.name).values
            if values.dtype != pl.String or not _as_numbers(values.head(100)).count():
                continue
            others = _as_numbers(values).is_null().arg_true()
            texts = values[others].str.strip_chars()
            strays = others.filter(is_filled(texts) & _as_numbers(texts).is_null())
            if len(strays) and it.role.kind == NUMBER:
                lines = lines_text(self._old.lines[strays.head(EXAMPLES)].to_list(), len(strays))
                yield f"`{it.name}` as a number on {lines} of the old version (it is text there)"


def _as_numbers(values: pl.Series) -> pl.Series:
    return values.cast(pl.Float64, strict=False)


def _has_loose_dates(moves: pl.DataFrame) -> bool:
    return ((moves["was_loose"] != moves["now_loose"]) & ~moves["changed"]).any()


def _are_alike(one: pl.Series, other: pl.Series) -> bool:
    return one.is_in(other.implode()).sum() >= 0.8 * max(len(one), len(other))


def _listed(names: Sequence[str]) -> str:
    return listed(names, _NAMES_SHOWN)
