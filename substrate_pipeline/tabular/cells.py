"""What cells mean, so that one value is equal in every format, and what kind of field they make."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import polars as pl

from substrate_pipeline.logs.files import reprs
from substrate_pipeline.logs.json_values import parse
from substrate_pipeline.tabular.table import OPENED, Column, repeated, spread

NUMBER, DATE, TRUTH, LIST, OBJECT, TEXT = "number", "date", "boolean", "list", "object", "text"
# These are what programs write. A word such as "none" or "unknown" may be a label.
_NOTHING = r"(?i)^\s*(?:null|nan|#?n/a|\[\]|\{\})?\s*$"
_LONGEST_FOLDED = 48
"""In bytes. A longer text is a sentence, and is compared as it is written."""
_DIGITS_OF_A_FLOAT = 15
_KINDS = pl.Enum([NUMBER, DATE, TRUTH, LIST, OBJECT, TEXT])
_DATE = (
    r"(?i-u)^(?<first>\d{1,4})[-/.](?<month>\d\d?)[-/.](?<last>\d{1,4})"
    r"(?:[t ](?<time>\d\d:\d\d[\d:.]*) ?(?<zone>z|utc|[-+][\d:]+)?)?$"
)
_SAMPLED = 5000


def meanings(column: Column) -> pl.DataFrame:
    """Return each cell's `text`, `meaning`, `kind` and `number`. An empty one means null.

    `quoted` is that of the column, and `loose` marks a date that may have its month first.
    """
    values, height = column.values, len(column.values)
    text = values.cast(pl.String)
    if values.dtype.is_numeric():
        number = values.cast(pl.Float64)
    else:
        text = text.str.strip_chars()
        number = text.cast(pl.Float64, strict=False)
    cells = {
        "text": text,
        "number": repeated(None, height, pl.Float64),
        "meaning": repeated(None, height, pl.String),
        "kind": repeated(None, height, _KINDS),
        "loose": repeated(False, height),
        "quoted": repeated(None, height, pl.Boolean) if column.quoted is None else column.quoted,
    }
    for rows, kind, found in _readings(text, number):
        for name, it in (found | {"kind": repeated(kind, len(rows), _KINDS)}).items():
            cells[name] = it if len(rows) == height else cells[name].scatter(rows, it)
    return pl.DataFrame(cells)


def side_by_side(**sides: pl.DataFrame) -> pl.DataFrame:
    """Return some frames of meanings as one, with columns such as `was_kind`."""
    return pl.DataFrame({f"{side}_{it.name}": it for side, cells in sides.items() for it in cells})


def is_same(one: str, other: str) -> pl.Expr:
    """Return whether two sides have one value. `03/05/2024` equals either date that it can be."""
    either_way = (pl.col(f"{one}_loose") != pl.col(f"{other}_loose")) & is_swapped(one, other)
    return pl.col(f"{one}_meaning").eq_missing(pl.col(f"{other}_meaning")) | either_way


def is_swapped(one: str, other: str) -> pl.Expr:
    """Return whether two sides are one date, with day and month exchanged."""
    date = pl.when(pl.col(f"{one}_kind") == DATE).then(f"{one}_meaning").str
    swapped = date.replace(r"^(\d+)-(\d+)-(\d+)", "$1-$3-$2")
    return (swapped == pl.col(f"{other}_meaning")).fill_null(False)


def is_filled(values: pl.Series) -> pl.Series:
    """Return whether each cell has a value, without working out what all of them mean."""
    is_there = values.is_not_null()
    if values.dtype != pl.String:
        return is_there & values.is_not_nan() if values.dtype.is_float() else is_there
    is_sure = (values.str.len_bytes() > len("null")) & ~values.str.starts_with(" ")
    return is_there if is_sure.all() else is_there & ~values.str.contains(_NOTHING)


@dataclass(frozen=True)
class Role:
    """What a field held in the old version."""

    kind: str | None
    """The kind of nine in ten of its values, if they have one."""
    is_label: bool
    """Whether a few values stand in many rows each."""
    is_prose: bool

    @classmethod
    def of(cls, column: Column) -> "Role":
        """Judge a field by a sample of its cells."""
        cells = meanings(Column(spread(column.values, _SAMPLED))).drop_nulls("meaning")
        if cells.is_empty():
            return cls(None, False, False)
        kind, count = cells["kind"].value_counts(sort=True).row(0)
        distinct, size = cells["meaning"].n_unique(), cells["text"].str.len_bytes().sum()
        repeats = distinct <= max(min(12, cells.height / 2), min(200, cells.height / 10))
        # Bytes suit any script: one that has no spaces between words needs more for a letter.
        is_long = size >= cells.height * (40 if repeats else 20)
        has_words = not repeats and cells["text"].str.count_matches(" ").sum() >= 2 * cells.height
        is_prose = kind == TEXT and (is_long or has_words)
        is_label = repeats and not is_prose and kind != OBJECT
        return cls(
            kind if count >= 0.9 * cells.height or kind == OBJECT else None, is_label, is_prose
        )


def _readings(
    text: pl.Series, number: pl.Series
) -> Iterator[tuple[pl.Series, str, dict[str, pl.Series]]]:
    """Yield some rows with their kind and what else is known of them. A later reading counts.

    Each costly step sees only the rows that it could apply to.
    """
    is_a_number = number.is_finite().fill_null(False)
    if is_a_number.any():
        # A code such as `007` is no number.
        is_a_number &= ~text.str.contains(r"^0\d").fill_null(False)
        rows = is_a_number.arg_true()
        yield rows, NUMBER, {"number": number[rows], "meaning": _amounts(text[rows], number[rows])}
    is_long = (text.str.len_bytes() > _LONGEST_FOLDED) & ~text.str.starts_with("[") & ~is_a_number
    if len(rows := is_long.arg_true()):
        yield rows, TEXT, {"meaning": text.filter(is_long)}
    rows = (~is_a_number & ~is_long).arg_true()
    if not len(rows := rows.filter(is_filled(text[rows]))):
        return
    text = text[rows]
    words = _words(text)
    yield rows, TEXT, {"meaning": words}
    for kind, spellings in ((TRUTH, ["true", "false"]), (OBJECT, [OPENED])):
        if (is_one := words.is_in(spellings)).any():
            yield rows.filter(is_one), kind, {}
    if (may_be := text.str.starts_with("[")).any():
        lists = pl.Series(map(_list_meaning, text.filter(may_be)), dtype=pl.String)
        yield rows.filter(may_be).filter(lists.is_not_null()), LIST, {"meaning": lists.drop_nulls()}
    if (may_be := text.str.contains(r"^[0-9]{1,4}[-/.][0-9]")).any():
        dates = _dates(text.filter(may_be))
        is_one = dates["meaning"].is_not_null()
        yield rows.filter(may_be).filter(is_one), DATE, dates.filter(is_one).to_dict()


def _amounts(text: pl.Series, number: pl.Series) -> pl.Series:
    """Spell numbers to the digits that a float keeps, and a longer whole number in full."""
    spelt = (
        pl.when(pl.col("number") == 0)
        .then(0.0)
        .otherwise(pl.col("number").round_sig_figs(_DIGITS_OF_A_FLOAT))
    )
    amounts = number.to_frame("number").select(spelt.cast(pl.String)).to_series()
    if (is_long := number.abs() >= 10**_DIGITS_OF_A_FLOAT).any():
        return text.zip_with(is_long & text.str.contains(r"^-?\d+$"), amounts)
    return amounts


def _words(text: pl.Series) -> pl.Series:
    """Return texts without their spacing, and without their case unless they have a slash."""
    if (text.str.len_bytes() != text.str.len_chars()).any():
        text = text.str.normalize("NFC")
    if text.str.contains(r"[\t\n\r\u00a0]|  ").any():
        text = text.str.replace_all(r"\s{2,}|[\t\n\r\u00a0]", " ")
    return text.zip_with(text.str.contains("/", literal=True), text.str.to_lowercase())


def _dates(texts: pl.Series) -> pl.DataFrame:
    """Return dates in ISO order, and their times without the zeros that formats differ in."""
    text, part = pl.col("text"), pl.col("parts").struct.field
    time = part("time").str.replace_all(r"\D", "").str.strip_chars_end("0").fill_null("")
    zone = part("zone").str.replace_all(r"(?i)^(?:z|utc|[-+][0:]+)$|:", "").fill_null("")
    is_year_first = part("first").str.len_bytes() == 4
    year = pl.when(is_year_first).then(part("first")).otherwise(part("last"))
    day = pl.when(is_year_first).then(part("last")).otherwise(part("first"))
    date = pl.format(
        "{}-{}-{} {}{}", year, part("month").str.zfill(2), day.str.zfill(2), time, zone
    )
    known = (
        texts.unique()
        .to_frame("text")
        .with_columns(parts=text.str.extract_groups(_DATE))
        .select(
            text,
            meaning=pl.when(year.str.len_bytes() == 4).then(date),
            loose=~is_year_first & ~text.str.contains(r"^\d+\."),
        )
    )
    return (
        texts.to_frame("text")
        .join(known, on="text", how="left", maintain_order="left")
        .drop("text")
    )


def _list_meaning(text: str) -> str | None:
    with suppress(ValueError, RecursionError):
        items = parse(reprs.as_json(text) if text.startswith(("['", "[{'")) else text)
        spelt = [json.dumps(_plain(item), sort_keys=True) for item in items]
        # As in a document, order counts among numbers and phrases, and not among names or objects.
        has_order = any(type(it) in (int, float) or (type(it) is str and " " in it) for it in items)
        return f"[{','.join(spelt if has_order else sorted(spelt))}]"
    return None


def _plain(value: Any) -> Any:
    if type(value) is dict:
        return {key: _plain(it) for key, it in value.items() if it is not None}
    if type(value) is list:
        return list(map(_plain, value))
    return int(value) if type(value) is float and value.is_integer() else value
