"""What shows that one of a source's findings was repaired."""

import re
from collections.abc import Collection, Mapping
from datetime import date

import polars as pl

from substrate_pipeline.calls.drift import DRIFT
from substrate_pipeline.calls.fixtures import CallFixtures, call_subject
from substrate_pipeline.catalog import all_rules
from substrate_pipeline.chain.verdict_table import ChainVerdicts
from substrate_pipeline.chain.witnesses.disagreements import REFERENCE_DISAGREES
from substrate_pipeline.findings.unreadable import NOTHING_CHECKED
from substrate_pipeline.logs.rejects import UNREADABLE_LINE
from substrate_pipeline.pipeline.endings import REPAIRED
from substrate_pipeline.pipeline.history import CLOSED, NOT_CHECKED
from substrate_pipeline.pipeline.source.days import (
    batches_of,
    is_among,
)
from substrate_pipeline.pipeline.source.decisions import Decisions
from substrate_pipeline.pipeline.source.ingest import Reading
from substrate_pipeline.pipeline.steps import need
from substrate_pipeline.store.products import Readable

_HASH_OF_A_LOG = re.compile("[0-9a-f]{32}")
_NAMES_OF_A_CALL = (("call_key",), ("day", "subject"), ("day", "file", "line"))


def source_evidence(
    gone: pl.DataFrame,
    place: Readable,
    since: date,
    ingredients_before: Mapping[str, str],
    own_checks: Collection[str],
) -> pl.Series:
    """Return the ending of each finding that is no longer raised.

    It stays open while something is broken that it needs. It is repaired if what it was about is
    still there, and was checked again.
    """
    reading, rules = need(place, Reading), all_rules()
    rule, file = pl.col("rule"), pl.col("file")
    of_the_chain = rule.is_in([name for name, it in rules.items() if it.lane == "chain"])
    is_a_line = rule == UNREADABLE_LINE.name
    is_blind = (
        is_among(reading.lost)
        | ((rule == DRIFT.name) & bool(reading.lost))
        | (is_a_line & file.is_in([problem.file for problem in reading.problems]))
        | ((of_the_chain | (rule == NOTHING_CHECKED.name)) & bool(need(place, Decisions).problem))
    )
    logs_before = {name for name, it in ingredients_before.items() if _HASH_OF_A_LOG.fullmatch(it)}
    calls = _calls(place, gone.filter(pl.col("call_key").is_not_null(), pl.col("day") >= since))
    judged = calls.filter(~pl.col("production").is_in(["cannot_tell", "not_judged"]))
    was_checked = (
        pl.when(pl.col("call_key").is_null())
        .then(~file.is_in(list(logs_before - reading.contents.keys())).fill_null(False))
        .when(of_the_chain & (rule != REFERENCE_DISAGREES.name))
        .then(_is_one_of(judged))
        .otherwise(_is_one_of(calls) & rule.is_in([*rules, *own_checks]))
    )
    has_its_log = pl.col("file_id").is_in([log.file_id for log in reading.logs]).fill_null(False)
    ending = (
        pl.when(pl.col("day") < since)
        .then(pl.lit(CLOSED))
        .when(is_blind)
        .then(None)
        .when(is_a_line & ~has_its_log)
        .then(pl.lit(CLOSED))
        .when(was_checked | is_a_line)
        .then(pl.lit(REPAIRED))
        .otherwise(pl.lit(NOT_CHECKED))
    )
    return gone.select(ending).to_series()


def _calls(place: Readable, findings: pl.DataFrame) -> pl.DataFrame:
    """Return the stored calls that these findings may be about, with how production was judged."""
    columns = ["call_key", "day", "call_id", "request_id", "attempt", "file", "line"]

    def of_days(days: list[str]) -> pl.DataFrame:
        calls = place.read(CallFixtures, days, columns).with_columns(subject=call_subject())
        verdicts = place.read(ChainVerdicts, days, ["call_key", "day", "production"])
        return calls.filter(_is_one_of(findings)).join(verdicts, on=["call_key", "day"], how="left")

    days = batches_of(place, map(str, findings["day"].unique()), CallFixtures)
    return pl.concat(map(of_days, [[], *days]))


def _is_one_of(others: pl.DataFrame) -> pl.Expr:
    """A rewritten line gives its call another key, so a call is known by any of its names."""
    names = (pl.struct(*columns) for columns in _NAMES_OF_A_CALL)
    return pl.any_horizontal(it.is_in(others.select(it).to_series().implode()) for it in names)
