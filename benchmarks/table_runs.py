"""Seeded runs of a made-up extraction, with the noise that a model has, and faults to put in."""

import random
from collections.abc import Callable

import polars as pl

from substrate_pipeline.tabular.table import Column, Table

LABELS = ["food", "travel", "office", "software"]
_CURRENCIES = {"DE": "EUR", "FR": "EUR", "GB": "GBP", "US": "USD", "JP": "JPY"}
_PHRASES = ["An invoice from", "A bill sent by", "Payment is due to", "A charge made by"]
_ENDINGS = ["for goods and services", "for the last order", "to be paid this month"]


def chance(rows: int, rng: random.Random) -> pl.Series:
    """Return a number from 0 to 1 for each row."""
    steps = pl.int_range(2**16, eager=True) / 2**16
    return steps.sample(rows, with_replacement=True, seed=rng.getrandbits(32))


def _picked(values: list[str], rows: int, rng: random.Random) -> pl.Series:
    return pl.Series(values).sample(rows, with_replacement=True, seed=rng.getrandbits(32))


def facts(rows: int, rng: random.Random) -> pl.DataFrame:
    """Return the right values of nine fields."""
    number, country = pl.int_range(rows), _picked([*_CURRENCIES], rows, rng)
    return pl.select(
        id=pl.format("inv-{}", number),
        vendor=pl.format("Vendor {}", (chance(rows, rng) * 5000).cast(int)),
        country=country,
        currency=country.replace_strict(_CURRENCIES),
        total=(chance(rows, rng) * 900 + 5).round(2),
        items=(chance(rows, rng) * 9 + 1).cast(int),
        date=(chance(rows, rng) * 365 + 20_089).cast(pl.Int32).cast(pl.Date).cast(pl.String),
        paid=chance(rows, rng) < 0.7,
        label=_picked(LABELS, rows, rng),
    )


def run(right: pl.DataFrame, rng: random.Random) -> pl.DataFrame:
    """Return a healthy run, in which a summary is always reworded.

    Between two runs, about 10% of labels and totals differ, and 4% of vendors come or go.
    """
    rows = right.height
    return right.with_columns(
        label=pl.when(chance(rows, rng) < 0.07).then(_picked(LABELS, rows, rng)).otherwise("label"),
        total=pl.when(chance(rows, rng) < 0.05)
        .then((pl.col("total") * (chance(rows, rng) / 10 + 0.95)).round(2))
        .otherwise("total"),
        vendor=pl.when(chance(rows, rng) >= 0.02).then("vendor"),
        summary=pl.concat_str(
            pl.lit(_picked(_PHRASES, rows, rng)),
            "vendor",
            pl.lit(_picked(_ENDINGS, rows, rng)),
            pl.format("(reference {})", (chance(rows, rng) * 2**16).cast(int)),
            separator=" ",
        ),
    )


FAULTS: dict[str, tuple[str, Callable[[pl.Expr], pl.Expr]]] = {
    "A steady field is emptied": ("currency", lambda _: pl.lit(None)),
    "A total that wobbles in 10% is scaled by 100": ("total", lambda it: it * 100),
    "A label that flips in 10% gets another": (
        "label",
        lambda it: it.replace_strict(LABELS, LABELS[1:] + LABELS[:1]),
    ),
    "A summary that always differs is cut short": ("summary", lambda it: it.str.head(25)),
}


def with_fault(frame: pl.DataFrame, fault: str, share: float, rng: random.Random) -> pl.DataFrame:
    """Return a run with one of `FAULTS` in exactly this share of its rows."""
    name, change = FAULTS[fault]
    is_hit = pl.int_range(pl.len()).shuffle(rng.getrandbits(32)) < round(share * frame.height)
    return frame.with_columns(
        pl.when(is_hit).then(change(pl.col(name))).otherwise(name).alias(name)
    )


def damaged(frame: pl.DataFrame, rng: random.Random) -> pl.DataFrame:
    """Return a run with its currency emptied in 15% and its total scaled in 3%."""
    emptied, scaled, *_ = FAULTS
    return with_fault(with_fault(frame, emptied, 0.15, rng), scaled, 0.03, rng)


def as_table(frame: pl.DataFrame) -> Table:
    """Return a run as if it had been read from a file."""
    columns = {column.name: Column.typed(column) for column in frame}
    return Table("run", columns, pl.int_range(1, frame.height + 1, eager=True))
