"""The one resource, and the partitions of each lane."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import dagster as dg

from substrate_pipeline.errors import InputError, StoreError
from substrate_pipeline.files import describe_os_error
from substrate_pipeline.partitions.survey import mark_unfinished
from substrate_pipeline.project import Project
from substrate_pipeline.store.partition import Partition
from substrate_pipeline.store.store import Lane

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
        """Read afresh, so that an edit needs no restart."""
        store, config = (Path(path) if path else None for path in (self.store, self.config_file))
        return Project.open(store, config, resume=True)

    @contextmanager
    def step(
        self, context: dg.AssetExecutionContext, lane: Lane
    ) -> Iterator[tuple[Project, Partition]]:
        """Hold the partition's lock. If the step fails, reports say so until a run succeeds."""
        project = self.project()
        with project.partition(lane, context.partition_key).locked() as partition:
            try:
                yield project, partition
            except Exception as error:
                problem = _describe(error)
                mark_unfinished(partition, problem)
                if isinstance(error, InputError | StoreError | OSError):
                    raise dg.Failure(problem) from None
                raise


def _describe(error: BaseException) -> str:
    if isinstance(error, OSError):
        return str(InputError(describe_os_error(error), error.filename))
    known = isinstance(error, InputError | StoreError | dg.Failure)
    return str(error) if known else f"{type(error).__name__}: {str(error).strip()[:300]}"


def as_of(context: dg.AssetExecutionContext) -> datetime:
    pretended = context.run.tags.get(AS_OF_TAG)
    return datetime.fromisoformat(pretended) if pretended else datetime.now(UTC)


def register(instance: dg.DagsterInstance, lane: Lane, names: Sequence[str]) -> None:
    key = str(PARTITIONS[lane].name)
    known = set(instance.get_dynamic_partitions(key))
    if new := [name for name in names if name not in known]:
        instance.add_dynamic_partitions(key, new)
