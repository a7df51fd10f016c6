"""`scenarios` and `replay`: production's scenarios, and a command's runs through them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from substrate_pipeline.base.errors import InputError, did_you_mean
from substrate_pipeline.base.files import path_text
from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.chain_file import load_chain
from substrate_pipeline.config import Config
from substrate_pipeline.findings.baseline import WaiverFiles
from substrate_pipeline.findings.levels import turned_off
from substrate_pipeline.pipeline.levels import levels_of
from substrate_pipeline.replay.exploring import unmet_scenarios
from substrate_pipeline.replay.judging import judge_runs
from substrate_pipeline.replay.result import result_fields
from substrate_pipeline.replay.running import run_all
from substrate_pipeline.replay.runs import Command
from substrate_pipeline.replay.scenarios import (
    ReplayScenarios,
    Scenario,
    from_rows,
    holds_scenarios,
    read_scenarios,
)
from substrate_pipeline.results.replay import ReplayResult


@dataclass(frozen=True)
class Production:
    """The scenarios of one source."""

    source: str | None
    """Its name, unless they come from a file of scenarios."""
    scenarios: list[Scenario]
    chain: Path | None = None
    """The chain that the config gives that source."""
    rejected_lines: int = 0


def production_of(inputs: Sequence[str], config: Config, as_of: datetime) -> Production:
    """Read logs, or one file of scenarios. Raises InputError if that gives no scenario."""
    if files := [path for path in map(Path, inputs) if holds_scenarios(path)]:
        if len(inputs) > 1:
            raise InputError("give a file of scenarios alone, with no other file", files[0])
        return Production(None, read_scenarios(files[0]))
    # A file of scenarios is replayed before every merge, and needs none of the readers.
    from substrate_pipeline.pipeline import verify
    from substrate_pipeline.pipeline.source.ingest import Reading
    from substrate_pipeline.pipeline.source.replay import REPLAY_SCENARIOS
    from substrate_pipeline.pipeline.steps import need

    subject = verify.logs_as_a_source(inputs, config, chain=None, finished=True, by=())
    with verify.in_memory(subject.name) as place:
        verify.read_logs(place, subject, as_of)
        reading = need(place, Reading)
        for problem in reading.problems:
            raise problem.error()
        verify.run_in_memory(place, subject, as_of, REPLAY_SCENARIOS)
        if not (scenarios := from_rows(place.read(ReplayScenarios))):
            raise InputError("no call was found, so there is no scenario", inputs[0])
    return Production(subject.name, scenarios, subject.source.chain, reading.lines.rejected)


def replay(
    production: Production,
    command: Command,
    config: Config,
    as_of: datetime,
    waiver_files: WaiverFiles,
    *,
    chain_file: Path | None,
    explore: bool,
    only: str | None,
    repeat: Callable[[str], str],
) -> ReplayResult:
    """Run a command through the scenarios, and judge it by a chain or else by production."""
    chain_file, levels = chain_file or production.chain, levels_of(config)
    chain, known = load_chain(chain_file) if chain_file else None, production.scenarios
    chosen = _chosen(known, chain, explore, only)
    replayed = judge_runs(run_all(command, chosen), chain, known)
    scope = {"source": production.source} if production.source else {}
    policy = waiver_files.policy([replayed.findings], scope, levels, as_of.date())
    fields = result_fields(replayed, policy.applied(replayed.findings), repeat)
    stale = policy.stale(lambda waiver: waiver.subject in {it.id for it in chosen})
    return ReplayResult.model_validate(
        fields
        | {"chain_file": chain_file and path_text(chain_file), "stale_waivers": stale}
        | {"rules_off": turned_off(levels)}
    )


def _chosen(
    known: list[Scenario], chain: Chain | None, explore: bool, only: str | None
) -> list[Scenario]:
    if only is None:
        return known + (unmet_scenarios(known, chain) if explore else [])
    by_id = {it.id: it for it in known}
    if only not in by_id:
        by_id |= {it.id: it for it in unmet_scenarios(known, chain)}
    if only not in by_id:
        raise InputError(f"no scenario has the id `{only}`{did_you_mean(only, by_id)}")
    return [by_id[only]]
