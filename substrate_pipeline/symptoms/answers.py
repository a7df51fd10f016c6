"""Tool arguments and JSON answers that the code after the model cannot use."""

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
