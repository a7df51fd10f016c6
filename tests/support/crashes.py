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
