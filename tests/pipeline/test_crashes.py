"""A night that dies at any of its writes leaves a store that the next night puts right."""

import errno
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from substrate_pipeline.base.errors import StoreError
from substrate_pipeline.store import memory
from substrate_pipeline.store.partition import stored_partitions
from tests.support.crashes import content_of, killed_at_each_rename
from tests.support.logs import DATA, after, append, call, log_project, table, truncated
from tests.support.steps import due, run_steps

SETTINGS = 'plans = "plans"'
NIGHT = """
import pathlib, sys
from substrate_pipeline.project import Project
from tests.support.logs import after
from tests.support.steps import run_steps

folder = pathlib.Path(sys.argv[1])
run_steps(Project.open(folder / "store", folder / "substrate.toml"), after(days=1))
"""


def start_night(folder):
    command = [sys.executable, "-c", NIGHT, str(folder)]
    return subprocess.Popen(command, cwd=DATA.parent)


def contents(store):
    names = {path.relative_to(store).parts[0] for path in store.rglob("*.parquet")}
    return {name: table(store, name).to_dicts() for name in names}


@pytest.fixture
def second_night(tmp_path):
    """Resets the store to the first night's, and gives what the second should make of it."""
    log, store, saved = tmp_path / "logs" / "app.jsonl", tmp_path / "store", tmp_path / "saved"
    append(log, call("a", after(days=-1)), truncated("r", after(hours=11, minutes=59)))
    for version in ("v1", "v2"):
        shutil.copytree(
            DATA / "plans" / version / "harbour_ferry", tmp_path / "plans" / version / "p"
        )
    run_steps(log_project(tmp_path, SETTINGS), after(hours=12))
    shutil.copytree(store, saved)
    append(
        log,
        call("r", after(hours=12), attempt=2),
        call("b", None),
        "{oops\n",
        call("a", after(days=-1)),
    )
    shutil.copytree(DATA / "plans" / "v3" / "harbour_ferry", tmp_path / "plans" / "v3" / "p")
    run_steps(log_project(tmp_path, SETTINGS), after(days=1))
    expected = contents(store)

    def reset():
        shutil.rmtree(store)
        shutil.copytree(saved, store)
        return expected

    return reset


def assert_recovers(folder, expected):
    assert contents(folder / "store").keys() == expected.keys()
    run_steps(log_project(folder, SETTINGS), after(days=1))
    assert contents(folder / "store") == expected


def test_a_kill_at_each_publish(tmp_path, second_night):
    expected, project = second_night(), log_project(tmp_path, SETTINGS)
    kills, recovered = 0, set()
    for _ in killed_at_each_rename(tmp_path / "store", lambda: run_steps(project, after(days=1))):
        kills += 1
        assert due(project, after(days=1)) or contents(tmp_path / "store") == expected
        # Taking a lock completes a commit, so most kills leave what an earlier one did.
        for partition in stored_partitions(project.store):
            with partition.locked():
                pass
        if (left := content_of(tmp_path / "store")) not in recovered:
            assert_recovers(tmp_path, expected)
            recovered.add(left)
    assert kills > 2 * len(recovered) > 25


def test_a_full_disk(tmp_path, second_night, monkeypatch):
    def fsync(room, descriptor):
        if Path(f"/dev/fd/{descriptor}").is_file() and next(room, None) is None:
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, "No space left on device")

    expected = second_night()
    # Each night gets a little further before the disk fills again.
    for writes_that_fit in range(1, 22, 4):
        with monkeypatch.context() as full:
            full.setattr(os, "fsync", partial(fsync, iter(range(writes_that_fit))))
            with pytest.raises(OSError, match=r"No space left on device: '.*store"):
                run_steps(log_project(tmp_path, SETTINGS), after(days=1))
        assert not list(tmp_path.rglob("*.tmp"))
    assert_recovers(tmp_path, expected)


def test_a_full_disk_while_staging_is_not_blamed_on_the_log(tmp_path, monkeypatch):
    encode = memory.pl.DataFrame.write_parquet

    def write_parquet(frame, target, **options):
        if isinstance(target, os.PathLike):
            raise OSError(errno.ENOSPC, "No space left on device")
        encode(frame, target, **options)

    append(tmp_path / "logs" / "app.jsonl", call("a"))
    with monkeypatch.context() as full:
        full.setattr(memory, "ROWS_IN_MEMORY", 0)
        full.setattr(memory.pl.DataFrame, "write_parquet", write_parquet)
        with pytest.raises(StoreError, match=r"/\d+\.parquet: .*No space left"):
            run_steps(log_project(tmp_path), after(hours=1))
    assert run_steps(log_project(tmp_path), after(hours=1)).sources[0].totals.calls == 1


def test_racing_processes_give_what_one_would(tmp_path, second_night):
    expected = second_night()
    racers = [start_night(tmp_path) for _ in range(2)]
    assert [racer.wait() for racer in racers] == [0, 0]
    assert contents(tmp_path / "store") == expected
