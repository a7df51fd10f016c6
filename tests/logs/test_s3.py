"""Logs on a real S3 server, SeaweedFS, on 127.0.0.1."""

import io
import lzma
import os
import shutil
import sys
import uuid
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import polars as pl
import pytest

from substrate_pipeline.logs.storage import s3
from substrate_pipeline.logs.storage.finding import find_logs
from substrate_pipeline.project import Project
from tests.support import services
from tests.support.logs import NOON, call, table
from tests.support.steps import run_steps

pytestmark = pytest.mark.services
KEYS = ["app.log", "app.log.1.xz", "b/x[1] é+.jsonl", "notes.md", ".hidden/y.jsonl"]


@pytest.fixture(autouse=True)
def _stay_on_this_machine(monkeypatch):
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{services.free_port()}",
        "AWS_ACCESS_KEY_ID": "substrate",
        "AWS_SECRET_ACCESS_KEY": services.PASSWORD,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_MAX_ATTEMPTS": "1",
    }.items():
        monkeypatch.setenv(name, value)
    s3._client_of.cache_clear()


@pytest.fixture(scope="module")
def endpoint():
    needs = {"the s3 extra": find_spec("s3fs"), "SeaweedFS's weed": shutil.which("weed")}
    if missing := [name for name, found in needs.items() if not found]:
        pytest.fail(f"needs {' and '.join(missing)}")
    with services.seaweedfs() as url:
        yield url


class Bucket:
    def __init__(self):
        import botocore.session

        self.client, self.name = botocore.session.Session().create_client("s3"), uuid.uuid4().hex
        self.url = f"s3://{self.name}"
        self.client.create_bucket(Bucket=self.name)

    def put(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)


@pytest.fixture
def bucket(endpoint, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    bucket = Bucket()
    yield bucket
    bucket.client.close()


@pytest.fixture
def requests(bucket, monkeypatch):
    """Counts what Substrate asks of the server, by operation."""
    from aiobotocore.client import AioBaseClient

    counts, real = Counter(), AioBaseClient._make_api_call

    def counted(client, operation, arguments):
        counts[operation] += 1
        return real(client, operation, arguments)

    monkeypatch.setattr(AioBaseClient, "_make_api_call", counted)
    return counts


@pytest.mark.parametrize("with_rotated", [False, True])
def test_a_pattern_stands_for_what_it_would_on_disk(bucket, tmp_path, with_rotated):
    for key in [*(f"logs/{key}" for key in KEYS), "logs-old/z.json"]:
        bucket.put(key, "x")
        (tmp_path / key).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / key).touch()
    bucket.put("logs/empty.log/", "")

    def found(root, pattern):
        logs = find_logs([f"{root}/{pattern}"], with_rotated=with_rotated).logs
        return [(log.name.removeprefix(str(root)), log.is_stray) for log in logs]

    for pattern in (
        *("", "logs", "logs/", "logs/app.log", "logs/notes.md", f"logs/{KEYS[2]}", "log*"),
        *("logs/*", "logs/*.log", "**/*.jsonl", "*/z.jso?", "logs/[ab]*", "logs/.h*/*"),
    ):
        assert found(bucket.url, pattern) == found(tmp_path, pattern) != [], pattern
    assert found(bucket.url, "log") == found(bucket.url, "*.log") == []


def test_verify_reads_each_kind_at_one_request_an_object(substrate, bucket, requests):
    pl.read_ndjson(call("c").encode()).write_parquet(parquet := io.BytesIO())
    bucket.put("logs/a é+.jsonl", call("a", finish_reason="eos"))
    bucket.put("logs/b.jsonl.1.xz", lzma.compress(call("b").encode()))
    bucket.put("logs/c.parquet", parquet.getvalue())
    bucket.put("logs/empty.log", "")
    result = substrate("verify", f"{bucket.url}/logs", "--json").json
    assert result["calls"] == 3
    assert [found["file"] for found in result["findings"]] == [f"{bucket.url}/logs/a é+.jsonl"]
    assert requests == {"ListObjectsV2": 1, "GetObject": 4}


def test_a_listing_has_every_page(bucket, requests):
    for number in range(1001):
        bucket.put(f"{number}.log", "")
    assert len(find_logs([bucket.url]).logs) == 1001
    assert requests == {"ListObjectsV2": 2}


def test_an_object_is_fetched_once_when_it_changes_and_never_else(bucket, requests, tmp_path):
    project = Project.open(tmp_path / "store", logs={"app": bucket.url})

    def night():
        # Each night is a new process, which has no copies.
        s3._client_of.cache_clear()
        requests.clear()
        run_steps(project, NOON)
        assert set(requests) <= {"ListObjectsV2", "GetObject"}
        return requests["GetObject"], table(project.store.root, "call_fixtures").height

    bucket.put("1.jsonl", call("a"))
    bucket.put("2.jsonl", call("b"))
    assert night() == (2, 2)
    bucket.put("1.jsonl", call("a"))
    assert night() == (0, 2)
    bucket.put("2.jsonl", call("b") + call("c"))
    assert night() == (1, 3)
    bucket.put("1.jsonl", call("d"))
    assert night() == (1, 4)


def test_copies_past_the_limit_are_dropped_but_stay_open(bucket, requests, monkeypatch):
    monkeypatch.setattr(s3, "KEPT_BYTES", 2)
    for key in ("a.log", "b.log"):
        bucket.put(key, key)
    a, b = find_logs([bucket.url]).logs
    with a.open() as first, b.open() as second, a.open() as third:
        assert [first.read(), second.read(), third.read()] == [b"a.log", b"b.log", b"a.log"]
    assert requests["GetObject"] == 3


def test_init_and_run_keep_the_url(substrate, bucket):
    bucket.put("dt=2026/app/1.jsonl", call("a"))
    url = f"{bucket.url}/dt=2026/app/"
    assert "app: 1 call" in substrate("init", "--logs", url).stdout
    assert f'logs = "{url}"' in Path("substrate.toml").read_text()
    for store, flags in (("one", ()), ("two", ("--logs", f"mine={url}"))):
        assert substrate("run", "--store", store, *flags).returncode == 0
        assert table(store, "call_fixtures")["file"].to_list() == [f"{url}1.jsonl"]


@pytest.mark.parametrize(
    ("url", "variables", "problem"),
    [
        ("{}-not/a.log", {}, "no such bucket"),
        ("{}/b.log", {}, "no such object"),
        ("s3://", {}, "not a valid bucket name"),
        ("s3://me:s3cret/x@bucket/a.log", {}, "not in the URL"),
        ("{}", {"AWS_SECRET_ACCESS_KEY": "s3cret-wrong"}, "the keys were refused"),
        ("{}", {"AWS_ACCESS_KEY_ID": "s3cret-id"}, "the keys were refused"),
        ("{}", {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "no keys were found"),
        ("{}", {"AWS_PROFILE": "absent"}, "no such profile"),
        ("{}", {"AWS_ENDPOINT_URL": "http://me:s3cret@127.0.0.1:{}"}, "does not answer"),
        ("{}", {"AWS_ENDPOINT_URL": "s3cret"}, "check AWS_ENDPOINT_URL"),
    ],
)
def test_a_failure_is_one_line_with_no_secret(
    substrate, bucket, monkeypatch, url, variables, problem
):
    bucket.put("a.log", call("a"))
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(services.free_port()))
    ran = substrate("verify", url.format(bucket.url))
    assert (ran.returncode, ran.stderr.count("\n")) == (2, 1)
    assert problem in ran.stderr
    assert "s3cret" not in ran.stderr + ran.stdout


def test_a_server_that_goes_down_is_not_waited_for_again(bucket, requests, monkeypatch):
    for key in ("a.log", "b.log"):
        bucket.put(key, key)
    logs = find_logs([bucket.url]).logs
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{services.free_port()}")
    for log in logs:
        with pytest.raises(OSError, match="does not answer"):
            log.open()
    assert requests["GetObject"] == 1


def test_verify_asks_once_for_logs_that_it_cannot_list(substrate, bucket, requests):
    Path("substrate.toml").write_text(f'[sources.app]\nlogs = "{bucket.url}"')
    assert substrate("verify", f"{bucket.url}-not").returncode == 2
    assert requests == {"ListObjectsV2": 1}


def test_a_local_file_is_verified_without_asking_a_sources_bucket(substrate, bucket, requests):
    Path("substrate.toml").write_text(f'[sources.app]\nlogs = "{bucket.url}"')
    Path("a.log").write_text(call("a"))
    assert (substrate("verify", "a.log", "--json").json["calls"], requests) == (1, {})


def test_without_the_extra_one_line_says_so(substrate, monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    ran = substrate("verify", "s3://bucket/logs")
    assert (ran.returncode, ran.stderr.count("\n")) == (2, 1)
    assert "s3://bucket/logs: logs on S3 need the `s3` extra" in ran.stderr


@pytest.mark.parametrize("name", ["store", "plans", "waivers"])
@pytest.mark.parametrize("is_flag", [False, True])
def test_only_logs_can_be_on_s3(substrate, name, is_flag):
    Path("substrate.toml").write_text("" if is_flag else f'{name} = "s3://bucket/x"')
    ran = substrate("run", "--logs", "a.log", *([f"--{name}=s3://bucket/x"] if is_flag else []))
    assert "s3://bucket/x: must be a local path" in ran.stderr
    assert not Path("s3:").exists()
