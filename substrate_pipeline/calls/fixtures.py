"""The `call_fixtures` table: each call reduced to what the checks need, and none of its text."""

import pandera.polars as pa
import polars as pl

from substrate_pipeline.tables import Table, Timestamp, holds

FINISHES = ("stop", "length", "tool_call", "filtered", "error", "other")
MAX_COUNT = 10**12


def _count(description: str) -> int:
    return pa.Field(nullable=True, ge=0, le=MAX_COUNT, description=description)  # type: ignore[no-any-return]


class CallFixtures(Table):
    """One row per call to a model."""

    call_key: pl.UInt64 = pa.Field(unique=True, description="Identity, made from content.")
    line_key: pl.UInt64 = pa.Field(nullable=True, description="The identity of its first line.")
    call_id: str = pa.Field(nullable=True, description="The provider's id for the call.")
    day: pl.Date = pa.Field(description="UTC day of the call, else the day it was first read.")
    started_at: Timestamp = pa.Field(nullable=True, description="Null if the log has no time.")
    format: str = pa.Field(description="The log format it was read as.")
    contract: str = pa.Field(description="The API whose contract the row implies, or `any`.")
    request_id: str = pa.Field(nullable=True, description="The key that its attempts share.")
    attempt: int = _count("Its attempt number, as logged.")
    requested_model: str = pa.Field(nullable=True, description="The name before aliasing.")
    model: str = pa.Field(nullable=True, description="The model sent.")
    max_tokens: int = _count("The output budget sent.")
    served_model: str = pa.Field(nullable=True, description="The model that the response names.")
    finish_reason: str = pa.Field(nullable=True, description="Verbatim.")
    finish: str = pa.Field(nullable=True, isin=FINISHES, description="Its normalized meaning.")
    input_tokens: int = _count("Cached tokens included.")
    output_tokens: int = _count("Reasoning tokens included.")
    reasoning_tokens: int = _count("The reasoning part of the output.")
    cached_tokens: int = _count("The part of the input read from a cache.")
    total_tokens: int = _count("The total, as logged.")
    budgeted_tokens: int = _count("The output that `max_tokens` limits; null if unknown.")
    usage_problem: str = pa.Field(nullable=True, description="Why the counts cannot all be right.")
    field_problem: str = pa.Field(nullable=True, description="Why a logged value is left null.")
    has_answer: bool = pa.Field(nullable=True, description="Whether any text or tool call came.")
    error: str = pa.Field(nullable=True, description="The logged error, shortened.")
    file: str = pa.Field(description="The file it was first read from.")
    line: int = pa.Field(ge=1, description="Its first line there.")
    file_id: str = pa.Field(nullable=True, description="File id.")

    @pa.dataframe_check
    @classmethod
    def filed_under_its_own_day(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return holds(data, pl.col("started_at").dt.date() == pl.col("day"))

    @pa.dataframe_check
    @classmethod
    def every_reason_has_a_meaning(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return holds(data, pl.col("finish_reason").is_null() == pl.col("finish").is_null())


def call_subject() -> pl.Expr:
    """How findings and waivers name a call: by what a person can search the log for, if any."""
    return pl.coalesce(
        pl.concat_str("request_id", "attempt", separator="#"),
        pl.col("call_id"),
        pl.lit("call-") + pl.col("call_key").cast(pl.String),
    )
