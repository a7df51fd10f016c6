"""What is to be audited, and where results go: the config, with the last run's flags over it."""

from dataclasses import asdict, dataclass, field, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

from substrate_pipeline.base.errors import InputError, did_you_mean
from substrate_pipeline.comparing.trees import ShallowCloneError
from substrate_pipeline.config import Config, Source, find_config, load_config, usable_tables
from substrate_pipeline.findings.waivers import Policy, Waivers, read_waivers
from substrate_pipeline.logs.storage.finding import is_url, source_name
from substrate_pipeline.plans.discovery import Choice
from substrate_pipeline.plans.versions import Plans
from substrate_pipeline.results.history import Lane
from substrate_pipeline.store.partition import Partition
from substrate_pipeline.store.store import Store

DEFAULT_STORE = Path(".substrate")


@dataclass(frozen=True)
class Inputs:
    """Absolute paths, kept in the store so that the UI and the schedule audit the same files."""

    folder: str
    config: str | None = None
    logs: dict[str, str] = field(default_factory=dict)
    chain: str | None = None
    plans: str | None = None
    waivers: str | None = None
    finished: bool = False

    def moved(self, old: Path, new: Path) -> "Inputs":
        """Return the inputs of a project whose folder was moved or copied along with its store."""

        def follow(path: Any) -> Any:
            is_inside = isinstance(path, str) and Path(path).is_relative_to(old)
            return str(new / Path(path).relative_to(old)) if is_inside else path

        # A store that was moved alone still audits the same files.
        if not any(
            Path(follow(p)).exists() for p in (self.config, self.plans, *self.logs.values()) if p
        ):
            return self
        paths = {name: follow(path) for name, path in asdict(self).items() if name != "logs"}
        return Inputs(**paths, logs={name: follow(path) for name, path in self.logs.items()})


@dataclass(frozen=True, kw_only=True)
class _SavedInputs(Inputs):
    store: str


def named_logs(arguments: list[str]) -> dict[str, str]:
    """Return each `--logs PATH` or `--logs NAME=PATH`, by the name of its source."""
    logs: dict[str, str] = {}
    for argument in arguments:
        name, is_named, path = argument.partition("=")
        if not is_named or not name or "/" in name or Path(argument).exists():
            name, path = source_name(argument), argument
        name = name.encode(errors="replace").decode() or "logs"
        if name in logs:
            raise InputError(f"two sources are called `{name}`; name them as --logs NAME=PATH")
        logs[name] = path if is_url(path) else str(Path(path).expanduser().absolute())
    return logs


def plans_of(config: Config) -> Plans:
    """Return the config's plans. Raises InputError if its profile cannot be read."""
    return Plans(config.plans, Choice.of(config.profile), config.git_versions)


class Project:
    """A store, with the inputs that are audited into it."""

    def __init__(self, store: Store, inputs: Inputs) -> None:
        self.store, self.inputs = store, inputs

    @classmethod
    def open(
        cls,
        store: Path | None = None,
        config: Path | None = None,
        *,
        logs: dict[str, str] | None = None,
        chain: Path | None = None,
        plans: Path | None = None,
        waivers: Path | None = None,
        finished: bool = False,
        resume: bool = False,
    ) -> "Project":
        """Return the project of these inputs.

        If none is given, or with `resume`, the store's last inputs fill in the rest.
        """
        found = None if resume and store else find_config(config)
        opened = Store(store or load_config(found).store or DEFAULT_STORE)
        saved = opened.state.read("inputs", _SavedInputs)
        flags = {"chain": chain, "plans": plans, "waivers": waivers}
        given: dict[str, Any] = {name: _absolute(path) for name, path in flags.items() if path}
        given |= {"logs": logs} if logs else {}
        given |= {"finished": True} if finished else {}
        if saved and not config and (resume or not (found or logs or plans)):
            beside = Path((last := asdict(saved)).pop("store")).parent
            return cls(opened, replace(Inputs(**last).moved(beside, opened.root.parent), **given))
        return cls(opened, Inputs(str(Path.cwd()), _absolute(find_config(config)), **given))

    def remember(self) -> None:
        """Save the inputs in the store, for the UI and later commands."""
        self.store.create()
        self.store.state.save("inputs", asdict(self.inputs) | {"store": self.store.root})

    @cached_property
    def config(self) -> Config:
        """The config, with the flags over it."""
        inputs = self.inputs
        config = load_config(Path(inputs.config) if inputs.config else None)
        sources = config.sources
        if inputs.logs:
            sources = {
                name: sources.get(name, Source(logs=(path,))).model_copy(update={"logs": (path,)})
                for name, path in inputs.logs.items()
            }
        given: dict[str, Any] = {"chain": Path(inputs.chain)} if inputs.chain else {}
        given |= {"finished": True} if inputs.finished else {}
        flags = {"plans": inputs.plans, "waivers": inputs.waivers}
        sources = {n: config.completed(s.model_copy(update=given)) for n, s in sources.items()}
        paths = {name: Path(path) for name, path in flags.items() if path}
        return config.model_copy(update={"sources": sources, **paths})

    @property
    def config_to_report_with(self) -> Config:
        """The config, or if that is broken, as much of it as it takes to say so."""
        try:
            return self.config
        except InputError:
            return usable_tables(Path(self.inputs.config or ""))

    @cached_property
    def waivers(self) -> Waivers:
        """The waivers that the config or the flag names."""
        return read_waivers(self.config.waivers)

    def require_inputs(self, plan: str | None = None) -> None:
        """Refuse, before anything is written, a project that no run could make sense of."""
        if not (self.config.sources or self.config.plans):
            raise InputError("nothing to audit: give --logs or --plans, or see `substrate init`")
        read_waivers(self.config.waivers)
        Choice.of(self.config.profile)
        try:
            if self.config.git_versions:
                plans_of(self.config).names()
        except InputError as error:
            # Any other fault of the plans is a finding, so that the sources are still audited.
            if isinstance(error, ShallowCloneError):
                raise
        if plan and plan not in (plans := plans_of(self.config).names()):
            raise InputError(f"no plan is called `{plan}`{did_you_mean(plan, plans)}")

    def policy(self, partition: Partition, today: date) -> Policy:
        """Return the `[rules]` and the waivers for one source or plan."""
        return Policy(self.config.rules, self.waivers.within(partition.scope), today)

    def partition(self, lane: Lane, name: str) -> Partition:
        """Return one source's or plan's share of the store."""
        return Partition(self.store, lane, name)


def _absolute(path: Path | None) -> str | None:
    return None if path is None else str(path.expanduser().absolute())
