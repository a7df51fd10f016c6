"""What a kill would leave on disk at each write."""

import shutil
from pathlib import Path
from unittest import mock


def killed_at_each_rename(store, work):
    """Do the work once. Then yield with the store as it was before each rename, and at the end."""
    rename, copies = Path.replace, []

    def copy():
        copies.append(shutil.copytree(store, store.with_name(f"killed {len(copies)}")))

    def replace(*paths):
        copy()
        return rename(*paths)

    with mock.patch.object(Path, "replace", replace):
        work()
    copy()
    for left in copies:
        shutil.rmtree(store)
        left.rename(store)
        yield


def content_of(store):
    """Its files' names and bytes, apart from the locks and the catalogs of their times."""
    files = (path for path in store.rglob("*") if path.is_file() and "scratch" not in path.parts)
    kept = (path for path in files if path.suffix != ".lock" and path.name != "catalog.json")
    return frozenset((path, path.read_bytes()) for path in kept)
