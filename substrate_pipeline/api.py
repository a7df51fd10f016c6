"""The Python API. Each function imports what it needs when called, as the commands do."""

from collections.abc import Iterable
from datetime import UTC, datetime
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dagster import Definitions

AnyPath = str | PathLike[str]


def verify_logs(
    logs: AnyPath | Iterable[AnyPath],
    *,
    chain: AnyPath | None = None,
    config: AnyPath | None = None,
    waivers: AnyPath | None = None,
    as_of: datetime | None = None,
    finished: bool = False,
    by: str | Iterable[str] | None = None,
    since: str | None = None,
    until: str | None = None,
) -> dict[str, Any]:
    """Check logs as `substrate verify` does, and return the object that `--json` prints.

    `logs` is a file, folder or glob, local or `s3://`, or several.
    No config is read unless one is given. `as_of` stands for now, and is UTC if it has no zone.
    With `finished`, no retry is waited for. `by`, `since` and `until` are as those options.
    Raises `InputError` if nothing can be read.
    """
    from substrate_pipeline.config import load_config
    from substrate_pipeline.findings.baseline import WaiverFiles
    from substrate_pipeline.pipeline.source.narrowing import Window
    from substrate_pipeline.pipeline.verify import verify

    patterns = [fspath(log) for log in ([logs] if isinstance(logs, str | PathLike) else logs)]
    settings = load_config(_path(config))
    waiver_files = WaiverFiles(_path(waivers) or settings.waivers)
    result = verify(
        *(patterns, settings, _utc(as_of), waiver_files, _path(chain)),
        finished=finished,
        by=[by] if isinstance(by, str) else list(by or ()),
        window=Window.of(since, until),
    )
    return result.as_json()


def audit_pair(
    prior: AnyPath | None,
    current: AnyPath,
    *,
    digest: AnyPath | None = None,
    waivers: AnyPath | None = None,
    as_of: datetime | None = None,
    config: AnyPath | None = None,
) -> dict[str, Any]:
    """Audit two versions of a plan as `substrate audit` does, and return what `--json` prints.

    Each is a `parameters.json`, or its folder, which brings its sibling files.
    Raises `InputError` if either cannot be read.
    """
    from substrate_pipeline.findings.baseline import WaiverFiles
    from substrate_pipeline.pipeline.audit import audit, waivers_and_levels

    waivers_file, levels = waivers_and_levels(_path(config), _path(waivers))
    pair, today = (_path(prior), Path(current), _path(digest)), _utc(as_of).date()
    return audit(*pair, WaiverFiles(waivers_file), today, levels).as_json()


def compare(
    old: AnyPath,
    new: AnyPath,
    *,
    key: str | Iterable[str] = (),
    noise: AnyPath | Iterable[AnyPath] = (),
    truth: AnyPath | None = None,
    profile: AnyPath | None = None,
    source: AnyPath | None = None,
    waivers: AnyPath | None = None,
    config: AnyPath | None = None,
) -> dict[str, Any]:
    """Compare two versions as `substrate compare` does, and return what `--json` prints.

    They are two tables, two JSON or YAML files, two plan folders, or two folders of those. Each
    may be `REV:path` in git. `noise` is one or more second runs of the old version. For tables,
    `key` names the fields that pair rows, and `truth` has right values. `profile` is `planexe`,
    `generic` or a TOML file, and `source` is the text that both were made from.
    Raises `InputError` if nothing can be compared.
    """
    from substrate_pipeline.pipeline.compare import compare as compare_versions

    return compare_versions(
        fspath(old),
        fspath(new),
        _utc(None).date(),
        key=[key] if isinstance(key, str) else list(key),
        noise=[fspath(it) for it in ([noise] if isinstance(noise, str | PathLike) else noise)],
        truth=None if truth is None else fspath(truth),
        profile=None if profile is None else fspath(profile),
        source=_path(source),
        waivers=_path(waivers),
        config=_path(config),
    ).as_json()


def dagster_definitions(config: AnyPath, *, store: AnyPath | None = None) -> "Definitions":
    """Substrate's assets, checks, jobs, schedules and sensor, for `Definitions.merge`.

    They use the resource key `substrate`, and read `config` afresh in every step.
    """
    from substrate_assets.build_definitions import build_definitions
    from substrate_assets.workspace import Workspace
    from substrate_pipeline.project import Project

    root = Project.open(_path(store), Path(config)).store.root
    return build_definitions(Workspace(store=str(root), config_file=str(Path(config).absolute())))


def _path(path: AnyPath | None) -> Path | None:
    from substrate_pipeline.logs.storage.finding import require_local

    return None if path is None else require_local(Path(path))


def _utc(moment: datetime | None) -> datetime:
    moment = moment or datetime.now(UTC)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
