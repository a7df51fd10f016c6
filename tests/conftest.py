import gc
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.quick_dagster import keep_dagsters_records_in_memory
from tests.support.validation import validate_each_column_once

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
validate_each_column_once()
# No test cuts the power, so none needs to wait for the disk.
os.fsync = lambda descriptor: None
# As the command does, for speed.
gc.set_threshold(100_000)
os.environ.setdefault("POLARS_ENGINE_AFFINITY", "in-memory")


@pytest.fixture(scope="session")
def corpus():
    """The third-party logs, plans and expected results, which are not part of the project."""
    folder = os.environ.get("SUBSTRATE_CORPUS")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the third-party corpus: set SUBSTRATE_CORPUS to its folder")
    return Path(folder).resolve()


@pytest.fixture
def substrate(tmp_path, monkeypatch, capsys):
    """Run the command in this process, in an empty folder.

    `run` writes Dagster's records to disk only while the test has set DAGSTER_HOME.
    """
    from substrate_pipeline.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DAGSTER_HOME", raising=False)

    def run(*arguments):
        if arguments[:1] == ("run",) and "DAGSTER_HOME" not in os.environ:
            keep_dagsters_records_in_memory(monkeypatch)
        monkeypatch.setattr(sys, "argv", ["substrate", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        return Ran(arguments, ended.value.code, *capsys.readouterr())

    return run


class Ran(subprocess.CompletedProcess):
    @property
    def json(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)
