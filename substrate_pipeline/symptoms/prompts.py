"""Prompts that stop growing with their conversation, or that grow faster than it."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import polars as pl

from substrate_pipeline.calls.conversations import SAME_CONVERSATION, turns
from substrate_pipeline.calls.model_names import MODEL
from substrate_pipeline.findings.finding import Rule
from substrate_pipeline.symptoms.symptom import Observed, observed

PROMPT_TRUNCATED = Rule(
    "prompt_truncated",
    "symptoms",
    "warning",
    meaning="A growing conversation's input count stops at a ceiling, so its prompt is being cut.",
    advice="Raise the server's context length (`num_ctx` in Ollama), or shorten the history "
    "yourself.",
    details="It takes 3 rising counts and then 3 at the day's largest, in one session or else one "
    "log. That count must be round, unless a session shows 5 different prompts at it. A prompt "
    "that is compacted, fixed or sent again passes.",
    harm=1,
)
CONTEXT_GROWTH = Rule(
    "context_growth",
    "symptoms",
    "warning",
    meaning="A prompt grows faster than its conversation, as when history is pasted into itself.",
    advice="Add only the new turn to the history, and not the whole prompt that was sent.",
    details="Beyond the last answer, a prompt must grow by more than the one before it: 10 times "
    "running, 7 times by similar amounts, or 4 to 5 times by a steady factor. Steady growth and "
    "one large attachment pass.",
)
_FEWEST_RISING, _FEWEST_AT_CEILING, _FEWEST_AT_AN_ODD_CEILING = 3, 3, 5
_SLACK, _LOWEST_CEILING, _MOST_ELSEWHERE = 4, 500, 0.2
_LEAST_FACTOR, _LEAST_SURPLUS = 1.4, 500
_INPUT = pl.col("input_tokens")


def observe(calls: pl.DataFrame) -> Iterator[Observed]:
    """Check the own calls, each day by itself."""
    calls = calls.filter("is_own")
    in_order = turns(calls, "session_id", "request_hash", "prompt_size")
    yield _ceilings(calls, in_order)
    yield _growth(calls, in_order)


def _ceilings(calls: pl.DataFrame, in_order: pl.DataFrame) -> Observed:
    largest, is_at = _INPUT.max().over("conversation"), pl.col("is_at")
    near = in_order.with_columns(ceiling=largest, is_at=largest - _INPUT <= _SLACK)
    near = near.filter(is_at.sum().over("conversation") >= _FEWEST_AT_CEILING)
    prompt = pl.coalesce("request_hash", "prompt_size")
    near = near.filter(~(SAME_CONVERSATION & (prompt == prompt.shift())).fill_null(False))
    rises = SAME_CONVERSATION & (_INPUT.shift() < _INPUT)
    # Without a session, only a prompt with room for the last answer shows a conversation.
    goes_on = rises & (pl.col("session_id").is_not_null() | (pl.col("before") <= _INPUT))
    rose_to_it = pl.all_horizontal(rises, *map(goes_on.shift, range(1, _FEWEST_RISING)))
    runs = near.with_columns(
        rose_to_it=rose_to_it.fill_null(False), run=pl.struct("conversation", "is_at").rle_id()
    ).filter("is_at")
    ceiling = pl.col("ceiling")
    is_round = pl.any_horizontal((ceiling + _SLACK) % unit <= 2 * _SLACK for unit in (500, 512))
    is_shown = pl.col("session_id").is_not_null() & (prompt.count() >= _FEWEST_AT_AN_ODD_CEILING)
    is_cut = pl.col("rose_to_it").first() & (pl.len() >= _FEWEST_AT_CEILING) & (is_round | is_shown)
    # Prompts that a program trims to one length reach it at any time, and only seldom by rising.
    cut = runs.with_columns(is_cut=is_cut.over("run")).filter(
        "is_cut",
        ceiling >= _LOWEST_CEILING,
        pl.col("is_cut").mean().over("conversation") >= 1 - _MOST_ELSEWHERE,
    )
    return observed(
        PROMPT_TRUNCATED,
        _INPUT.is_not_null(),
        calls[cut["row"]].with_columns(cut["ceiling"]),
        message=pl.format("the conversation had been growing, but the input stays at {}", _INPUT),
        cause=pl.format(
            "Prompts to `{}` stop growing at {} tokens, so the server seems to cut them",
            MODEL.fill_null("the model"),
            ceiling,
        ),
        wasted_usd=pl.lit(None),
    )


def _growth(calls: pl.DataFrame, in_order: pl.DataFrame) -> Observed:
    added = pl.col("added")
    steps = in_order.select("row", "input_tokens", added=_INPUT - pl.col("before"))
    speeds_up = ((added > added.shift()) & (added.shift() > 0)).fill_null(False)
    steps = steps.with_columns(run=(~speeds_up).cum_sum())
    long = steps.filter(
        pl.col("run").is_in(pl.col("run").filter(speeds_up.rolling_sum(4) == 4).implode())
    )
    runs = long.group_by("run", maintain_order=True).agg(
        pl.col("row").last(), "added", smallest=_INPUT.first(), count=pl.len()
    )
    runs = runs.filter(pl.Series(map(_is_no_chance, runs["added"].to_list()), dtype=pl.Boolean))
    message = "the prompt grew from {} to {} tokens in {} calls, each time by more than the last"
    return observed(
        CONTEXT_GROWTH,
        _INPUT.is_not_null(),
        calls[runs["row"]].with_columns(runs["smallest"], runs["count"]),
        message=pl.format(message, "smallest", _INPUT, "count"),
        wasted_usd=pl.lit(None),
    )


def _is_no_chance(added: Sequence[int]) -> bool:
    """Return whether rising amounts are many enough, or regular enough, to have one cause."""
    factors = [later / earlier for earlier, later in pairwise(added)]
    steps = [later - earlier for earlier, later in pairwise(added)]

    def is_regular(values: Sequence[float], count: int, spread: float, least: float = 0) -> bool:
        windows = (values[end - count : end] for end in range(count, len(values) + 1))
        return any(least <= min(it) and max(it) <= spread * min(it) for it in windows)

    return added[-1] >= max(3 * added[0], _LEAST_SURPLUS) and (
        len(steps) >= 10
        or is_regular(steps, 7, spread=3)
        or is_regular(factors, 5, spread=1.35, least=_LEAST_FACTOR)
        or is_regular(factors, 4, spread=1.12, least=_LEAST_FACTOR)
    )
