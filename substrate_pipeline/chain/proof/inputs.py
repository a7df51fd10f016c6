"""The inputs that `prove` tries: every combination of boundary values, and seeded random ones.

A boundary value is one at which a rule, or the user's function, may change its behaviour.
"""

import ast
import random
from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta
from itertools import product
from math import prod
from typing import Any

import polars as pl

from substrate_pipeline.calls.contracts import meaning
from substrate_pipeline.calls.values import ATTEMPT, REASON, STATUS
from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.fields import FIELDS
from substrate_pipeline.chain.witnesses.replay import fields_seen

RANDOM_SAMPLES = 10_000
MAX_COMBINATIONS = 200_000
_OPENAI_REASONS = ("stop", "length", "tool_calls", "content_filter", "error", "other")
_MAX_ATTEMPT, _MAX_COUNT = 20, 10**9

Named = dict[str, list[Any]]
"""The values that a chain names, by kind, since rules carry a value from one field to another."""


def samples(chain: Chain) -> tuple[pl.DataFrame, bool]:
    """Return the inputs, and whether they hold every combination of boundary values."""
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
    """Draw values for one field: mostly anywhere in its range, otherwise on a boundary."""
    picked = chance.choices(edges, k=RANDOM_SAMPLES)
    if name == "started_at":
        return [at and at + timedelta(days=chance.uniform(-3, 3)) for at in picked]
    if FIELDS[name].dtype != pl.Int64 or FIELDS[name].kind is STATUS:
        return picked
    largest = 2 * max(filter(None, edges)) if name in ("attempt", "tries") else 2**21
    return [int(largest ** chance.random()) if chance.random() < 0.8 else edge for edge in picked]


def boundary_values(chain: Chain) -> dict[str, list[Any]]:
    """Return the values to try in each field.

    They are its ordinary values, those that the chain names with their neighbours, and null.
    """
    named = _named_values(chain)
    fields = sorted({*fields_seen(chain)} - {"finish", "failed", "finish_reason", "started_at"})
    values = {name: _around(name, named, chain) for name in fields}
    reads_reason = chain.function or chain.reads & {"finish", "finish_reason"}
    values["finish_reason"] = _finish_reasons(named[REASON.name]) if reads_reason else ["stop"]
    if chain.changes_at:
        tick = timedelta(microseconds=1)
        values["started_at"] = [at - n * tick for at in chain.changes_at for n in (1, 0)]
    if chain.function and not chain.handles_failures:
        values["error"] = []
    return {
        name: [
            *dict.fromkeys(found),
            *([None] if name not in FIELDS or FIELDS[name].nullable else []),
        ]
        for name, found in values.items()
    }


def _around(name: str, named: Named, chain: Chain) -> list[Any]:
    field = FIELDS[name]
    if not chain.function and name not in chain.reads:
        return list(field.kind.examples[:1])
    found: list[Any] = [*field.kind.examples, *named[field.kind.name]]
    # Rules treat all the values that they do not name alike, so one stands for them.
    unnamed = [value for value in field.kind.allowed if value not in found]
    found += unnamed if chain.function else unnamed[-1:]
    if not field.dtype.is_numeric() or field.kind is STATUS:
        return found
    least = 1 if field.stage == "request" or name == "tries" else 0
    return sorted({n + step for n in found for step in (-1, 0, 1) if n + step >= least})


def _finish_reasons(spelled: list[str]) -> list[str]:
    """Return a finish reason for each meaning: as the user spells it, else as OpenAI does."""
    covered = {meaning(reason) for reason in spelled} - {"other"}
    return [*spelled, *(reason for reason in _OPENAI_REASONS if meaning(reason) not in covered)]


def _named_values(chain: Chain) -> Named:
    named: Named = defaultdict(list)
    for rule in chain.rules():
        for name, values in rule.boundaries().items():
            named[FIELDS[name].kind.name] += values
        for sql in rule.expressions():
            texts = sorted(text.replace("%", "") for text in sql.texts)
            _add(named, sql.reads, sorted(sql.numbers), texts)
    if chain.function:
        numbers, texts = _compared_constants(chain.function.sources[0])
        reasons = [text for text in texts if meaning(text) != "other"]
        others = [text for text in texts if text not in reasons]
        _add(named, FIELDS.keys() - {"finish_reason"}, numbers, others)
        named[REASON.name] += reasons
    return named


def _add(named: Named, fields: Iterable[str], numbers: list[int], texts: list[str]) -> None:
    """Add the constants to each kind, among those of `fields`, that could hold them."""
    for kind in {FIELDS[name].kind.name: FIELDS[name].kind for name in fields}.values():
        if kind.dtype.is_numeric():
            largest = _MAX_ATTEMPT if kind in (ATTEMPT, FIELDS["tries"].kind) else _MAX_COUNT
            named[kind.name] += [number for number in numbers if number <= largest]
        elif kind.dtype == pl.String:
            named[kind.name] += [text for text in texts if not kind.allowed or text in kind.allowed]


def _compared_constants(source: str) -> tuple[list[int], list[str]]:
    """Return the numbers and texts that a function compares with, which the chain may not name."""
    constants = [
        constant.value
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Compare)
        for operand in (node.left, *node.comparators)
        for constant in getattr(operand, "elts", [operand])
        if isinstance(constant, ast.Constant)
    ]
    numbers = [value for value in constants if type(value) is int]
    return numbers, [value for value in constants if isinstance(value, str)]
