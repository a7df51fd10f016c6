"""A cluster's Postgres and Redis: where they are, and whether they answer."""

import os
from importlib.util import find_spec
from urllib.parse import urlsplit

import sqlalchemy

from substrate_pipeline.config import Cluster
from substrate_pipeline.errors import InputError, StoreError

# `dagster.yaml` names these variables, so that no password is written to the store.
POSTGRES_ENV = "SUBSTRATE_POSTGRES_URL"
REDIS_ENV = "SUBSTRATE_REDIS_URL"
_SCHEMES = {
    "postgres": ("postgresql", "postgres", "postgresql+psycopg2"),
    "redis": ("redis", "rediss"),
}
_CONNECT_SECONDS = 5


def reach_servers(cluster: Cluster) -> None:
    """Export both URLs, or say what is wrong; Dagster and Celery would retry at length."""
    if not all(map(find_spec, ("dagster_celery", "dagster_postgres", "redis"))):
        raise InputError('[cluster] needs its extra: pip install "substrate-pipeline[cluster]"')
    postgres = _url("postgres", cluster.postgres, cluster.postgres_env)
    # SQLAlchemy's default driver is not the one that Dagster installs.
    postgres = f"postgresql+psycopg2://{postgres.partition('://')[2]}"
    redis = _url("redis", cluster.redis, cluster.redis_env)
    for server, url, ping in (
        ("Postgres", postgres, _ping_postgres),
        ("Redis", redis, _ping_redis),
    ):
        try:
            ping(url)
        except Exception as error:
            address = urlsplit(url).netloc.rpartition("@")[2]
            raise StoreError(f"cannot use {server} at {address}: {first_cause(error)}") from None
    os.environ.update({POSTGRES_ENV: postgres, REDIS_ENV: redis})


def first_cause(error: BaseException) -> str:
    """The driver's own words, on one line."""
    while error.__cause__:
        error = error.__cause__
    return str(error).strip().partition("\n")[0]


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
