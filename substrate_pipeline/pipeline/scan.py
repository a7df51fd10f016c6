"""Scanning the inputs: which sources and plans there are, and which need a run."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import Field

from substrate_pipeline.base.errors import InputError, StoreError
from substrate_pipeline.base.records import Moment, Record
from substrate_pipeline.comparing.files import natural_order
from substrate_pipeline.comparing.rules import FILE_MISSING
from substrate_pipeline.findings.waivers import Waiver, read_waivers
from substrate_pipeline.pipeline.lanes import GRAPHS, subject_of, unfinished
from substrate_pipeline.pipeline.levels import levels_of
from substrate_pipeline.pipeline.plan.verdict import SavedPlanVerdict
from substrate_pipeline.pipeline.receipts import outdated_steps
from substrate_pipeline.project import Project, plans_of
from substrate_pipeline.results.history import Lane
from substrate_pipeline.store.partition import Partition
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
    last_versions: dict[str, str] = Field({})
    """The last version that had each plan."""
    gone: dict[str, Moment] = Field({})
    """Each plan that has left that folder, and when that was first seen."""
    gone_sources: dict[str, Moment] = Field({})
    """The same, for the sources that have left the config."""
    waivers: list[Waiver] = Field([])
    problem: tuple[str, str | None] | None = None
    """Why the config, the waivers or the plans folder cannot be read, and which file that is."""
    stopped: list[Lane] = Field([])
    """The lanes that cannot be audited because of that."""


def scan(project: Project, lane: Lane, as_of: datetime) -> Scan:
    """List a lane's sources or plans. One is due if any of its steps is outdated."""
    config = project.config  # If it is broken, neither lane can be scanned.
    names = list(config.sources if lane == "source" else _plans(project)[0])
    return Scan(names, [name for name in names if _is_due(project, lane, name, as_of)])


def last_scan(store: Store) -> LastScan | None:
    """Return what `record_scan` last saved."""
    return store.state.read(_SAVED_AS, LastScan)


def settings_problem(project: Project) -> InputError | None:
    """Return why the config or the waivers cannot be used, which stops every audit."""
    try:
        read_waivers(project.config.waivers)
        levels_of(project.config)
    except InputError as error:
        return error
    return None


def record_scan(project: Project, at: datetime | None) -> LastScan:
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
        problem, known["stopped"] = settings_problem(project), list(GRAPHS)
        if problem is None:
            listed, problem = _listed(project, last, now)
            known |= listed | {"stopped": ["plan"] if problem else []}
        known["problem"] = problem and (problem.problem, problem.file)
        project.store.state.save(_SAVED_AS, (saved := LastScan(**known)).as_json())
    return saved


def _listed(
    project: Project, last: LastScan, now: datetime
) -> tuple[dict[str, Any], InputError | None]:
    """Return the fields of `LastScan` that the inputs give, and why the plans cannot be listed."""
    sources, folder = list(project.config.sources), str(project.config.plans)
    versions, newest, problem = _plans(project)
    # Plans that cannot be listed have not left. Nor have those of another folder.
    is_blind = problem and folder == last.plans
    plans = last.names["plan"] if is_blind else list(versions)
    plans_before = (
        dict.fromkeys(last.names["plan"], now) | last.gone if folder == last.plans else {}
    )
    sources_before = dict.fromkeys(last.names["source"], now) | last.gone_sources
    return {
        "waivers": list(project.waivers),
        "names": {"source": sources, "plan": plans},
        "plans": folder,
        "newest": newest,
        "last_versions": last.last_versions if is_blind else versions,
        "gone": {name: at for name, at in plans_before.items() if name not in plans},
        "gone_sources": {name: at for name, at in sources_before.items() if name not in sources},
    }, problem


def _plans(project: Project) -> tuple[dict[str, str], dict[str, list[str]], InputError | None]:
    """Return each plan's last version, the plans of the two latest, and why there are none."""
    try:
        versions = plans_of(project.config).by_version()
    except InputError as error:
        return {}, {}, error
    last, newest = (
        last_scan(project.store),
        natural_order(max(versions, key=natural_order, default="")),
    )
    known = last.last_versions if last and last.plans == str(project.config.plans) else {}
    # If old versions are pruned, a plan that only they had is still missing from the newest.
    plans = {
        name: version
        for name, version in known.items()
        if version not in versions
        and natural_order(version) < newest
        and not is_retired(project.store, name)
    }
    plans |= {name: version for version, names in versions.items() for name in names}
    return dict(sorted(plans.items())), dict(list(versions.items())[-2:]), None


def is_retired(store: Store, plan: str) -> bool:
    """Return whether a waiver accepts that a plan is missing."""
    with suppress(StoreError):
        verdict = Partition(store, "plan", plan).load(SavedPlanVerdict)
        return verdict is not None and FILE_MISSING.name in verdict.waived_counts
    return False


def _is_due(project: Project, lane: Lane, name: str, as_of: datetime) -> bool:
    partition, subject = project.partition(lane, name), subject_of(project, name)
    try:
        return bool(unfinished(partition)) or any(
            outdated_steps(GRAPHS[lane], partition, subject, as_of)
        )
    except (StoreError, OSError):
        # Its own run names the problem, and stops nothing else.
        return True
