"""Why a verdict changed, and how one request got its verdicts."""

from datetime import datetime
from typing import Any

import polars as pl

from substrate_pipeline.calls.fixtures import CallFixtures, call_subject
from substrate_pipeline.chain.trace import trace
from substrate_pipeline.chain.verdicts import ChainVerdicts
from substrate_pipeline.errors import InputError, did_you_mean
from substrate_pipeline.findings.tally import as_records
from substrate_pipeline.findings.waivers import waive
from substrate_pipeline.partitions.findings import SourceFindings
from substrate_pipeline.partitions.history import changes, describe
from substrate_pipeline.partitions.source_steps import chain_of, stored_calls
from substrate_pipeline.project import Project
from substrate_pipeline.store.partition import Partition
from substrate_pipeline.store.store import Lane

_CALL = (
    *("file", "line", "started_at", "attempt", "requested_model", "model", "max_tokens"),
    *("finish_reason", "output_tokens", "error"),
)
_VERDICT = ("decision", "next_max_tokens", "next_model", "reference", "production", "doubt")


def why(project: Project, lane: Lane, name: str, request: str | None = None) -> dict[str, Any]:
    partition = Partition(project.store.require(), lane, name)
    if partition.state.load("verdict") is None:
        known = (project.store.state.load("look") or {}).get("names", {}).get(lane, ())
        raise InputError(f"no {lane} called `{name}` has been audited{did_you_mean(name, known)}")
    told = {lane: name, "ui_url": project.store.state.load("ui")}
    if request is None:
        return told | {"changes": [describe(rows) for rows in changes(partition)]}
    attempts = _attempts(project, partition, request)
    subjects = [attempt["subject"] for attempt in attempts]
    own = (pl.col("level") == "verdict") | pl.col("subject").is_in(subjects)
    touching = (rows.filter(own) for rows in changes(partition))
    history = [describe(rows) for rows in touching if rows.height > 1]
    return told | {"request": request, "attempts": attempts, "changes": history}


def _attempts(project: Project, partition: Partition, request: str) -> list[dict[str, Any]]:
    calls = _calls_of(project, partition, request)
    if calls.is_empty():
        raise InputError(f"`{partition.name}` has no request or call with the id `{request}`")
    days, own = calls["day"].unique(), pl.col("call_key").is_in(calls["call_key"].implode())
    verdicts = pl.concat(partition.read(ChainVerdicts, str(day)).filter(own) for day in days)
    parts = [f"{kind}-{day}" for day in days for kind in ("contract", "chain")]
    findings = pl.concat(partition.read(SourceFindings, part).filter(own) for part in parts)
    verdict = partition.state.load("verdict")
    waivers = project.waivers.within(partition.scope)
    findings = waive(findings, waivers, datetime.fromisoformat(verdict["at"]).date())

    chain = chain_of(project, partition.name)
    by_order = project.source(partition.name).request_key is not None
    # A trace through another chain than the one that gave the verdicts would mislead.
    steps = []
    if not isinstance(chain, InputError) and chain.digest == verdict["ingredients"]["chain"]:
        steps = trace(calls, chain, link_by_order=by_order)
    rules = {step["call_key"]: step["rules"] for step in steps}
    judged = calls.join(verdicts.select("call_key", *_VERDICT), on="call_key", how="left")
    judged = judged.sort("started_at", "attempt", "line").with_columns(
        pl.col("started_at").dt.to_string("%+"), subject=call_subject()
    )
    return [
        {key: call[key] for key in ("subject", *_CALL, *_VERDICT)}
        | {
            "rules": rules.get(call["call_key"]),
            "findings": as_records(findings.filter(call_key=pl.lit(call["call_key"], pl.UInt64))),
        }
        for call in judged.to_dicts()
    ]


def _calls_of(project: Project, partition: Partition, request: str) -> pl.DataFrame:
    names = pl.col("request_id"), pl.col("call_id"), call_subject()
    is_named = pl.any_horizontal(name == request for name in names)
    columns = ("request_id", "call_id", "attempt", "call_key")
    found = [
        stored_calls(project, partition, day).filter(is_named)
        for day in partition.parts(CallFixtures)
        if partition.read(CallFixtures, day, columns).select(is_named.any()).item()
    ]
    return pl.concat([CallFixtures.of(), *found])
