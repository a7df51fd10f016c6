"""The `chain_verdicts` table: each call's decision according to the three witnesses."""

from typing import Any

import pandera.polars as pa
import polars as pl

from substrate_pipeline.base.tables import Table, Timestamp, holds
from substrate_pipeline.chain.fields import DECISIONS, MAX_BUDGET

COMPARISONS = ("matched", "mismatched", "not_checked")
OUTCOME_MEANINGS = {
    "as_expected": "Production did what the chain says.",
    "wrong": "It did not, and a finding says how.",
    "pending": "A retry is due, and the call is under `pending_minutes` old. A call with no time "
    "is pending until the end of the day on which it was first read.",
    "cannot_tell": "The log lacks the evidence, for one of the reasons below.",
    "not_judged": "No chain was given.",
}
FAULTS = ("missed_retry", "unexpected_retry", "wrong_budget")
DOUBT_MEANINGS = {
    "unlinked": "The call has no request key or no attempt number.",
    "repeated_attempt": "Its request has an attempt number twice, or a call without one.",
    "skipped_attempt": "The next attempt is missing, and a later one is there.",
    "no_decision": "It has no finish reason and no error, or no time under a dated chain.",
    "before_the_chain": "It is older than the `since` of every `after` rule.",
    "missing_field": "A rule's `when` needs a field that was not logged.",
    "no_budget": "It was retried as it should be, but a budget was not logged.",
    "inside_span": "It is a failed span with no retry beside it. The SDK may have retried in it.",
    "next_step": "The next call may be its retry, or an agent's next step.",
    "setting": "A `cannot_tell` rule applies. Such calls are counted under that rule's name.",
}
OUTCOMES, DOUBTS = tuple(OUTCOME_MEANINGS), tuple(DOUBT_MEANINGS)


def _one_of(values: tuple[str, ...], description: str, *, nullable: bool = True) -> Any:
    return pa.Field(nullable=nullable, dtype_kwargs={"categories": values}, description=description)


def _budget(description: str) -> Any:
    return pa.Field(nullable=True, ge=0, le=MAX_BUDGET, description=description)


class ChainVerdicts(Table):
    """One row per call: what the chain and its reference decide, and what production did."""

    call_key: pl.UInt64 = pa.Field(unique=True, description="The call, in `call_fixtures`. Unique.")
    day: pl.Date = pa.Field(description="The day that the call is filed under.")
    file: str = pa.Field(description="The file that the call was first read from.")
    line: int = pa.Field(ge=1, description="Its first line there.")
    request_id: str = pa.Field(nullable=True, description="The key that its attempts share.")
    attempt: int = pa.Field(
        nullable=True, ge=0, description="Its attempt number, as logged, or else by time."
    )
    sampled: bool = pa.Field(description="Whether it has a finish reason.")
    decision: pl.Enum = _one_of(
        DECISIONS, "What the chain decides. Null if the log lacks what it needs to decide."
    )
    next_max_tokens: int = _budget("The budget that the chain asks for in a retry.")
    next_model: str = pa.Field(
        nullable=True, description="The model that a retry switches to, if any."
    )
    reference_decision: pl.Enum = _one_of(DECISIONS, "The Python reference's decision.")
    reference: pl.Enum = _one_of(
        COMPARISONS, "Whether the chain agrees with that reference.", nullable=False
    )
    retried: bool = pa.Field(nullable=True, description="Whether the log shows a next attempt.")
    retry_max_tokens: int = _budget("The budget that production sent in that attempt.")
    production: pl.Enum = _one_of(
        OUTCOMES, "Whether production did what the chain says.", nullable=False
    )
    fault: pl.Enum = _one_of(FAULTS, "What production did wrong after the call, if anything.")
    wrong_model: bool = pa.Field(
        nullable=True,
        description="Whether it went to another model than the chain says. Null if not checked.",
    )
    doubt: pl.Enum = _one_of(DOUBTS, "Why the log cannot show whether production acted rightly.")
    wasted_tokens: int = pa.Field(
        ge=0, description="Its input and output tokens if a wrong decision wasted them, else 0."
    )
    due_at: Timestamp = pa.Field(nullable=True, description="When an awaited retry becomes late.")
    setting: str = pa.Field(
        nullable=True,
        description="If the doubt is `setting`, the `cannot_tell` rule that names it.",
    )
    unanswered: bool = pa.Field(
        nullable=True, description="On a request's last attempt, whether it failed. Else null."
    )

    @pa.dataframe_check
    @classmethod
    def only_a_retry_has_a_next_request(cls, data: pa.PolarsData) -> pl.LazyFrame:
        """Allow a next budget, a next model or a due time only where the decision is `retry`."""
        has_next = pl.any_horizontal(
            pl.col("next_max_tokens", "next_model", "due_at").is_not_null()
        )
        return holds(data, ~has_next | pl.col("decision").eq_missing("retry"))

    @pa.dataframe_check
    @classmethod
    def a_match_is_on_whether_to_retry(cls, data: pa.PolarsData) -> pl.LazyFrame:
        """Require a chain that matched its reference to agree with it on whether to retry."""
        ours, theirs = (pl.col(name) == "retry" for name in ("decision", "reference_decision"))
        return holds(data, (pl.col("reference") != "matched") | (ours == theirs).fill_null(False))

    @pa.dataframe_check
    @classmethod
    def an_outcome_has_its_cause(cls, data: pa.PolarsData) -> pl.LazyFrame:
        """Require `wrong`, `pending` and `cannot_tell` to agree with the columns that say why."""
        outcome = pl.col("production")
        is_wrong = pl.col("fault").is_not_null() | pl.col("wrong_model").fill_null(False)
        is_pending = (outcome == "pending") == pl.col("due_at").is_not_null()
        is_doubted = (outcome == "cannot_tell") == pl.col("doubt").is_not_null()
        return holds(
            data, ((outcome == "wrong") == is_wrong) & (is_wrong | (is_pending & is_doubted))
        )

    @pa.dataframe_check
    @classmethod
    def production_did_what_the_verdict_says(cls, data: pa.PolarsData) -> pl.LazyFrame:
        """Require `production` and `fault` to agree with `decision` and `retried`."""
        agrees = (pl.col("decision") == "retry") == pl.col("retried")
        disagrees = (pl.col("fault") == "missed_retry") | (pl.col("fault") == "unexpected_retry")
        is_expected = pl.col("production") == "as_expected"
        # A retry in place of a fallback, or the reverse, is a fault although both are retries.
        is_swapped = (pl.col("decision") == "retry") & pl.col("retried")
        return holds(
            data,
            pl.when(is_expected)
            .then(agrees.fill_null(False))
            .when(disagrees)
            .then(~agrees | is_swapped),
        )
