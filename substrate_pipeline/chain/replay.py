"""Recorded calls as a chain's inputs, each distinct one evaluated once."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import polars as pl

from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.diff import fields_seen


@dataclass(frozen=True)
class Distinct:
    rows: pl.DataFrame
    index: pl.Series
    """For each original row, its place in `rows`."""

    @classmethod
    def of(cls, frame: pl.DataFrame) -> Self:
        hashes = frame.hash_rows()
        firsts = hashes.arg_unique()
        firsts = firsts.gather(hashes.gather(firsts).arg_sort())
        return cls(frame[firsts], hashes.gather(firsts).search_sorted(hashes))

    def spread(self, results: pl.DataFrame, columns: Iterable[str]) -> pl.DataFrame:
        """Results for `rows`, repeated to give one for each original row."""
        return results.select(pl.col(list(columns)).gather(self.index))


def chain_inputs(chain: Chain, calls: pl.DataFrame) -> pl.DataFrame:
    """Of linked calls, only what can affect the chain, so that few inputs are distinct."""
    error = pl.col("error")
    if not chain.function and "error" not in chain.reads:
        error = pl.when(error.is_not_null()).then(pl.lit("error"))
    derived = {
        "model": pl.coalesce("requested_model", "model", "served_model"),
        "attempt": pl.col("ordinal"),
        "error": error,
        "started_at": rounded_time(chain),
    }
    fields = (name for name in fields_seen(chain) if name != "failed")
    return calls.select(
        *(derived.get(name, pl.col(name)).alias(name) for name in fields),
        sent_model="model",
        sent_max_tokens="max_tokens",
    )


def rounded_time(chain: Chain) -> pl.Expr:
    """A call's time, rounded down to midnight or to the chain's last change, if that is later."""
    time = pl.col("started_at")
    changes = (pl.when(time >= change).then(pl.lit(change)) for change in chain.changes_at)
    return pl.max_horizontal(time.dt.truncate("1d"), *changes)
