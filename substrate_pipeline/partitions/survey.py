"""Looking at the inputs: which sources and plans there are, and which need a run."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from substrate_pipeline.errors import InputError, StoreError
from substrate_pipeline.partitions.ingredients import waivers_digest
from substrate_pipeline.partitions.plan_verdict import PLAN_TABLES, plan_changed
from substrate_pipeline.partitions.snapshots import Verdict
from substrate_pipeline.partitions.source_verdict import SOURCE_TABLES, source_changed
from substrate_pipeline.plans.discovery import require_plans
from substrate_pipeline.project import Project
from substrate_pipeline.store.partition import Partition
from substrate_pipeline.store.store import Lane

_TABLES = {"source": SOURCE_TABLES, "plan": PLAN_TABLES}
_CLOCK_SKEW = timedelta(minutes=1)
_NO_LOOK: dict[str, Any] = {
    "names": {"source": [], "plan": []},
    "plans": None,
    "gone": {},
    "waivers": [],
}


@dataclass(frozen=True)
class Survey:
    names: list[str]
    due: list[str] = field(default_factory=list)


def survey(project: Project, lane: Lane, as_of: datetime) -> Survey:
    tests: dict[str, Callable[[Verdict], bool]]
    if lane == "source":
        sources = (project.partition(lane, name) for name in project.config.sources)
        tests = {source.name: partial(source_changed, project, source) for source in sources}
    else:
        plans, _ = plans_of(project)
        tests = {name: partial(plan_changed, folders=folders) for name, folders in plans.items()}
    due = [
        n for n, test in tests.items() if _is_due(project, project.partition(lane, n), test, as_of)
    ]
    return Survey(list(tests), due)


def plans_of(project: Project) -> tuple[dict[str, list[Path]], InputError | None]:
    try:
        return require_plans(project.config.plans) if project.config.plans else {}, None
    except InputError as error:
        return {}, error


def record_look(project: Project, at: datetime | None) -> None:
    """Keep what a report needs to know of the inputs. `at` is given if all were surveyed."""
    project.store.create()
    with project.store.state.lock("look"):
        now = at or datetime.now(UTC)
        last = project.store.state.load("look") or _NO_LOOK | {"at": now}
        look = last | {"at": at or last["at"], "folder": project.inputs.folder}
        try:
            look["waivers"] = [waiver.model_dump(mode="json") for waiver in project.waivers]
            plans, problem = plans_of(project)
            look["names"] = {"source": list(project.config.sources), "plan": list(plans)}
            look["plans"] = str(project.config.plans)
            look["gone"] = _gone(last, plans, now) if look["plans"] == last["plans"] else {}
        except InputError as error:
            problem = error
        project.store.state.save(
            "look", look | {"problem": problem and (problem.problem, problem.file)}
        )


def _gone(last: dict[str, Any], plans: Collection[str], now: datetime) -> dict[str, Any]:
    """Each plan that has left the folder, and when that was first seen."""
    since = dict.fromkeys(last["names"]["plan"], now) | last["gone"]
    return {name: at for name, at in since.items() if name not in plans}


def mark_unfinished(partition: Partition, problem: str | None = None) -> None:
    """Until a verdict is recorded, the last one is not shown as current."""
    partition.state.save("unfinished", {"problem": problem})


def _is_due(
    project: Project, partition: Partition, has_changed: Callable[[Verdict], bool], as_of: datetime
) -> bool:
    try:
        verdict = partition.state.load("verdict")
        if verdict is None or partition.state.load("unfinished") is not None:
            return True
        waivers = project.waivers.within(partition.scope, verdict["fired"])
        return bool(
            (verdict["due_at"] and datetime.fromisoformat(verdict["due_at"]) <= as_of)
            or datetime.fromisoformat(verdict["at"]) > as_of + _CLOCK_SKEW
            or verdict["ingredients"]["waivers"] != waivers_digest(waivers)
            or verdict["stored"] != partition.signature(_TABLES[partition.lane])
            or has_changed(verdict)
        )
    except (StoreError, OSError):
        # Its own run names the problem, and stops nothing else.
        return True
