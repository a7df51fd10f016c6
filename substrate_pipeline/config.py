"""`substrate.toml`. Its paths are relative to the folder that it is in."""

import re
import tomllib
from contextlib import suppress
from datetime import time
from pathlib import Path
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

import pydantic
from pydantic import Field

from substrate_pipeline.base.errors import InputError, did_you_mean
from substrate_pipeline.base.files import read_text, read_toml
from substrate_pipeline.base.settings import Settings, Several
from substrate_pipeline.calls.contracts import ModelContract, Provider
from substrate_pipeline.calls.formats import UserFormat
from substrate_pipeline.calls.prices import Price
from substrate_pipeline.findings.levels import WrittenLevels
from substrate_pipeline.logs.storage.finding import is_url, require_local
from substrate_pipeline.symptoms.own_checks import OwnCheck

CONFIG_NAME = "substrate.toml"


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"`{name}` is not a time zone such as UTC or Europe/Paris") from None
    return name


def _clock(value: Any) -> Any:
    return f"0{value}" if isinstance(value, str) and re.match(r"\d:", value) else value


class Source(Settings):
    """One service's logs."""

    logs: Several = Field(
        min_length=1, description="A file, folder or glob, local or `s3://`, or a list of them."
    )
    chain: Path | None = Field(
        None,
        description="The policy that its dispatcher should follow: a chain, or LiteLLM's config.",
    )
    finished: bool = Field(
        False,
        description="The logs are a recording: they never go stale, and no retry is still to come.",
    )
    provider: Provider | None = Field(None, description="Overrides the top-level `provider`.")
    request_key: str | None = Field(None, description="Overrides the top-level `request_key`.")
    tags: Several | None = Field(None, description="Overrides the top-level `tags`.")
    stale_after_hours: float | None = Field(
        None, ge=0, le=10**6, description="Overrides the top-level `stale_after_hours`."
    )
    replay: tuple[Annotated[str, Field(pattern=r"^[^\x00]*$")], ...] | None = Field(
        None,
        min_length=1,
        description="A command to [replay](../replay-your-code.md) in every run, as a list of "
        "words. It starts in the folder of this file.",
    )
    replay_timeout_seconds: float = Field(
        60, gt=0, le=86400, description="After this long, it is stopped in a scenario."
    )
    replay_answer: str | None = Field(None, description="What the stand-in's answers say to it.")

    @pydantic.field_validator("replay", mode="before")
    @classmethod
    def _is_a_list(cls, words: Any) -> Any:
        if isinstance(words, str):
            raise ValueError('give a list of words, as in ["python", "app/ask.py"]')
        return words


class Schedule(Settings):
    """When the nightly run starts."""

    at: Annotated[time, pydantic.BeforeValidator(_clock)] = Field(
        time(2), description="The time of the nightly run."
    )
    timezone: Annotated[str, pydantic.AfterValidator(_zone)] = Field(
        "UTC", description="Its zone, such as `Europe/Paris`."
    )
    cron: str | None = Field(None, description="A cron expression, to use in place of `at`.")
    enabled: bool = Field(True, description="Whether `substrate ui` runs it.")


def _is_a_name(variable: str) -> str:
    if "/" in variable:
        raise ValueError("give the name of an environment variable, not its value")
    return variable


_Variable = Annotated[str, pydantic.AfterValidator(_is_a_name)]


class Webhook(Settings):
    """Where alerts are posted."""

    url: str | None = Field(None, pattern="^https?://", description="Where to post.")
    url_env: _Variable | None = Field(
        None, description="Or the environment variable that holds it."
    )
    timeout_seconds: float = Field(10, gt=0, le=120, description="For each try.")
    retries: int = Field(2, ge=0, le=5, description="Further tries after a failure.")

    @pydantic.model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if (self.url is None) == (self.url_env is None):
            raise ValueError("give either `url` or `url_env`")
        return self


class Cluster(Settings):
    """The servers that workers share."""

    postgres: str | None = Field(None, description="The URL of Dagster's database.")
    postgres_env: _Variable | None = Field(
        None, description="Or the environment variable that holds it."
    )
    redis: str | None = Field(None, description="The URL of Celery's broker.")
    redis_env: _Variable | None = Field(
        None, description="Or the environment variable that holds it."
    )
    parallel: int = Field(
        16, ge=1, le=1000, description="The most sources and plans handed to the workers at once."
    )
    timeout_minutes: float = Field(
        360, gt=0, le=1440, description="A source or plan that takes longer is stopped, and fails."
    )

    @pydantic.model_validator(mode="after")
    def _has_one_address_each(self) -> Self:
        for server in ("postgres", "redis"):
            if (getattr(self, server) is None) == (getattr(self, f"{server}_env") is None):
                raise ValueError(f"give either `{server}` or `{server}_env`")
        return self


class Config(Settings):
    """The whole file."""

    store: Path | None = Field(
        None, description="Where results go. Default: `.substrate` in the working folder."
    )
    plans: Path | None = Field(
        None,
        description="The folder of `<version>/<plan>/` folders, or of `<version>/` folders with "
        "JSON or YAML files.",
    )
    profile: str | None = Field(
        None,
        description="How files are read and [compared](../gate-a-regenerated-file.md#profiles): "
        "`planexe`, `generic`, or a TOML file.",
    )
    git_versions: int | None = Field(
        None,
        ge=2,
        le=200,
        description="Take `plans` as one file or folder, and as its versions this many of the "
        "last commits that changed it.",
    )
    waivers: Path | None = Field(None, description="The file of accepted findings.")
    provider: Provider | None = Field(
        None, description="The API behind flat or OpenAI-shaped rows that name none."
    )
    request_key: str | None = Field(
        None, description="The key that links attempts; without attempt numbers, time orders them."
    )
    tags: Several = Field(
        (), description="Logged fields to keep as tags, such as `feature` or `metadata.tenant`."
    )
    open_days: int = Field(
        7,
        ge=1,
        le=36500,
        description="For how many days, counted back from the newest call, a finding stays open.",
    )
    pending_minutes: float = Field(
        10, ge=0, le=1440, description="How long a call may wait for its retry."
    )
    stale_after_hours: float = Field(
        26, ge=0, le=10**6, description="A source with no call this long is stale; 0 for never."
    )
    sources: dict[Annotated[str, Field(min_length=1)], Source] = Field(
        default_factory=dict, description="One table per service."
    )
    formats: dict[str, UserFormat] = Field(default_factory=dict, description="Your own layouts.")
    contracts: tuple[ModelContract, ...] = Field((), description="Additions to the contracts.")
    rules: WrittenLevels = Field(
        default_factory=dict, description="For any check's name, `error`, `warning` or `off`."
    )
    checks: tuple[OwnCheck, ...] = Field((), description="Checks of your own.")
    prices: tuple[Price, ...] = Field((), description="Prices of your own. A later one wins.")
    schedule: Schedule = Field(default_factory=Schedule, description="The nightly run.")
    webhook: Webhook | None = Field(None, description="Where alerts go.")
    cluster: Cluster | None = Field(None, description="Run on Celery workers.")
    _written: dict[str, Any] = pydantic.PrivateAttr(default_factory=dict)
    _folder: Path | None = None

    @property
    def folder(self) -> Path | None:
        """The folder that the file is in, if there is a file."""
        return self._folder

    def as_written(self, key: str) -> Any:
        """Return a top-level value as the file has it, which no release's defaults affect."""
        return self._written.get(key)

    def source(self, name: str) -> Source:
        """Return the source of this name. Raises InputError if there is none."""
        if name not in self.sources:
            raise InputError(f"no source is called `{name}`{did_you_mean(name, self.sources)}")
        return self.sources[name]

    def completed(self, source: Source) -> Source:
        """Return the source, with the top-level settings where it has none of its own."""
        shared = ("provider", "request_key", "tags", "stale_after_hours")
        unset = {name: getattr(self, name) for name in shared if getattr(source, name) is None}
        return source.model_copy(update=unset)

    def contracts_of(self, source: Source) -> tuple[ModelContract, ...]:
        """Return what the user has added to the contracts of a source's calls."""
        return (ModelContract(provider=source.provider), *self.contracts)


def find_config(given: Path | None) -> Path | None:
    """Return the config that was given, else the one in the working folder, if any."""
    return given or (Path(CONFIG_NAME) if Path(CONFIG_NAME).exists() else None)


def load_config(path: Path | None) -> Config:
    """Read a config, with its paths made relative to the working folder."""
    if path is None:
        return Config()
    config = Config.parse(written := read_toml(path), path)
    config._written = {key.lower(): value for key, value in written.items()}
    config._folder = path.parent

    def beside(relative: Path | str | None) -> Path | None:
        local = None if relative is None else require_local(Path(relative))
        return local and path.parent / local.expanduser()

    sources = {
        name: source.model_copy(
            update={
                "logs": tuple(p if is_url(p) else str(beside(p)) for p in source.logs),
                "chain": beside(source.chain),
            }
        )
        for name, source in config.sources.items()
    }
    folders = {name: beside(getattr(config, name)) for name in ("store", "plans", "waivers")}
    is_built_in = (config.profile or "generic").strip().lower() in ("planexe", "generic")
    profile = config.profile if is_built_in else str(beside(config.profile))
    return config.model_copy(update={"sources": sources, "profile": profile, **folders})


def usable_tables(path: Path) -> Config:
    """Return the schedule, the webhook and the cluster of a broken config, where each is sound."""
    tables: dict[str, Any] = {}
    with suppress(InputError):
        for section in re.split(r"^(?=[ \t]*\[)", read_text(path), flags=re.MULTILINE):
            with suppress(ValueError):
                tables |= {key.lower(): value for key, value in tomllib.loads(section).items()}
    usable = {}
    for key in tables.keys() & {"schedule", "webhook", "cluster"}:
        with suppress(InputError):
            usable[key] = getattr(Config.parse({key: tables[key]}, path), key)
    return Config().model_copy(update=usable)
