"""Dagster's records in memory. Writing them to SQLite takes over half of a small run."""

from functools import cache


def instance_in_memory():
    import dagster as dg

    _read_migrations_once()
    return dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}})


def keep_dagsters_records_in_memory(monkeypatch):
    """Give each `substrate run` in this process an empty instance in place of its store's."""
    from substrate_assets.launch import instance

    monkeypatch.setattr(instance, "_create_databases", lambda *_: None)
    monkeypatch.setattr(instance, "_instance_in", lambda _: instance_in_memory())


@cache
def _read_migrations_once():
    """Alembic would load Dagster's migration scripts again for every database."""
    from alembic.script import ScriptDirectory

    ScriptDirectory.from_config = staticmethod(cache(ScriptDirectory.from_config))
