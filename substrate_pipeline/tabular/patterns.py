"""The ways in which a cell can change, and the rows of one field that show each in each run."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from substrate_pipeline.tabular import cells
from substrate_pipeline.tabular.cells import Role, is_same, is_swapped, meanings, side_by_side
from substrate_pipeline.tabular.table import Column, spread


class Pattern(NamedTuple):
    """One way in which a cell can change."""

    name: str
    words: str
    """What happened, after a field's name. `{}` stands for the details."""
    private_words: str = ""
    """The same without details, if those are cells."""
    is_damage: bool = False
    """Whether it is an error even without a noise run, once it goes one way beyond chance."""
    is_harmless: bool = False
    """Whether it is only a warning, even beyond noise."""
    is_sharp: bool = False
    """Whether a single cell is enough to name it."""


EMPTIED = Pattern("emptied", "was emptied", is_damage=True, is_sharp=True)
CONSTANT = Pattern(
    "constant",
    "is now {} throughout, and changed",
    "now has one value throughout, and changed",
    True,
)
RETYPED = Pattern("retyped", "changed its type to {}", is_damage=True, is_sharp=True)
SCALED = Pattern("scaled", "was scaled by {}", is_damage=True, is_sharp=True)
SWAPPED = Pattern("swapped", "had day and month swapped", is_damage=True, is_sharp=True)
NEW_VALUE = Pattern("new_value", "took the new value {}", "took a value outside the old set", True)
RELABELLED = Pattern("relabelled", "turned from {}", "turned from one label into another")
COLLAPSED = Pattern("collapsed", "became {}", "became one and the same value", True)
SHORTER = Pattern("shorter", "got shorter", is_damage=True)
LONGER = Pattern("longer", "got longer", is_harmless=True)
HIGHER, LOWER = Pattern("higher", "rose"), Pattern("lower", "fell")
CHANGED = Pattern("changed", "changed")
FURTHER = Pattern("further", "moved much further than in a rerun")
FILLED = Pattern("filled", "was filled", is_harmless=True)
RESPELT = Pattern("respelt", "changed its letter case or spacing", is_harmless=True)
BROKEN = Pattern("broken", "went from right to wrong", is_damage=True)
PATTERNS = (
    *(EMPTIED, CONSTANT, RETYPED, SCALED, SWAPPED, NEW_VALUE, RELABELLED, COLLAPSED),
    *(SHORTER, LONGER, HIGHER, LOWER, CHANGED, FURTHER, FILLED, RESPELT, BROKEN),
)
"""The most telling first. A row is reported under the first that is beyond chance."""

NEW, BACKWARDS = 0, -1
"""The numbers of the new run, and of the old one seen from the new. Noise runs count from 1."""
BETWEEN = "\0"
"""Parts the two labels in a detail of `RELABELLED`."""
EVENTS = pl.Schema(
    {
        "row": pl.UInt32,
        "run": pl.Int16,
        "pattern": pl.UInt8,
        "detail": pl.String,
        "was_right": pl.Boolean,
        "now_right": pl.Boolean,
    }
)
_RIGHTS = ("was_right", "now_right")
_SHORTER_THAN = 0.7
_NEAR_A_POWER_OF_TEN = 0.05
_NEARLY_ALL = 0.95
_COMMONEST_TRIED, _VALUES_SAMPLED, _TEXTS_SAMPLED, _LONGEST_READ = 3, 20_000, 500, 1000


def moves(
    old: Column, run: Column, has_row: pl.Series | None, truth: Column | None
) -> pl.DataFrame:
    """Return the rows in which two aligned columns are not written alike, with both meanings."""
    before, after = old.values, run.values
    if before.dtype != after.dtype:
        before, after = before.cast(pl.String), after.cast(pl.String)
    differs = before.ne_missing(after)
    if old.quoted is not None and run.quoted is not None:
        differs |= (old.quoted != run.quoted).fill_null(False) & before.is_not_null()
    rows = (differs if has_row is None else differs & has_row).arg_true()
    if rows.is_empty():
        return pl.DataFrame()
    sides = {"was": old, "now": run} | ({"true": truth} if truth else {})
    found = side_by_side(**{side: meanings(column.at(rows)) for side, column in sides.items()})
    is_requoted = (pl.col("was_quoted") != pl.col("now_quoted")).fill_null(False)
    is_requoted &= pl.col("was_kind").is_in([cells.NUMBER, cells.TRUTH]).fill_null(False)
    rights = {
        f"{side}_right": pl.when(pl.col("true_meaning").is_not_null()).then(is_same(side, "true"))
        if truth
        else pl.lit(None, pl.Boolean)
        for side in ("was", "now")
    }
    return found.with_columns(
        row=rows, requoted=is_requoted, changed=~is_same("was", "now") | is_requoted, **rights
    )


def backwards(moved: pl.DataFrame) -> pl.DataFrame:
    """Return the same moves, as if the new version had come first."""
    other = {"was_": "now_", "now_": "was_"}
    return moved.rename(lambda name: other.get(name[:4], name[:4]) + name[4:])


def events(
    runs: dict[int, pl.DataFrame],
    columns: dict[int, Column],
    old: Column,
    role: Role,
    skipped: list[Pattern],
) -> pl.DataFrame:
    """Return a row of `EVENTS` for each pattern in each move of each run.

    What is looked for depends on no run more than on another, or the test would not be fair.
    """
    runs = {run: moved for run, moved in runs.items() if moved.height}
    common = [] if role.is_label else _commonest(list(runs.values()))
    found = [EVENTS.to_frame().lazy()]
    for run, moved in runs.items():
        start, end = (columns[NEW], old) if run == BACKWARDS else (old, columns[run])
        shown = list(
            _shown(role, _labels(start) if role.is_label else [], _only_value(end), common)
        )
        # These are their own reverse, so the way back says nothing of their chance.
        left_out = [*skipped, *[SWAPPED, CHANGED] * (run == BACKWARDS)]
        shown = [it for it in shown if it[0] not in left_out]
        marked = moved.select(
            "row",
            *_RIGHTS,
            *(is_it.alias(f"is {n}") for n, (_, is_it, _) in enumerate(shown)),
            *(detail.alias(f"detail {n}") for n, (_, _, detail) in enumerate(shown)),
        )
        found += [
            _events(marked.lazy().filter(f"is {n}"), run, pattern, pl.col(f"detail {n}"))
            for n, (pattern, _, _) in enumerate(shown)
            if marked[f"is {n}"].any()
        ]
    found += _further({run: it for run, it in runs.items() if run != BACKWARDS}, role)
    return pl.concat(found).collect()


def _shown(
    role: Role, labels: list[str], only_value: str | None, common: list[str]
) -> Iterator[tuple[Pattern, pl.Expr, pl.Expr]]:
    """Yield each pattern that a field can have, whether a move shows it, and its detail."""
    was, now, none = pl.col("was_meaning"), pl.col("now_meaning"), pl.lit("")
    was_kind, now_kind = pl.col("was_kind"), pl.col("now_kind")
    changed = pl.col("changed")
    # An answer that has become valid JSON has gained its fields.
    is_gained = was.is_null() | (now_kind == cells.OBJECT)
    altered = changed & ~is_gained & now.is_not_null()
    yield EMPTIED, changed & now.is_null(), none
    yield FILLED, changed & is_gained, none
    yield CHANGED, altered, none
    yield BROKEN, pl.col("was_right") & ~pl.col("now_right"), none
    is_retyped = altered & (was_kind == role.kind if role.kind else False) & (now_kind != was_kind)
    is_in_quotes = pl.col("now_quoted").fill_null(False) & pl.col("requoted")
    new_kind = pl.when(is_in_quotes).then(pl.lit(cells.TEXT)).otherwise(now_kind.cast(pl.String))
    yield RETYPED, is_retyped | (pl.col("requoted") & now.is_not_null()), new_kind
    if only_value is not None:
        yield CONSTANT, altered & (now == only_value), now
    before, after = pl.col("was_number"), pl.col("now_number")
    power = (after / before).abs().log10()
    is_scaled = ((power - power.round()).abs() < _NEAR_A_POWER_OF_TEN) & (power.abs() < 13)
    factor = (after / before).sign() * 10.0 ** power.round()
    if not role.is_prose:
        is_scaled &= altered & (factor != 1) & (pl.lit(not role.is_label) | ~now.is_in(labels))
        yield SCALED, is_scaled, pl.when(is_scaled).then(factor).cast(pl.String)
        yield SWAPPED, altered & is_swapped("was", "now"), none
        yield HIGHER, altered & (after > before), none
        yield LOWER, altered & (after < before), none
    if role.is_label:
        yield NEW_VALUE, altered & ~now.is_in(labels), none
        yield RELABELLED, altered & now.is_in(labels), pl.concat_str(was, now, separator=BETWEEN)
        is_respelt = ~changed & (now_kind == cells.TEXT)
        yield RESPELT, is_respelt & (pl.col("was_text") != pl.col("now_text")), none
    else:
        yield COLLAPSED, altered & now.is_in(common), now
        has_length = altered & was_kind.is_in([cells.TEXT, cells.LIST])
        ratio = pl.col("now_text").str.len_chars() / pl.col("was_text").str.len_chars()
        yield SHORTER, has_length & (ratio < _SHORTER_THAN), none
        yield LONGER, has_length & (ratio > 1 / _SHORTER_THAN), none


def _events(moved: pl.LazyFrame, run: int, pattern: Pattern, detail: pl.Expr) -> pl.LazyFrame:
    number = pl.lit(PATTERNS.index(pattern), pl.UInt8)
    return moved.select(
        "row",
        run=pl.lit(run, pl.Int16),
        pattern=number,
        detail=detail,
        **{it: it for it in _RIGHTS},
    )


def _labels(column: Column) -> list[str]:
    return meanings(Column(column.values.unique()))["meaning"].drop_nulls().to_list()


def _only_value(column: Column) -> str | None:
    """Return what nearly all of a column's filled cells mean, if they agree."""
    some = spread(column.values, _VALUES_SAMPLED // 10)
    some = some.filter(cells.is_filled(some)).alias("value")
    if len(some) < 2:
        return None
    counts = some.value_counts().top_k(1, by="count")
    is_alone = counts["count"][0] >= _NEARLY_ALL * len(some)
    return meanings(Column(counts["value"]))["meaning"][0] if is_alone else None


def _commonest(runs: Sequence[pl.DataFrame]) -> list[str]:
    """Return the values that cells most often became, such as a refusal or a zero."""
    became = pl.concat([spread(it["now_meaning"], _VALUES_SAMPLED) for it in runs]).drop_nulls()
    counts = became.value_counts().filter(pl.col("count") > 2)
    return counts.top_k(_COMMONEST_TRIED, by=["count", "now_meaning"])["now_meaning"].to_list()


def _further(runs: dict[int, pl.DataFrame], role: Role) -> Iterator[pl.LazyFrame]:
    """Of the rows that every run changes, mark those that one run takes much further.

    Without this, a field that differs in every row of every run could hide anything.
    """
    if len(runs) < 2 or not (role.is_prose or role.kind == cells.NUMBER):
        return
    is_altered = pl.col("changed") & pl.col("was_meaning").is_not_null()
    altered = [
        moved.filter(is_altered, pl.col("now_meaning").is_not_null())
        .select("row", "was_text", "now_text", "was_number", "now_number", *_RIGHTS)
        .with_columns(run=run)
        for run, moved in runs.items()
    ]
    rows = altered[0]["row"]
    for other in altered[1:]:
        rows = rows.filter(rows.is_in(other["row"].implode()))
    rows = spread(rows, _TEXTS_SAMPLED if role.is_prose else _VALUES_SAMPLED)
    moved = pl.concat([it.filter(pl.col("row").is_in(rows.implode())) for it in altered])
    if role.is_prose:
        shared = map(_likeness, moved["was_text"], moved["now_text"])
        # The constant keeps two texts that both share next to nothing from being told apart.
        distance = 1 / (pl.lit(pl.Series(shared, dtype=pl.Float64)) + 0.1)
    else:
        distance = (pl.col("now_number") - pl.col("was_number")).abs()
    moved = moved.with_columns(distance=distance)
    runner_up = pl.col("distance").top_k(2).min().over("row")
    far = moved.filter(pl.col("distance") > 2 * runner_up)
    yield from (_events(far.lazy().filter(run=run), run, FURTHER, pl.lit("")) for run in runs)


def _likeness(one: str, other: str) -> float:
    """Return the share of runs of three characters that two texts have in common."""
    first, second = (
        set(zip(text, text[1:], text[2:], strict=False))
        for text in (one[:_LONGEST_READ].casefold(), other[:_LONGEST_READ].casefold())
    )
    return len(first & second) / max(len(first | second), 1)
