"""The same jobs on Celery workers, with a real Postgres and Redis on this machine."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from contextlib import ExitStack
from importlib.util import find_spec

import dagster as dg
import psutil
import pytest

from substrate_assets.lost_runs import watch_workers
from substrate_assets.presence import Presence
from substrate_assets.workspace import Workspace
from tests.support import services
from tests.support.gated import PLANS, SOURCES, GatedProject, tables
from tests.support.services import PASSWORD, command, ended, run_command, wait_for

pytestmark = pytest.mark.slow
FROM_ENVIRONMENT = '[cluster]\npostgres_env = "TEST_POSTGRES"\nredis_env = "TEST_REDIS"\n'


@pytest.fixture(scope="module")
def servers():
    needs = {
        "the cluster extra": find_spec("dagster_celery") and find_spec("dagster_postgres"),
        "postgresql": services.postgres_folder(),
        "redis-server": shutil.which("redis-server"),
    }
    if missing := [name for name, found in needs.items() if not found]:
        give_up = pytest.fail if os.environ.get("SUBSTRATE_REQUIRE_CLUSTER") else pytest.skip
        give_up(f"needs {' and '.join(missing)}")
    with services.postgres() as postgres, services.redis() as redis:
        yield postgres, redis


@pytest.fixture
def project(servers, tmp_path, monkeypatch):
    postgres, redis = servers
    database = f"test_{uuid.uuid4().hex}"
    psql = [services.postgres_folder() / "psql", "--quiet", f"{postgres}/postgres"]
    subprocess.run([*psql, "--command", f"CREATE DATABASE {database}"], check=True)
    monkeypatch.setenv("TEST_POSTGRES", f"{postgres}/{database}")
    monkeypatch.setenv("TEST_REDIS", redis)
    return GatedProject(tmp_path / "project", FROM_ENVIRONMENT)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def start_workers(project, store, tmp_path):
    """Each starts outside the project's folder, and logs to `<name>.log`."""

    def start(*names):
        workers = {}
        for name in names:
            log = stack.enter_context((tmp_path / f"{name}.log").open("w"))
            arguments = "worker", "--config", project.config, "--store", store, "--name", name
            workers[name] = stack.enter_context(
                command(*arguments, cwd=tmp_path, stdout=log, stderr=log)
            )
        for name in names:
            wait_for((tmp_path / f"{name}.log").read_text, f"worker {name}")
            assert "serves" in (tmp_path / f"{name}.log").read_text()
        return workers

    with ExitStack() as stack:
        yield start


@pytest.fixture
def embedded(project, substrate, tmp_path):
    """What one machine makes of the same files."""
    ran = substrate(*project.run(tmp_path / "embedded", project.configure("embedded.toml", "")))
    assert ran.returncode == 0
    return ran.json, tables(tmp_path / "embedded")


def test_two_workers_share_the_work_and_match_one_machine(project, store, start_workers, embedded):
    workers = start_workers("a", "b")
    project.close_gate()
    with command(*project.run(store)) as process:
        wait_for(lambda: len(project.held()) == 2, "both sources to be in progress at once")
        parents = {psutil.Process(pid).ppid() for pid in project.held()}
        project.open_gate()
        ran = ended(process)
    assert parents == {worker.pid for worker in workers.values()}
    assert ran.returncode == 0
    assert [line[:5] for line in ran.stderr.splitlines()] == ["[1/4]", "[2/4]", "[3/4]", "[4/4]"]
    assert (json.loads(ran.stdout), tables(store)) == embedded
    written = [path for path in store.parent.rglob("*") if path.is_file()]
    assert not [path for path in written if PASSWORD.encode() in path.read_bytes()]


def test_a_killed_worker_loses_nothing_once_retried(project, store, start_workers, embedded):
    workers = start_workers("a", "b")
    project.close_gate()
    with command(*project.run(store)) as process:
        wait_for(lambda: len(project.held()) == 2, "both workers to be in a step")
        children = psutil.Process(workers["a"].pid).children()
        workers["a"].kill()
        wait_for(lambda: not any(map(is_alive, children)), "its pool to die with it")
        project.open_gate()
        ran = ended(process)
    finished = json.loads(ran.stdout)["materialized"]
    (lost,) = set(SOURCES) - set(finished["sources"])
    assert (ran.returncode, finished["plans"]) == (2, PLANS)
    assert f"source {lost}: worker a stopped" in ran.stderr.splitlines()[-1]
    assert "worker a stopped" in (store / "report.html").read_text()

    retried = run_command(*project.run(store))
    assert retried.returncode == 0
    assert json.loads(retried.stdout)["materialized"] == {"sources": [lost], "plans": []}
    assert tables(store) == embedded[1]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_sensor_fails_a_run_once_its_worker_lets_go(tmp_path, store):
    workspace = Workspace(store=str(store), config_file=str(GatedProject(tmp_path).config))
    project = workspace.project()
    with dg.DagsterInstance.ephemeral() as instance:
        run = instance.add_run(dg.DagsterRun("audit_source", tags={"dagster/partition": "east"}))
        with dg.build_sensor_context(instance, resources={"substrate": workspace}) as context:
            with Presence(project.store).claim(run.run_id, "a"):
                watch_workers(context)
                assert not instance.get_run_by_id(run.run_id).is_finished
            watch_workers(context)
            assert instance.get_run_by_id(run.run_id).is_failure
    unfinished = project.partition("source", "east").state.load("unfinished")
    assert unfinished["problem"].startswith("worker a stopped")


def refusal(ran):
    assert (ran.returncode, ran.stdout) == (2, "")
    assert PASSWORD not in ran.stderr
    (line,) = ran.stderr.splitlines()
    return line


def test_no_worker_is_one_line(project, store):
    assert "no worker is running" in refusal(run_command(*project.run(store)))


@pytest.mark.parametrize(
    ("variable", "url", "expected"),
    [
        ("TEST_POSTGRES", "postgresql://me:{password}@127.0.0.1:{port}/db", "cannot use Postgres"),
        ("TEST_REDIS", "redis://:{password}@127.0.0.1:{port}", "cannot use Redis"),
        ("TEST_POSTGRES", "postgresql://me:a@{password}@127.0.0.1:{port}/db", "not a URL"),
        ("TEST_REDIS", "redis://:{password}/a@127.0.0.1:{port}", "not a URL"),
        ("TEST_REDIS", "", "redis_env: the environment variable it names is not set"),
    ],
)
def test_a_bad_server_is_one_line(project, store, substrate, monkeypatch, variable, url, expected):
    monkeypatch.setenv(variable, url.format(password=PASSWORD, port=services.free_port()))
    assert expected in refusal(substrate(*project.run(store)))
    assert expected in refusal(substrate("worker", "--config", project.config, "--store", store))


def test_a_missing_extra_is_one_line(tmp_path, store, substrate, monkeypatch):
    monkeypatch.setitem(sys.modules, "dagster_celery", None)
    project = GatedProject(tmp_path, FROM_ENVIRONMENT)
    assert "substrate-pipeline[cluster]" in refusal(substrate(*project.run(store)))


def test_a_worker_needs_a_cluster(tmp_path, substrate):
    GatedProject(tmp_path)
    assert "needs a [cluster] table" in refusal(substrate("worker"))
