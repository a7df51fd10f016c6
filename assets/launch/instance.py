"""Opens the Dagster instance that belongs to a store: on SQLite, or on a cluster's servers.

Celery and the servers' drivers are imported only once the config has asked for a cluster.
"""

import math
import os
import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import dagster as dg
import sqlalchemy
import yaml

from substrate_pipeline.base.errors import InputError, StoreError
from substrate_pipeline.base.hashes import hash_of
from substrate_pipeline.config import Cluster
from substrate_pipeline.pipeline.lanes import open_for_writing
from substrate_pipeline.project import Project
from substrate_pipeline.store.atomic import replace_file

if TYPE_CHECKING:
    from dagster_celery.launcher import CeleryRunLauncher

_HEADER = "# Written by Substrate on every start. To use settings of your own, set DAGSTER_HOME.\n"
_EMBEDDED = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    # The UI shows every event of a run, so only its failures need to be printed.
    "python_logs": {"python_log_level": "WARNING"},
    "compute_logs": {
        "module": "dagster._core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    },
    "concurrency": {"runs": {"max_concurrent_runs": 2}},
    "run_monitoring": {"enabled": True, "max_runtime_seconds": 21600},
    "retention": {"sensor": {"purge_after_days": {"skipped": 1}}},
}
# `dagster.yaml` names these variables, so that no password is written to the store.
_POSTGRES_ENV = "SUBSTRATE_POSTGRES_URL"
_REDIS_ENV = "SUBSTRATE_REDIS_URL"
_SCHEMES = {
    "postgres": ("postgresql", "postgres", "postgresql+psycopg2"),
    "redis": ("redis", "rediss"),
}
_CONNECT_SECONDS = 5


def dagster_home(project: Project) -> Path:
    """Return the instance's folder: `DAGSTER_HOME` if that is set, or else one in the store."""
    if chosen := os.environ.get("DAGSTER_HOME"):
        return Path(chosen).expanduser().resolve()
    return project.store.root / "dagster"


def owns_instance(project: Project) -> bool:
    """Return whether the instance is in the store, and so is used by Substrate alone."""
    return dagster_home(project).is_relative_to(project.store.root)


def open_instance(project: Project) -> dg.DagsterInstance:
    """Open the instance, after writing its settings unless they are the user's own."""
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    home, cluster = dagster_home(project), project.config.cluster
    # A migration may rewrite Dagster's files, and must reach partitions that no run is due for.
    open_for_writing(project.store)
    if cluster:
        _reach_servers(cluster)
    settings = (_HEADER + yaml.safe_dump(_EMBEDDED | _cluster_settings(project))).encode()
    with project.store.state.lock("instance"):
        if not (cluster or (home / "history").exists() or os.environ.get("DAGSTER_HOME")):
            _create_databases(home, settings)
        if home == project.store.root / "dagster" or not (home / "dagster.yaml").exists():
            replace_file(home / "dagster.yaml", settings)
        return _instance_in(home)


def child_environment(project: Project) -> dict[str, str]:
    """Return the variables under which another process finds this instance and these inputs."""
    # Without SUBSTRATE_CONFIG, the definitions audit the inputs that the store remembers.
    inherited = {name: value for name, value in os.environ.items() if name != "SUBSTRATE_CONFIG"}
    return inherited | {
        "DAGSTER_HOME": str(dagster_home(project)),
        "SUBSTRATE_STORE": str(project.store.root),
        "PYTHONWARNINGS": "ignore",
    }


def celery_launcher(project: Project, instance: dg.DagsterInstance) -> "CeleryRunLauncher":
    """Return the instance's launcher, and refuse one that would not send runs to the workers."""
    from dagster_celery.launcher import CeleryRunLauncher

    if not isinstance(launcher := instance.run_launcher, CeleryRunLauncher):
        problem = "[cluster] needs the CeleryRunLauncher; name it here, or unset DAGSTER_HOME"
        raise InputError(problem, dagster_home(project) / "dagster.yaml")
    return launcher


def first_cause(error: BaseException) -> str:
    """Return the first line of the error that began a chain, which is the driver's own."""
    while error.__cause__:
        error = error.__cause__
    return str(error).strip().partition("\n")[0]


def _instance_in(home: Path) -> dg.DagsterInstance:
    # Despite its name, this reads the folder's `dagster.yaml` and deletes nothing.
    return dg.DagsterInstance.local_temp(str(home))


def _create_databases(home: Path, settings: bytes) -> None:
    """Create the SQLite files elsewhere and move them in: Dagster cannot open half-made ones."""
    draft = home.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    replace_file(draft / "dagster.yaml", settings)
    with _instance_in(draft) as instance:
        instance.get_run_records(limit=1)
        instance.get_asset_keys(limit=1)
    # A store that was on a cluster has a folder there already, with no history in it.
    shutil.rmtree(home, ignore_errors=True)
    draft.rename(home)


def _cluster_settings(project: Project) -> dict[str, Any]:
    if not (cluster := project.config.cluster):
        return {}
    timeout_seconds = math.ceil(cluster.timeout_minutes * 60)
    return {
        "storage": {"postgres": {"postgres_url": {"env": _POSTGRES_ENV}}},
        # A task is a whole run: most steps take less time than sending one to a worker would.
        "run_launcher": {
            "module": "dagster_celery.launcher",
            "class": "CeleryRunLauncher",
            "config": {
                "broker": {"env": _REDIS_ENV},
                "backend": {"env": _REDIS_ENV},
                # A worker serves one store, and several stores may share a broker.
                "default_queue": f"substrate-{hash_of(str(project.store.root))[:12]}",
            },
        },
        "concurrency": {"runs": {"max_concurrent_runs": cluster.parallel}},
        # At the default of 5 s, workers would spend most of their time waiting for short runs.
        "run_queue": {"dequeue_interval_seconds": 1},
        "run_monitoring": {
            "enabled": True,
            "start_timeout_seconds": timeout_seconds,
            "max_runtime_seconds": timeout_seconds,
        },
    }


def _reach_servers(cluster: Cluster) -> None:
    """Export both URLs, or say what is wrong; Dagster and Celery would retry at length."""
    if not all(map(find_spec, ("dagster_celery", "dagster_postgres", "redis"))):
        raise InputError('[cluster] needs its extra: pip install "substrate-pipeline[cluster]"')
    postgres = _url("postgres", cluster.postgres, cluster.postgres_env)
    # SQLAlchemy's default driver is not the one that Dagster installs.
    postgres = f"postgresql+psycopg2://{postgres.partition('://')[2]}"
    redis = with_certificate_check(_url("redis", cluster.redis, cluster.redis_env))
    for server, url, ping in (
        ("Postgres", postgres, _ping_postgres),
        ("Redis", redis, _ping_redis),
    ):
        try:
            ping(url)
        except Exception as error:
            address = urlsplit(url).netloc.rpartition("@")[2]
            raise StoreError(f"cannot use {server} at {address}: {first_cause(error)}") from None
    os.environ.update({_POSTGRES_ENV: postgres, _REDIS_ENV: redis})


def with_certificate_check(url: str) -> str:
    """Return a Redis URL that says whether to check certificates, as Celery demands for TLS."""
    if urlsplit(url).scheme != "rediss" or "ssl_cert_reqs=" in url:
        return url
    return f"{url}{'&' if '?' in url else '?'}ssl_cert_reqs=required"


def _url(server: str, written: str | None, variable: str | None) -> str:
    url = written or os.environ.get(variable or "", "")
    if variable and not url:
        raise InputError(f"cluster.{server}_env: the environment variable it names is not set")
    if not _is_url(url, _SCHEMES[server]):
        raise InputError(
            f"{variable or f'cluster.{server}'}: not a URL such as {_SCHEMES[server][0]}://"
            "user:password@host:port/database, with the password percent-encoded"
        )
    return url


def _is_url(url: str, schemes: tuple[str, ...]) -> bool:
    try:
        parts = urlsplit(url)
        # After a stray @ or /, a driver would take part of the password for a host, and print it.
        is_unambiguous = url.count("@") == parts.netloc.count("@") <= 1
        return parts.scheme in schemes and "://" in url and parts.port != 0 and is_unambiguous
    except ValueError:
        return False


def _ping_postgres(url: str) -> None:
    limits = {"connect_timeout": _CONNECT_SECONDS}
    sqlalchemy.create_engine(
        url, poolclass=sqlalchemy.NullPool, connect_args=limits
    ).connect().close()


def _ping_redis(url: str) -> None:
    from redis import Redis

    limits = {"socket_connect_timeout": _CONNECT_SECONDS, "socket_timeout": _CONNECT_SECONDS}
    with Redis.from_url(url, **limits) as client:
        client.ping()
