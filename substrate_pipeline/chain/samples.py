"""The inputs that `prove` tries: every combination of boundary values, and seeded random ones."""

import random
from datetime import timedelta
from itertools import product
from math import prod
from typing import Any

import polars as pl

from substrate_pipeline.calls.contracts import meaning
from substrate_pipeline.chain.boundaries import boundary_values
from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.fields import FIELDS

RANDOM_SAMPLES = 10_000
MAX_COMBINATIONS = 200_000


def samples(chain: Chain) -> tuple[pl.DataFrame, bool]:
    """The inputs, and whether they hold every combination or there were too many."""
    values, chance = boundary_values(chain), random.Random(0)
    is_exhaustive = prod(map(len, values.values())) <= MAX_COMBINATIONS
    if is_exhaustive:
        columns = [list(column) for column in zip(*product(*values.values()), strict=True)]
    else:
        columns = [chance.choices(edges, k=MAX_COMBINATIONS) for edges in values.values()]
    for column, (name, edges) in zip(columns, values.items(), strict=True):
        column += _random_values(name, edges, chance)
    schema = {
        name: FIELDS[name].dtype if name in FIELDS else pl.Datetime("us", "UTC") for name in values
    }
    frame = pl.DataFrame(dict(zip(values, columns, strict=True)), schema=schema)
    meanings = {reason: meaning(reason) for reason in values["finish_reason"] if reason is not None}
    return frame.with_columns(
        finish=pl.col("finish_reason").replace_strict(meanings),
        sent_model=pl.lit(None, pl.String),
        sent_max_tokens=pl.lit(None, pl.Int64),
    ), is_exhaustive


def _random_values(name: str, edges: list[Any], chance: random.Random) -> list[Any]:
    """Mostly anywhere in the field's range, otherwise on a boundary."""
    picked = chance.choices(edges, k=RANDOM_SAMPLES)
    if name == "started_at":
        return [at and at + timedelta(days=chance.uniform(-3, 3)) for at in picked]
    if FIELDS[name].dtype != pl.Int64:
        return picked
    largest = 2 * max(filter(None, edges)) if name == "attempt" else 2**21
    return [int(largest ** chance.random()) if chance.random() < 0.8 else edge for edge in picked]
