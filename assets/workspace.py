"""The one resource, and the partitions of each lane."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import dagster as dg

from substrate_pipeline.project import Project
from substrate_pipeline.results.history import Lane

AS_OF_TAG = "substrate/as_of"
PARTITIONS: dict[Lane, dg.DynamicPartitionsDefinition] = {
    "source": dg.DynamicPartitionsDefinition(name="sources"),
    "plan": dg.DynamicPartitionsDefinition(name="plans"),
}


class Workspace(dg.ConfigurableResource):  # type: ignore[type-arg]
    """Where the store and the config are. With no config, the store's last inputs are used."""

    store: str | None = None
    config_file: str | None = None

    def project(self) -> Project:
        """Return the project, read afresh so that an edit needs no restart."""
        store, config = (Path(path) if path else None for path in (self.store, self.config_file))
        return Project.open(store, config, resume=True)


def as_of(context: dg.AssetExecutionContext) -> datetime:
    """Return the time that the run was told to judge at, or now."""
    pretended = context.run.tags.get(AS_OF_TAG)
    return datetime.fromisoformat(pretended) if pretended else datetime.now(UTC)


def register(instance: dg.DagsterInstance, lane: Lane, names: Sequence[str]) -> None:
    """Add a partition for each source or plan that Dagster does not know yet."""
    instance.add_dynamic_partitions(str(PARTITIONS[lane].name), names)
