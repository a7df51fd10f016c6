"""The `chain_verdicts` table: each call's decision according to the three witnesses."""

from typing import Any

import pandera.polars as pa
import polars as pl

from substrate_pipeline.chain.fields import DECISIONS, MAX_BUDGET
from substrate_pipeline.tables import Table, Timestamp, holds

COMPARISONS = ("matched", "mismatched", "not_checked")
OUTCOMES = ("as_expected", "wrong", "pending", "cannot_tell", "not_judged")
FAULTS = ("missed_retry", "unexpected_retry", "wrong_budget")
DOUBTS = (
    *("unlinked", "repeated_attempt", "skipped_attempt", "no_decision"),
    *("before_the_chain", "missing_field", "no_budget"),
)


def _one_of(values: tuple[str, ...], description: str, *, nullable: bool = True) -> Any:
    return pa.Field(nullable=nullable, dtype_kwargs={"categories": values}, description=description)


def _budget(description: str) -> Any:
    return pa.Field(nullable=True, ge=0, le=MAX_BUDGET, description=description)


class ChainVerdicts(Table):
    """One row per call: what the chain and its reference decide, and what production did."""

    call_key: pl.UInt64 = pa.Field(description="The call, in `call_fixtures`. Unique.")
    day: pl.Date = pa.Field(description="The day that the call is filed under.")
    file: str = pa.Field(description="The file that the call was first read from.")
    line: int = pa.Field(ge=1, description="Its first line there.")
    request_id: str = pa.Field(nullable=True, description="The key that its attempts share.")
    attempt: int = pa.Field(nullable=True, ge=0, description="Its attempt number, as logged.")
    sampled: bool = pa.Field(description="Whether it has a finish reason.")
    decision: pl.Enum = _one_of(
        DECISIONS, "The chain's; null if the call gives it nothing to go on."
    )
    next_max_tokens: int = _budget("The budget that the chain asks for in a retry.")
    next_model: str = pa.Field(nullable=True, description="The model it switches to, if any.")
    reference_decision: pl.Enum = _one_of(DECISIONS, "The Python reference's decision.")
    reference: pl.Enum = _one_of(COMPARISONS, "The chain against that reference.", nullable=False)
    retried: bool = pa.Field(nullable=True, description="Whether the log shows a next attempt.")
    retry_max_tokens: int = _budget("The budget that production sent in that attempt.")
    production: pl.Enum = _one_of(OUTCOMES, "Production against the chain.", nullable=False)
    fault: pl.Enum = _one_of(FAULTS, "The wrong decision, if any.")
    wrong_model: bool = pa.Field(nullable=True, description="Null if its model was not checked.")
    doubt: pl.Enum = _one_of(DOUBTS, "Why the log cannot tell if the right thing came next.")
    wasted_tokens: int = pa.Field(ge=0, description="Its tokens, if a wrong decision wasted them.")
    due_at: Timestamp = pa.Field(nullable=True, description="When an awaited retry becomes late.")

    @pa.dataframe_check
    @classmethod
    def one_row_per_call(cls, data: pa.PolarsData) -> pl.LazyFrame:
        # pandera's own `unique` takes several times as long.
        return holds(data, pl.col("call_key").n_unique() == pl.len())

    @pa.dataframe_check
    @classmethod
    def only_a_retry_has_a_next_request(cls, data: pa.PolarsData) -> pl.LazyFrame:
        has_next = pl.any_horizontal(
            pl.col("next_max_tokens", "next_model", "due_at").is_not_null()
        )
        return holds(data, ~has_next | pl.col("decision").eq_missing("retry"))

    @pa.dataframe_check
    @classmethod
    def a_match_is_on_whether_to_retry(cls, data: pa.PolarsData) -> pl.LazyFrame:
        ours, theirs = (pl.col(name) == "retry" for name in ("decision", "reference_decision"))
        return holds(data, (pl.col("reference") != "matched") | (ours == theirs).fill_null(False))

    @pa.dataframe_check
    @classmethod
    def an_outcome_has_its_cause(cls, data: pa.PolarsData) -> pl.LazyFrame:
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
        agrees = (pl.col("decision") == "retry") == pl.col("retried")
        disagrees = (pl.col("fault") == "missed_retry") | (pl.col("fault") == "unexpected_retry")
        is_expected = pl.col("production") == "as_expected"
        return holds(
            data, pl.when(is_expected).then(agrees.fill_null(False)).when(disagrees).then(~agrees)
        )
