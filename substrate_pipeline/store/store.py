"""The store: a folder of tables, the state kept beside them, and its format version."""

from pathlib import Path
from typing import Any, Literal

import orjson
from filelock import FileLock

from substrate_pipeline.errors import StoreError
from substrate_pipeline.store.atomic import replace_file

FORMAT = 1
Lane = Literal["source", "plan"]


class State:
    """A folder of small JSON files, each replaced atomically."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def load(self, name: str) -> Any:
        """None if it was never saved."""
        path = self.folder / f"{name}.json"
        try:
            return orjson.loads(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except orjson.JSONDecodeError:
            raise StoreError(f"{path}: damaged. Restore it from a backup, or delete it") from None

    def save(self, name: str, value: Any) -> None:
        replace_file(self.folder / f"{name}.json", orjson.dumps(value, str))

    def forget(self, name: str) -> None:
        (self.folder / f"{name}.json").unlink(missing_ok=True)

    def lock(self, name: str) -> FileLock:
        """Shared by every process on the store. The system releases it if its holder dies."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / f"{name}.lock")


class Store:
    def __init__(self, root: Path) -> None:
        """Touches nothing, and refuses a store that a later release wrote."""
        self.root = root.resolve()
        self.state = State(self.root / "state")
        marker = State(self.root).load("format")
        self.exists = marker is not None
        version = marker.get("format") if isinstance(marker, dict) else marker
        if self.exists and version != FORMAT:
            raise StoreError(
                f"{self.root}: the store has format {version}, but this release reads format "
                f"{FORMAT}. Upgrade Substrate; the store was left as it is"
            )

    def create(self) -> None:
        if not self.exists:
            State(self.root).save("format", {"format": FORMAT})
            self.exists = True

    def require(self) -> "Store":
        if not self.exists:
            raise StoreError(f"{self.root}: no store here yet; `substrate run` makes one")
        return self
