"""Work that was paid for twice: a request sent again in flight, and an agent in a loop."""

from collections.abc import Iterator
from datetime import timedelta

import polars as pl

from substrate_pipeline.calls.error_classes import HAS_FAILED
from substrate_pipeline.findings.finding import Rule
from substrate_pipeline.symptoms.symptom import Observed, observed

DUPLICATE_CALL = Rule(
    "duplicate_call",
    "symptoms",
    "warning",
    meaning="A request was sent again while the first was in flight, and both were billed.",
    advice="Look for a handler that fires twice, or a time-out that does not cancel its call.",
    details="It needs prompts and times. Without durations, the two must start within a second. A "
    "temperature above 0 passes, as do three or more calls at the default temperature, which look "
    "like sampling.",
)
AGENT_LOOP = Rule(
    "agent_loop",
    "symptoms",
    "warning",
    meaning="An agent made the same tool call many times running, and learnt nothing new.",
    advice="Stop a run, or tell the model, once a tool call has repeated a few times.",
    details="It needs tool calls, and a session or request key. It takes 10 calls with the same "
    "arguments, counted over at most two days. Polling passes: a name such as `get_status`, "
    "pauses of 30 seconds, or results that change.",
)
LOOP_LENGTH = 10
SESSION = pl.coalesce("session_id", "request_id")

_UNKNOWN_FLIGHT_MS, _LONGEST_FLIGHT_MS = 1000, 3_600_000
_LONGEST_PAUSE, _POLLING_PAUSE = timedelta(hours=1), timedelta(seconds=30)
# Two tools that record one call do not make it two, so the format is among these.
_SAME_IN_A_DUPLICATE = (
    *("request_hash", "model", "served_model", "max_tokens", "input_tokens"),
    *("session_id", "tags", "format"),
)
_POLLS = r"(?i)poll|wait|sleep|status|progress|watch|heartbeat"
_START, _DAY = pl.col("started_at"), pl.col("day")


def observe(calls: pl.DataFrame) -> Iterator[Observed]:
    """Check calls, given with those of the days before and after that may repeat."""
    yield _duplicates(calls)
    yield _loops(calls)


def _duplicates(calls: pl.DataFrame) -> Observed:
    has_evidence = pl.col("request_hash").is_not_null() & _START.is_not_null()
    is_repeated = has_evidence & pl.col("request_hash").is_duplicated()
    billed = calls.filter(is_repeated, ~HAS_FAILED, pl.col("output_tokens") > 0)
    billed = billed.with_columns(same=pl.struct(_SAME_IN_A_DUPLICATE).hash())
    billed = billed.filter(pl.col("same").is_duplicated()).sort("same", _START, "file", "line")
    flight = pl.col("duration_ms").fill_null(_UNKNOWN_FLIGHT_MS).clip(0, _LONGEST_FLIGHT_MS)
    gap, temperature = _START.diff().dt.total_milliseconds(), pl.col("temperature")
    # A numbered retry is sent once its attempt has ended, whatever the clock says.
    is_retry = (pl.col("request_id") == pl.col("request_id").shift()) & (
        pl.col("attempt") != pl.col("attempt").shift()
    )
    overlaps = (pl.col("same") == pl.col("same").shift()) & (gap < flight.shift())
    overlaps &= ~(is_retry & pl.col("duration_ms").is_null()).fill_null(False)
    bursts = billed.with_columns(
        overlaps=overlaps.fill_null(False), gap=gap, first_line=pl.col("line").shift()
    ).with_columns(burst=(~pl.col("overlaps")).cum_sum())
    # Asking for several answers is deliberate where they can differ.
    is_sampling = (temperature > 0).fill_null(pl.len().over("burst") > 2)
    message = "sent {} ms after the same request on line {}, and both were answered"
    return observed(
        DUPLICATE_CALL,
        has_evidence,
        bursts.filter("overlaps", ~is_sampling),
        message=pl.format(message, "gap", "first_line"),
    )


def _loops(calls: pl.DataFrame) -> Observed:
    has_evidence = pl.col("tool_call_hash").is_not_null() & SESSION.is_not_null()
    keys = calls.filter(has_evidence).select(session=SESSION, call="tool_call_hash")
    often = keys.group_by("session", "call").len().filter(pl.col("len") >= LOOP_LENGTH)["session"]
    steps = calls.filter(SESSION.is_in(often.implode()), ~HAS_FAILED)
    steps = steps.with_columns(session=SESSION).sort("session", _DAY, _START, "file", "line")

    def is_same(name: str) -> pl.Expr:
        return pl.col(name) == pl.col(name).shift()

    is_soon = (_START.diff() <= _LONGEST_PAUSE).fill_null(is_same("day"))
    repeats = (is_same("session") & is_same("tool_call_hash") & is_soon).fill_null(False)
    runs = steps.with_columns(repeats=repeats, pause=_START.diff())
    runs = runs.with_columns(run=(~pl.col("repeats")).cum_sum())
    # Only the next day is sure to be at hand.
    runs = runs.filter(_DAY.first().over("run") + timedelta(days=1) >= _DAY)
    totals = runs.group_by("run").agg(
        times=pl.len(),
        wasted=pl.col("usd").filter("repeats").sum(),
        results=pl.col("tool_result_hash").filter("repeats").n_unique(),
        usual_pause=pl.col("pause").filter("repeats").median(),
    )
    is_polling = (
        pl.col("tool_name").str.contains(_POLLS)
        | (pl.col("usual_pause") >= _POLLING_PAUSE).fill_null(False)
        | (pl.col("results") * 2 > pl.col("times"))
    )
    firsts = runs.filter(~pl.col("repeats")).join(totals, on="run", maintain_order="left")
    return observed(
        AGENT_LOOP,
        has_evidence,
        firsts.filter(pl.col("times") >= LOOP_LENGTH, ~is_polling),
        message=pl.format(
            "`{}` was called {} times running, with the same arguments", "tool_name", "times"
        ),
        wasted_usd=pl.col("wasted"),
        wasted_call=pl.lit(None),
    )
