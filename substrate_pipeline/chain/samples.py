"""The inputs that `prove` tries: every combination of boundary values, and seeded random ones."""

import ast
import random
from collections import defaultdict
from datetime import timedelta
from itertools import product
from math import prod
from typing import Any

import polars as pl

from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.diff import fields_seen
from substrate_pipeline.chain.fields import FIELDS

RANDOM_SAMPLES = 10_000
MAX_COMBINATIONS = 200_000
_LARGEST = 10**9

# The reasons as OpenAI spells them, each with its meaning.
_FINISHES = {
    "stop": "stop",
    "length": "length",
    "tool_calls": "tool_call",
    "content_filter": "filtered",
    "error": "error",
    "other": "other",
}
_ORDINARY: dict[str, list[Any]] = {
    "model name": ["some-model"],
    "token count": [1, 512],
    "attempt number": [1],
    "finish reason": list(_FINISHES),
    "error text": ["an error"],
    "truth value": [True, False],
}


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
    return frame.with_columns(
        finish=pl.col("finish_reason").replace_strict(_FINISHES),
        sent_model=pl.lit(None, pl.String),
        sent_max_tokens=pl.lit(None, pl.Int64),
    ), is_exhaustive


def boundary_values(chain: Chain) -> dict[str, list[Any]]:
    """For each input field: ordinary values, those that rules name with their neighbours, null."""
    named = _named_values(chain)
    values: dict[str, list[Any]] = {}
    for name in sorted({*fields_seen(chain), "finish_reason"} - {"finish", "failed"}):
        if name == "started_at":
            tick = timedelta(microseconds=1)
            values[name] = [*(at + n * tick for at in chain.changes_at for n in (-1, 0)), None]
            continue
        kind = FIELDS[name].kind
        found = [*_ORDINARY[kind], *named[kind]]
        if FIELDS[name].dtype == pl.Int64:
            least = 1 if FIELDS[name].part == "request" else 0
            found = sorted({n + step for n in found for step in (-1, 0, 1) if n + step >= least})
        values[name] = [*dict.fromkeys(found), None]
    if not chain.reads & {"failed", "error"} and chain.function:
        values["error"] = [None]
    return values


def _named_values(chain: Chain) -> dict[str, list[Any]]:
    """By kind of field, since adapters and earlier rules carry a value from one to another."""
    named: dict[str, list[Any]] = defaultdict(list)
    for rule in chain.rules():
        for name, values in rule.boundaries().items():
            named[FIELDS[name].kind] += values
        for sql in rule.expressions():
            texts = sorted(text.replace("%", "") for text in sql.texts)
            _add(named, {FIELDS[name].kind for name in sql.reads}, sorted(sql.numbers), texts)
    if chain.function:
        numbers, texts = _compared_constants(chain.function.sources[0])
        _add(named, {"attempt number", "token count", "model name"}, numbers, texts)
    return named


def _add(
    named: dict[str, list[Any]], kinds: set[str], numbers: list[int], texts: list[str]
) -> None:
    fitting: dict[str, list[Any]] = {
        "attempt number": [number for number in numbers if number <= 20],
        "token count": [number for number in numbers if number <= _LARGEST],
        "model name": [text for text in texts if text not in (*_FINISHES, *_FINISHES.values())],
        "error text": texts,
    }
    for kind in kinds & fitting.keys():
        named[kind] += fitting[kind]


def _compared_constants(source: str) -> tuple[list[int], list[str]]:
    """The function has boundaries of its own, which the chain may know nothing of."""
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


def _random_values(name: str, edges: list[Any], chance: random.Random) -> list[Any]:
    """Mostly anywhere in the field's range, otherwise on a boundary."""
    picked = chance.choices(edges, k=RANDOM_SAMPLES)
    if name == "started_at":
        return [at and at + timedelta(days=chance.uniform(-3, 3)) for at in picked]
    if FIELDS[name].dtype != pl.Int64:
        return picked
    largest = 2 * max(filter(None, edges)) if name == "attempt" else 2**21
    return [int(largest ** chance.random()) if chance.random() < 0.8 else edge for edge in picked]
