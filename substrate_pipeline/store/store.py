"""The store: a folder of tables, the state kept beside them, and its format."""

from collections.abc import Hashable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import orjson
import pydantic
from filelock import FileLock

from substrate_pipeline.base.errors import StoreError
from substrate_pipeline.store.atomic import replace_file

FORMAT = 3
T = TypeVar("T")


class State:
    """A folder of small JSON files, each replaced atomically."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, name: str) -> Path:
        """Return the file that holds the value of this name."""
        return self.folder / f"{name}.json"

    def load(self, name: str) -> Any:
        """Return a saved value, or None if it was never saved."""
        try:
            return orjson.loads(self.path(name).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except orjson.JSONDecodeError:
            raise damaged(self.path(name)) from None

    def read(self, name: str, kind: type[T]) -> T | None:
        """Return a saved value, or None. Raises StoreError if it is not of this kind."""
        try:
            saved = self.load(name)
            return None if saved is None else _adapter(cast(Hashable, kind)).validate_python(saved)
        except pydantic.ValidationError:
            raise damaged(self.path(name)) from None

    def save(self, name: str, value: Any) -> None:
        """Save a value in place of any that had this name."""
        replace_file(self.path(name), orjson.dumps(value, str))

    def forget(self, name: str) -> None:
        """Delete a saved value, if there is one."""
        self.path(name).unlink(missing_ok=True)

    def lock(self, name: str) -> FileLock:
        """Return a lock that all processes share. The system releases it if its holder dies."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / f"{name}.lock")


@cache
def _adapter(kind: Any) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(kind)


def damaged(path: Path) -> StoreError:
    """Return the error for a file of state that cannot be understood."""
    return StoreError(f"{path.resolve()}: damaged. Restore it from a backup, or delete it")


class Store:
    """A store's folder. Opening one writes nothing, and refuses one that a later release wrote."""

    def __init__(self, root: Path, files: Path | None = None) -> None:
        self.root = root.resolve()
        self.files = files or self.root
        """Where its files lie, which is elsewhere for the `upgraded_copy` of an older store."""
        self.state = State(self.files / "state")
        marker = State(self.files).load("format")
        self.exists = marker is not None
        version = marker.get("format") if isinstance(marker, dict) else marker
        if self.exists and version not in range(1, FORMAT + 1):
            raise StoreError(
                f"{self.root}: the store has format {version}, but this release reads formats up "
                f"to {FORMAT}. Upgrade Substrate; the store was left as it is"
            )

    @property
    def oldest_format(self) -> int:
        """The format that its files have, or that some still have while it is being migrated."""
        marker = State(self.files).load("format") or {"format": FORMAT}
        return int(marker.get("migrating_from", marker["format"]))

    def create(self) -> None:
        """Make the store, unless it exists."""
        if not self.exists:
            # Another process may have made it, and begun to fill it, since this one looked.
            with self.state.lock("format"):
                if State(self.files).load("format") is None:
                    State(self.files).save("format", {"format": FORMAT})
            self.exists = True

    def require(self) -> "Store":
        """Return the store. Raises StoreError if there is none yet."""
        if not self.exists:
            raise StoreError(f"{self.root}: no store here yet; `substrate run` makes one")
        return self
