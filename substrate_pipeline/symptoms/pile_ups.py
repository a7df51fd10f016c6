"""Answers whose lengths pile up at the largest one, which shows a budget that is not logged."""

import math
from collections import Counter

import polars as pl

from substrate_pipeline.calls.checks import SUSPECT_TRUNCATION
from substrate_pipeline.calls.error_classes import HAS_FAILED
from substrate_pipeline.calls.samples import MODEL_OR_UNNAMED

_EXAMPLE = {"file": pl.String, "line": pl.Int64, "file_id": pl.String, "request_id": pl.String}
LENGTH_COLUMNS = pl.Schema(
    {"day": pl.Date, "model": pl.String}
    | dict.fromkeys(("tokens", "answers", "prompts"), pl.Int64)
    | _EXAMPLE
)
"""One of the largest lengths of a model's answers on a day, with the first such answer."""
_LENGTHS_KEPT, _SHORTEST_BUDGET = 64, 48
_FEWEST_AT_A_ROUND_LENGTH, _FEWEST_AT_ANOTHER, _LEAST_EXCESS = 3, 5, 5
_FALSE_ALARM_RATE = 0.001


def longest_answers(calls: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `LENGTH_COLUMNS` for the answers with no budget that seem whole."""
    tokens = pl.col("tokens")
    seem_whole = calls.lazy().filter(
        "is_own", ~HAS_FAILED, pl.col("max_tokens").is_null(), pl.col("finish").ne_missing("length")
    )
    answers = seem_whole.select(
        "day", "input_tokens", *_EXAMPLE, model=MODEL_OR_UNNAMED, tokens="budgeted_tokens"
    ).filter(tokens >= _SHORTEST_BUDGET // 2)
    long = answers.filter(
        tokens.rank("dense", descending=True).over("day", "model") <= _LENGTHS_KEPT
    )
    # One prompt that is sent again may well get the same answer.
    prompts = pl.col("input_tokens").drop_nulls().n_unique() + pl.col("input_tokens").null_count()
    lengths = long.sort("file", "line").group_by("day", "model", "tokens")
    counted = lengths.agg(pl.col(*_EXAMPLE).first(), answers=pl.len(), prompts=prompts)
    return counted.select(LENGTH_COLUMNS.names()).cast(LENGTH_COLUMNS).collect()


def pile_up_findings(lengths: pl.DataFrame) -> pl.DataFrame:
    """Return a finding for each day on which some of a model's answers lie in a pile."""
    tokens, ceiling = pl.col("tokens"), pl.col("ceiling")
    lengths = lengths.with_columns(longest=tokens.max().over("day", "model"))
    piles = [lengths.clear().with_columns(ceiling=tokens)]
    for _, own in lengths.group_by("model"):
        candidates = own["longest"].unique().sort(descending=True)
        for largest in candidates.filter(candidates >= _SHORTEST_BUDGET):
            # A day with longer answers had another budget.
            pool = own.filter(pl.col("longest") <= largest)
            if _is_a_pile(pool, largest, _FALSE_ALARM_RATE / len(candidates)):
                piled = pool.filter(tokens >= largest - _slack(largest))
                piles.append(piled.with_columns(ceiling=pl.lit(largest, pl.Int64)))
                own = own.filter(~pl.col("day").is_in(piled["day"].implode()))
    days = pl.concat(piles).sort("day", "model", "file", "line")
    days = days.group_by("day", "model", "ceiling", maintain_order=True).agg(
        pl.col("tokens", *_EXAMPLE).first(), pl.col("answers").sum()
    )
    return SUSPECT_TRUNCATION.rows(
        days,
        subject=pl.format("{}: longest answers, {}", "model", "day"),
        message=pl.format("an answer of {} tokens, with no budget logged", tokens),
        cause=pl.format(
            "The answers of `{}` pile up at {} tokens, the most that any has, so they seem cut",
            "model",
            ceiling,
        ),
        stands_for=pl.when(pl.col("answers") > 1).then("answers"),
    )


def _slack(largest: int) -> int:
    """A server may count an answer's last token or two differently."""
    return min(max(largest // 500, 1), 4)


def _is_a_pile(pool: pl.DataFrame, largest: int, significance: float) -> bool:
    """Compare the top few lengths with those just below them, and with all the upper half."""
    prompts, answers, width = Counter[int](), Counter[int](), _slack(largest) + 1
    for tokens, own_answers, own_prompts in pool.select("tokens", "answers", "prompts").rows():
        prompts[largest - tokens] += own_prompts
        answers[largest - tokens] += own_answers
    piled = sum(prompts[below] for below in range(width))
    is_round = any((largest + width) % unit <= 2 * width for unit in (50, 64))
    lengths_below = sum(width <= below < largest // 2 for below in answers)
    fewest = _FEWEST_AT_A_ROUND_LENGTH if is_round else _FEWEST_AT_ANOTHER
    # Fixed answers have a few lengths, and free ones lead up to their ceiling.
    if min(piled, lengths_below) < fewest:
        return False
    expected = max(
        sum(count for below, count in answers.items() if width <= below < end)
        * width
        / (end - width)
        for end in (5 * width, largest // 2)
    )
    log_chance = piled * math.log(expected) - expected - math.lgamma(piled + 1)
    return piled >= _LEAST_EXCESS * expected and log_chance <= math.log(significance)
