"""Answers that the code after the model cannot use: empty ones, and broken JSON."""

from collections.abc import Iterator

import polars as pl

from substrate_pipeline.calls.error_classes import HAS_FAILED
from substrate_pipeline.findings.finding import Rule
from substrate_pipeline.symptoms.symptom import Observed, observed

INVALID_TOOL_ARGUMENTS = Rule(
    "invalid_tool_arguments",
    "symptoms",
    "warning",
    meaning="A tool call's arguments are not JSON, or break the tool's schema.",
    advice="Validate arguments before you run a tool, and ask again; or use strict schemas.",
    details="A truncated call passes, unless the log shows that no retry followed. A schema is "
    "not applied if it is invalid, refers to another document or has over 100,000 values.",
)
INVALID_JSON_ANSWER = Rule(
    "invalid_json_answer",
    "symptoms",
    "warning",
    meaning="JSON was asked for, and the answer is not JSON, or breaks its schema.",
    advice="Validate the answer and retry it, and check that the format reaches the model.",
    details="It needs the request and the answer. A filtered answer passes, as does text that the "
    "logger cut, or a truncated answer that may have been retried.",
)
EMPTY_ANSWER = Rule(
    "empty_answer",
    "symptoms",
    "warning",
    meaning="A billed call ended normally, with no text and no tool call.",
    advice="Treat an empty answer as a failure, and ask again or fall back.",
    details="Its count must agree: no output beyond reasoning, or up to 5 tokens on a day when "
    "most answers have text. So a refusal passes, as does an answer that was redacted or not "
    "logged.",
)
_MOST_TOKENS_FOR_NOTHING = 5
_FINISH = pl.col("finish")
IS_CUT = (_FINISH == "length") & (pl.coalesce("tool_arguments", "json_answer") != "valid")


def observe(calls: pl.DataFrame, attempts: pl.DataFrame) -> Iterator[Observed]:
    """Check calls. `attempts` are linked, and include the requests of all that are `IS_CUT`."""
    # A cut answer is a fault only where the log shows that nothing followed it.
    accepted = attempts.filter("is_last", ~pl.col("repeated"))["call_key"].implode()
    is_judged = (~HAS_FAILED & _FINISH.ne_missing("filtered")) & (
        _FINISH.ne_missing("length") | pl.col("call_key").is_in(accepted)
    )
    for rule, column, not_json, off_schema in (
        (INVALID_TOOL_ARGUMENTS, "tool_arguments", "arguments are not JSON", "arguments break"),
        (INVALID_JSON_ANSWER, "json_answer", "answer is not JSON", "answer breaks"),
    ):
        outcome = pl.col(column)
        message = pl.concat_str(
            pl.lit("the "),
            outcome.replace({"not_json": not_json, "off_schema": f"{off_schema} the schema"}),
            pl.format(" in a call of `{}`", "tool_name"),
            pl.when(_FINISH == "length").then(pl.lit(": cut by the budget, and not retried")),
            ignore_nulls=True,
        )
        faulty = calls.filter(outcome != "valid").filter(is_judged)
        yield observed(rule, outcome.is_not_null(), faulty, message=message)
    yield _empty_answers(calls)


def _empty_answers(calls: pl.DataFrame) -> Observed:
    output, has_answer = pl.col("output_tokens"), pl.col("has_answer")
    # Gemini leaves out a count of 0.
    output = output.fill_null(pl.when(pl.col("total_tokens") == pl.col("input_tokens")).then(0))
    written = output - pl.col("reasoning_tokens").fill_null(0)
    ended_normally = ~HAS_FAILED & (_FINISH == "stop").fill_null(has_answer.is_not_null())
    has_evidence = ended_normally & output.is_not_null() & (pl.col("input_tokens") > 0)
    suspects = has_evidence & ~has_answer.fill_null(False) & (written <= _MOST_TOKENS_FOR_NOTHING)
    if calls.select(suspects.any()).item():
        calls = calls.filter("is_own", has_evidence)

        def is_usual(holds: pl.Expr) -> pl.Expr:
            return holds.mean().over("day", "file_id", "format") > 0.5

        by_count = pl.when(has_answer.is_null()).then((output == 0) & is_usual(output > 0))
        is_empty = by_count.otherwise((written == 0) | is_usual(has_answer))
        may_answer = pl.col("tool_name").is_null() & pl.col("max_tokens").ne_missing(0)
        faulty = calls.filter(suspects, is_empty, may_answer)
    else:
        faulty = calls.clear()
    message = pl.format("no answer to {} input tokens", "input_tokens")
    return observed(EMPTY_ANSWER, has_evidence, faulty, message=message)
