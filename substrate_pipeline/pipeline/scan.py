"""Scanning the inputs: which sources and plans there are, and which need a run."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from pydantic import Field

from substrate_pipeline.errors import InputError, StoreError
from substrate_pipeline.findings.waivers import Waiver
from substrate_pipeline.pipeline.lanes import GRAPHS, subject_of, unfinished
from substrate_pipeline.pipeline.receipts import outdated_steps
from substrate_pipeline.project import Project, plans_of
from substrate_pipeline.records import Moment, Record
from substrate_pipeline.results.history import Lane
from substrate_pipeline.store.store import Store

_SAVED_AS = "look"  # The name that stores have it under.
# A day, less some slack for an early start or a change of clocks.
NIGHT = timedelta(hours=22)


@dataclass(frozen=True)
class Scan:
    """The names of a lane's sources or plans, and those of them that need a run."""

    names: list[str]
    due: list[str] = field(default_factory=list)


class LastScan(Record):
    """What a report needs to know of the inputs, as they were last scanned."""

    at: Moment
    """When all of them were last scanned."""
    tonight: list[Moment] = Field([])
    """The first scan of each hour within `NIGHT` of that one, oldest first."""
    folder: str
    names: dict[Lane, list[str]] = Field({"source": [], "plan": []})
    plans: str | None = None
    """The plans folder."""
    newest: dict[str, list[str]] = Field({})
    """The plans of each of its two latest versions."""
    gone: dict[str, Moment] = Field({})
    """Each plan that has left that folder, and when that was first seen."""
    gone_sources: dict[str, Moment] = Field({})
    """The same, for the sources that have left the config."""
    waivers: list[Waiver] = Field([])
    problem: tuple[str, str | None] | None = None
    """Why the config, the waivers or the plans folder cannot be read, and which file that is."""


def scan(project: Project, lane: Lane, as_of: datetime) -> Scan:
    """List a lane's sources or plans. One is due if any of its steps is outdated."""
    config = project.config  # If it is broken, neither lane can be scanned.
    names = list(config.sources if lane == "source" else _plans(project)[0])
    return Scan(names, [name for name in names if _is_due(project, lane, name, as_of)])


def last_scan(store: Store) -> LastScan | None:
    """Return what `record_scan` last saved."""
    saved = store.state.load(_SAVED_AS)
    return None if saved is None else LastScan.model_validate(saved)


def record_scan(project: Project, at: datetime | None) -> None:
    """Save what a report needs to know of the inputs. `at` is given if all were scanned."""
    project.store.create()
    with project.store.state.lock(_SAVED_AS):
        now, folder = at or datetime.now(UTC), project.inputs.folder
        last = last_scan(project.store) or LastScan(at=now, folder=folder)
        known = dict(last) | {"at": at or last.at, "folder": folder}
        if at:
            tonight = [each for each in last.tonight if at - NIGHT < each <= at]
            is_new_hour = not tonight or at - tonight[-1] >= timedelta(hours=1)
            known["tonight"] = [*tonight, at] if is_new_hour else tonight
        try:
            known["waivers"] = list(project.waivers)
            plans, known["newest"], problem = _plans(project)
            known["names"] = {"source": list(project.config.sources), "plan": list(plans)}
            known["plans"] = str(project.config.plans)
            since = dict.fromkeys(last.names["plan"], now) | last.gone
            is_same_folder = known["plans"] == last.plans
            known["gone"] = {n: at for n, at in since.items() if is_same_folder and n not in plans}
            since = dict.fromkeys(last.names["source"], now) | last.gone_sources
            known["gone_sources"] = {
                name: at for name, at in since.items() if name not in project.config.sources
            }
        except InputError as error:
            problem = error
        known["problem"] = problem and (problem.problem, problem.file)
        project.store.state.save(_SAVED_AS, LastScan(**known).as_json())


def _plans(project: Project) -> tuple[list[str], dict[str, list[str]], InputError | None]:
    """Return all plans, those of each of the two latest versions, and why there are none."""
    try:
        versions = plans_of(project.config).by_version()
    except InputError as error:
        return [], {}, error
    names = sorted({name for each in versions.values() for name in each})
    return names, dict(list(versions.items())[-2:]), None


def _is_due(project: Project, lane: Lane, name: str, as_of: datetime) -> bool:
    partition, subject = project.partition(lane, name), subject_of(project, name)
    try:
        return bool(unfinished(partition)) or any(
            outdated_steps(GRAPHS[lane], partition, subject, as_of)
        )
    except (StoreError, OSError):
        # Its own run names the problem, and stops nothing else.
        return True
