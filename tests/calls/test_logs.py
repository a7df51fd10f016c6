import os
from pathlib import Path

import pytest

from substrate_pipeline.calls.logs import find_logs, source_name

NAMES = ["app.log", "app.log.1", "app.log.2.gz", "b/x[1].jsonl", "notes.md", ".hidden/y.jsonl"]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in NAMES:
        Path("logs", name).parent.mkdir(parents=True, exist_ok=True)
        Path("logs", name).touch()
    os.mkfifo("logs/pipe.log")


@pytest.mark.parametrize(
    ("pattern", "with_rotated", "expected"),
    [
        ("logs", False, NAMES[:4]),
        ("logs/app.log", False, NAMES[:1]),
        ("logs/app.log", True, NAMES[:3]),
        ("logs/**/*.jsonl", False, NAMES[3:4]),
        ("logs/b/x[1].jsonl", False, NAMES[3:4]),
    ],
)
def test_the_files_of_a_pattern(pattern, with_rotated, expected):
    found = find_logs([pattern] * 2, with_rotated=with_rotated)
    assert [log.name for log in found.logs] == [f"logs/{name}" for name in expected]


@pytest.mark.parametrize(
    ("pattern", "problem"), [("logs/*.csv", "no such file"), ("logs/pipe.log", "read only once")]
)
def test_a_pattern_that_a_store_cannot_use(pattern, problem):
    (missing,) = find_logs([pattern], with_rotated=True).missing
    assert problem in missing.problem


@pytest.mark.parametrize(
    ("pattern", "name"),
    [("logs", "logs"), ("api.jsonl.gz", "api"), ("logs/api-*.jsonl", "api"), ("logs/*", "logs")],
)
def test_a_source_is_named_after_its_file_or_folder(pattern, name):
    assert source_name(Path(pattern)) == name
