"""The steps `replay_scenarios` and `replay_verdicts`: what production met, and the code's runs."""

from collections.abc import Mapping
from typing import Annotated, get_args

import pandera.polars as pa
import polars as pl

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.tables import Table, holds
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.chain.dispatch_chain import DispatchChain
from substrate_pipeline.findings.finding import Findings, as_table
from substrate_pipeline.findings.unreadable import NOTHING_CHECKED
from substrate_pipeline.pipeline.source.days import Rows, update_days
from substrate_pipeline.pipeline.source.decisions import (
    ChainFile,
    DecisionSettings,
    LinkedDays,
    stored_chain,
)
from substrate_pipeline.pipeline.source.ingest import Reading
from substrate_pipeline.pipeline.steps import Step, StepIO, Subject, need
from substrate_pipeline.replay.collecting import PATHS, daily_paths, scenarios_in
from substrate_pipeline.replay.judging import Replayed, judge_runs
from substrate_pipeline.replay.result import verdict_of
from substrate_pipeline.replay.rules import SCENARIO_ID
from substrate_pipeline.replay.runs import Command
from substrate_pipeline.replay.scenarios import ReplayScenarios, as_rows, from_rows
from substrate_pipeline.results.replay import ScenarioVerdict
from substrate_pipeline.store.products import Readable, Saved, WorkTable

REPLAY = "replay"
"""The verdict's ingredient, and the subject of the finding that nothing could be replayed."""
DAILY_PATHS = WorkTable("daily_paths", PATHS)
"""What each day adds to the scenarios."""
REPLAY_FINDINGS = WorkTable("replay_findings", Findings.dtypes())
"""What the last replay found. They have no day, so they stay open until the code changes."""


class ReplayVerdicts(Table):
    """One row per scenario that the source's `replay` command was run through."""

    id: str = pa.Field(
        unique=True, str_matches=SCENARIO_ID, description="The scenario, in `replay_scenarios`."
    )
    outcomes: Annotated[pl.List, pl.String] = pa.Field(description="What it serves, in order.")
    requests: int = pa.Field(ge=1, description="How many production requests it stands for.")
    verdict: str = pa.Field(
        isin=get_args(ScenarioVerdict),
        description="`passed`, `failed` or `not_checked`, before any waiver.",
    )
    rules: Annotated[pl.List, pl.String] = pa.Field(description="The checks that it failed.")
    doubt: str = pa.Field(nullable=True, description="Why some decision could not be judged.")
    behaviour: str = pa.Field(description="The calls that the command made, and how it ended.")

    @pa.dataframe_check
    @classmethod
    def a_failure_names_its_checks(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return holds(data, (pl.col("verdict") == "failed") == (pl.col("rules").list.len() > 0))


class SharedRequests(Saved):
    """Which nearby days share a request, so that the next night need not open them."""

    saved_as = "shared_requests"
    sharing: dict[str, bool]


def _collect(io: StepIO, settings: DecisionSettings) -> None:
    days, last = need(io, Reading).days, io.load(SharedRequests)
    stored = LinkedDays(io, days, settings, last.sharing if last else None)

    def of_days(batch: list[str]) -> Rows:
        return {DAILY_PATHS: daily_paths(stored.linked(batch))}

    made_from = {day: stored.made_from(day) for day in days}
    update_days(io, made_from, of_days, {DAILY_PATHS: ["day", "file", "line", "requests"]})
    io.publish(ReplayScenarios, as_rows(scenarios_in(io.read(DAILY_PATHS))))
    io.save(SharedRequests(sharing=stored.sharing))


def _replay(io: StepIO, command: Command | None) -> None:
    replayed = Replayed([], Findings.of(), {})
    try:
        replayed = _replayed(io, command) if command else replayed
    except InputError as error:
        finding = NOTHING_CHECKED.finding(REPLAY, f"nothing was replayed: {error}")
        replayed = Replayed([], as_table([finding]), {})
    by_subject = replayed.findings.group_by("subject").agg(pl.col("rule").unique().sort())
    rules: Mapping[str, list[str]] = dict(by_subject.rows())
    rows = (
        {
            "id": (name := run.scenario.id),
            "outcomes": list(run.scenario.outcomes),
            "requests": run.scenario.requests,
            "verdict": verdict_of(name, rules, replayed.doubts),
            "rules": rules.get(name, []),
            "doubt": replayed.doubts.get(name),
            "behaviour": run.told,
        }
        for run in replayed.runs
    )
    io.publish(ReplayVerdicts, ReplayVerdicts.of(rows))
    io.publish(REPLAY_FINDINGS, replayed.findings)


def _replayed(io: StepIO, command: Command) -> Replayed:
    # Only a source with a command needs the server.
    from substrate_pipeline.replay.running import run_all

    if not (scenarios := from_rows(io.read(ReplayScenarios))):
        raise InputError("no call is stored, so there is no scenario")
    chain = stored_chain(io) if need(io, ChainFile).file else None
    return judge_runs(run_all(command, scenarios), chain, scenarios)


def _command_of(subject: Subject) -> Command | None:
    source = subject.source
    if not source.replay:
        return None
    folder = subject.config.folder
    return Command(source.replay, folder, source.replay_timeout_seconds, source.replay_answer)


def could_not_replay(place: Readable) -> bool:
    """Return whether the source has a command, and no scenario could be run through it."""
    return REPLAY in place.read(REPLAY_FINDINGS)["subject"]


REPLAY_SCENARIOS = Step(
    outputs=(ReplayScenarios, DAILY_PATHS, SharedRequests),
    inputs=(CallFixtures, Reading),
    version=1,
    function=_collect,
    settings=DecisionSettings.of,
)
REPLAY_VERDICTS = Step(
    outputs=(ReplayVerdicts, REPLAY_FINDINGS),
    inputs=(ReplayScenarios, DispatchChain, ChainFile),
    version=1,
    function=_replay,
    settings=_command_of,
    # The code may be anywhere, in any language, so nothing short of running it shows a change.
    outside_changed=lambda _, command: command is not None,
)
