import os
from pathlib import Path

import pytest

from substrate_pipeline.logs.storage.finding import find_logs, kind_suffix, source_name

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


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("s3://my.bucket", "my.bucket"),
        ("s3://bucket/**/*.jsonl", "bucket"),
        ("s3://bucket/logs/v1.2", "v1.2"),
        ("s3://bucket/logs/", "logs"),
        ("s3://bucket/logs/api.jsonl.zst", "api"),
        ("s3://bucket/logs/api-*.jsonl", "api"),
        ("s3://bucket/logs/*/*.gz", "logs"),
        ("s3://key:secret@bucket", "bucket"),
    ],
)
def test_a_source_on_s3_is_named_in_the_same_way(url, name):
    assert source_name(url) == name


@pytest.mark.parametrize(
    ("name", "suffix"),
    [
        ("a.CSV.1.xz", ".csv"),
        ("app.jsonl-20260301.zst", ".jsonl"),
        ("app.tsv.2026-03-01.bz2", ".tsv"),
        ("app.csv.gz.1", ".csv"),
        ("app.csv.json", ".json"),
        ("s3://bucket/2026.03.har", ".har"),
        ("export.csv/part-1.gz", ""),
        ("csv", ""),
    ],
)
def test_the_kind_of_a_name(name, suffix):
    assert kind_suffix(name) == suffix


@pytest.mark.parametrize("ending", [".1.xz", "-20260301.zst", ".2.bz2", ".zstd"])
@pytest.mark.parametrize("pattern", ["logs", "logs/app.log"])
def test_a_rotated_file_is_found_however_it_is_compressed(pattern, ending):
    Path(name := f"logs/app.log{ending}").touch()
    assert name in [log.name for log in find_logs([pattern], with_rotated=True).logs]


def test_what_a_folder_takes_and_which_of_it_may_be_anything():
    sure = ["a.har", "a.eval", "a.json.gz", "a.1.xz"]
    strays = ["a.json", "a.yaml", "a.YML", "a.txt", "a.out", "a.out.1.xz"]
    Path("more").mkdir()
    for name in [*sure, *strays, "a.out.png", "a.zip"]:
        Path("more", name).touch()
    found = {Path(log.name).name: log.is_stray for log in find_logs(["more"]).logs}
    assert found == dict.fromkeys(sure, False) | dict.fromkeys(strays, True)
    assert not find_logs(["more/a.txt"]).logs[0].is_stray


def test_links_are_one_log_with_their_file_and_the_store_is_none():
    Path("logs/link.log").symlink_to("app.log")
    Path("logs/folder.log").symlink_to("b")
    Path("logs/loop.log").symlink_to("loop.log")
    Path("logs/b.log").touch()
    names = {log.name for log in find_logs(["."], outside=Path("logs/b").resolve()).logs}
    assert len(names & {"logs/link.log", "logs/app.log"}) == 1
    others = {f"logs/{name}" for name in (*NAMES[1:3], "b.log", "loop.log")}
    assert names - {"logs/link.log", "logs/app.log"} == others


def test_a_signature_holds_until_the_file_changes():
    log = find_logs(["logs"]).logs[0]
    assert log.signature_now() == log.signature
    Path(log.name).write_text("more")
    assert log.signature_now() != log.signature
