"""Finds the scenarios in production's calls."""

from collections import Counter, defaultdict
from typing import Any

import polars as pl

from substrate_pipeline.calls.distinct_rows import per_distinct_row
from substrate_pipeline.calls.error_classes import IS_OUT_OF_CREDIT
from substrate_pipeline.calls.model_names import MODEL
from substrate_pipeline.chain.linking import IS_CLEAR, at
from substrate_pipeline.replay.apis import APIS
from substrate_pipeline.replay.outcomes import IN_A_STREAM, WITH_WAIT
from substrate_pipeline.replay.scenarios import MOST_OUTCOMES, Scenario, Sent

_ATTEMPT = pl.Struct(
    {"outcome": pl.String, "model": pl.String, "group": pl.String, "max_tokens": pl.Int64}
)
PATHS = pl.Schema(
    {
        "day": pl.Date(),
        "file": pl.String(),
        "line": pl.Int64(),
        "file_id": pl.String(),
        "asked": pl.String(),
        "attempts": pl.List(_ATTEMPT),
        "is_linked": pl.Boolean(),
        "requests": pl.Int64(),
    }
)
"""One row for each day and way that requests took: what was sent, and what came back."""
_PLACE = ("day", "file", "line", "file_id")
# Code that computes its budget from the prompt would otherwise give a scenario per request.
_MOST_BUDGETS = 20
_USUAL_REASONS = sorted({word.lower() for api in APIS for word in api.reasons.values()})
_USUAL_STATUS = {
    **dict.fromkeys(("bad_request", "context_window", "content_policy"), 400),
    "auth": 401,
    "not_found": 404,
    "rate_limit": 429,
    "server": 500,
}
_MISHAPS = {"connection": "dropped", "timeout": "timeout"}


def daily_paths(linked: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `PATHS` for the requests that begin with an own call among `linked`.

    A call whose request is not there in full and in a clear order is a request of its own.
    """
    row, first = pl.int_range(pl.len(), dtype=pl.UInt32), pl.col("first")
    has_a_gap = first.is_in(first.filter(~IS_CLEAR).drop_nulls().implode())
    is_whole = (IS_CLEAR & ~has_a_gap & (at("first", "ordinal") == 1)).fill_null(False)
    # An SDK may have retried inside a span, so that the span does not show every decision.
    hides_retries = pl.col("is_traced") & pl.col("attempt").is_null()
    calls = linked.select(
        *_PLACE,
        "is_own",
        "max_tokens",
        row=row,
        start=pl.when(is_whole).then(first).otherwise(row),
        number=pl.when(is_whole).then("ordinal").otherwise(1),
        is_linked=is_whole & ~hides_retries,
        asked=pl.coalesce("requested_model", "model_group", MODEL),
        outcome=_outcomes(linked),
        model="model",
        group="model_group",
    )
    attempt = pl.struct(field.name for field in _ATTEMPT.fields)
    requests = (
        calls.select("start", path=pl.struct("number", "asked", "is_linked", attempt).hash())
        .group_by("start")
        .agg(pl.col("path").sum(), length=pl.len())
    )
    requests = requests.hstack(calls.select(*_PLACE, "is_own", "is_linked")[requests["start"]])
    earliest = pl.col("start").sort_by("file", "line").first()
    paths = (
        requests.filter("is_own")
        .group_by("day", "path")
        .agg(
            earliest,
            (pl.col("is_linked") & (pl.col("length") <= MOST_OUTCOMES)).first(),
            requests=pl.len(),
        )
    )
    examples = (
        calls.filter(pl.col("start").is_in(paths["start"].implode()))
        .sort("number")
        .group_by("start")
        .agg(
            pl.col(_PLACE[1:]).first(),
            pl.col("asked").drop_nulls().first(),
            attempts=attempt.head(MOST_OUTCOMES),
        )
    )
    return paths.join(examples, on="start").select(PATHS.names()).cast(PATHS)


def _outcomes(calls: pl.DataFrame) -> pl.Series:
    finish, began = pl.col("finish"), pl.col("stream_began").fill_null(False)
    evidence = calls.select(
        *("finish", "finish_reason", "has_answer", "status", "error_class", "error", "error_code"),
        began=began,
        waits=pl.col("retry_after_seconds").fill_null(0) > 0,
        # A stream with no end was cut, unless the log records the end of none.
        ends_are_logged=(began & finish.is_not_null()).any().over("day"),
    )
    return per_distinct_row(evidence, lambda rows: rows.select(outcome=_outcome()))["outcome"]


def _outcome() -> pl.Expr:
    finish, reason, kind, status, began = map(
        pl.col, ("finish", "finish_reason", "error_class", "status", "began")
    )
    status = pl.coalesce(
        pl.when(status.is_between(400, 599)).then(status),
        kind.replace_strict(_USUAL_STATUS, default=None, return_dtype=pl.Int64),
    )
    cause = pl.coalesce(
        pl.when(kind.is_in(["context_window", "content_policy"])).then(kind),
        pl.when(IS_OUT_OF_CREDIT, status != 402).then(pl.lit("quota")),
    )
    http_error = pl.concat_str(
        status,
        " " + cause,
        pl.when(pl.col("waits") & ~began).then(pl.lit(WITH_WAIT)),
        pl.when(began).then(pl.lit(IN_A_STREAM)),
        ignore_nulls=True,
    )
    failure = pl.coalesce(
        pl.when(status.is_not_null()).then(http_error),
        pl.when(began).then(pl.lit("cut")),
        kind.replace_strict(_MISHAPS, default="unknown error"),
    )
    is_usual = reason.str.to_lowercase().is_in(["", *_USUAL_REASONS])
    return pl.coalesce(
        pl.when(pl.col("error").is_not_null()).then(failure.fill_null("unknown error")),
        pl.when(finish == "stop", ~pl.col("has_answer")).then(pl.lit("empty")),
        pl.when(is_usual).then(finish).otherwise(pl.format("{} ({})", finish, reason)),
        pl.when(began, "ends_are_logged").then(pl.lit("cut")).otherwise(pl.lit("stop")),
    )


def scenarios_in(paths: pl.DataFrame) -> list[Scenario]:
    """Return the scenarios that rows of `PATHS` add up to."""
    rows = (
        paths.sort(_PLACE)
        .group_by("asked", "attempts", "is_linked", maintain_order=True)
        .agg(pl.col(_PLACE).first(), pl.col("requests").sum(), last_day=pl.col("day").max())
        .to_dicts()
    )
    asked_for, budgets, members = Counter[str](), defaultdict(set), defaultdict(set)
    for row in rows:
        asked_for.update({row["asked"]: row["requests"]} if row["asked"] else {})
        budgets[row["asked"]].add(row["attempts"][0]["max_tokens"])
        for attempt in row["attempts"]:
            members[attempt["group"]].add(attempt["model"])
    # Many loggers leave the model out of a failed call's row.
    usual_model = max(sorted(asked_for), key=asked_for.__getitem__, default=None)
    alike = defaultdict(list)
    for row in rows:
        budget = row["attempts"][0]["max_tokens"]
        if budget and len(budgets[row["asked"]]) > _MOST_BUDGETS:
            budget = 1 << budget.bit_length() - 1
            row["attempts"] = [attempt | {"max_tokens": None} for attempt in row["attempts"]]
        outcomes = tuple(attempt["outcome"] for attempt in row["attempts"])
        alike[row["asked"] or usual_model, budget, outcomes].append(row)
    scenarios = (
        Scenario(model=model, max_tokens=budget, outcomes=outcomes, **_added_up(rows, members))
        for (model, budget, outcomes), rows in alike.items()
    )
    return sorted(scenarios, key=Scenario.order)


def _added_up(rows: list[dict[str, Any]], members: dict[str, set[str]]) -> dict[str, Any]:
    linked = [row for row in rows if row["is_linked"]]

    def sent(attempts: tuple[dict[str, Any], ...]) -> Sent:
        # A router might as well have picked any other model of the group.
        models = {m for it in attempts for m in (members[it["group"]] if it["group"] else ())}
        models |= {it["model"] for it in attempts}
        budgets = {it["max_tokens"] for it in attempts}
        return Sent(
            models=tuple(sorted(filter(None, models))),
            max_tokens=tuple(sorted(filter(None, budgets))),
        )

    return {
        "requests": sum(row["requests"] for row in rows),
        "linked_requests": sum(row["requests"] for row in linked),
        "sent": [*map(sent, zip(*(row["attempts"] for row in linked), strict=True))],
        "first_day": rows[0]["day"],
        "last_day": max(row["last_day"] for row in rows),
        **{name: rows[0][name] for name in _PLACE[1:]},
    }
