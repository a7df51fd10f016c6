"""Faults in the code around a model that are wrong under any policy, and so need no chain."""

from collections.abc import Iterator, Sequence

import polars as pl

from substrate_pipeline.chain.linking import link
from substrate_pipeline.symptoms import answers, billing, prompts, repeats, retries
from substrate_pipeline.symptoms.own_checks import OwnCheck
from substrate_pipeline.symptoms.symptom import Linking, Observed

_AWAITS_A_RETRY = retries.MAY_BE_RETRIED | answers.IS_CUT


def bears_on(own: pl.DataFrame, others: pl.DataFrame) -> pl.Expr:
    """Return whether one of some other calls may change what is found in the own ones."""
    request, session = pl.col("request_id"), repeats.SESSION
    suspects = pl.concat(calls.select(request.filter(_AWAITS_A_RETRY)) for calls in (own, others))
    known = (
        (request, suspects),
        (pl.col("request_hash"), own.select("request_hash")),
        (session, own.select(session.filter(pl.col("tool_call_hash").is_not_null()))),
    )
    given = ((key, values.to_series().drop_nulls()) for key, values in known)
    return pl.any_horizontal(False, *(key.is_in(v.implode()) for key, v in given if len(v)))


def observe(calls: pl.DataFrame, linking: Linking, own: Sequence[OwnCheck]) -> Iterator[Observed]:
    """Run every check on calls that have been through `with_costs`.

    Those for which `is_own` is false are there only as the others' neighbours.
    """
    suspects = calls.select(pl.col("request_id").filter(_AWAITS_A_RETRY).drop_nulls()).to_series()
    attempts = link(
        calls.filter(pl.col("request_id").is_in(suspects.implode())),
        link_by_order=linking.by_order,
        from_zero=(),
        formats=linking.formats,
    )
    yield from retries.observe(attempts, linking)
    yield from repeats.observe(calls)
    yield from answers.observe(calls, attempts)
    yield from prompts.observe(calls)
    yield from billing.observe(calls)
    yield from (check.observe(calls) for check in own)
