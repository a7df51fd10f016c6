"""The same jobs on Celery workers, with a real Postgres and Redis on this machine.

A command takes many seconds to reach the workers, so each test follows one through several events.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack
from functools import cache
from importlib.util import find_spec
from itertools import pairwise

import dagster as dg
import psutil
import pytest

from substrate_assets.launch import cluster_queue
from substrate_assets.launch.instance import with_certificate_check
from substrate_assets.launch.process_locks import ProcessLocks
from substrate_assets.launch.run_records import CELERY_TASK_TAG
from substrate_pipeline.base.hashes import hash_of
from substrate_pipeline.pipeline.lanes import unfinished
from substrate_pipeline.store.partition import Partition
from substrate_pipeline.store.store import Store
from tests.support import services
from tests.support.gated import PLANS, SOURCES, GatedProject, tables
from tests.support.logs import table
from tests.support.services import PASSWORD, command, ended, programs_on, wait_for

pytestmark = pytest.mark.services
FROM_ENVIRONMENT = '[cluster]\npostgres_env = "TEST_POSTGRES"\nredis_env = "TEST_REDIS"\n'
ONE_AT_A_TIME = f"{FROM_ENVIRONMENT}parallel = 1\n"
TWO_AT_A_TIME = f"{FROM_ENVIRONMENT}parallel = 2\n"
PROGRESS = [
    *("[1/4] source east", "[2/4] source west"),
    *("[3/4] plan harbour_ferry", "[4/4] plan library_solar"),
]
# The command, with a file that says how far the queue's clock is ahead.
WITH_A_CLOCK = """
import pathlib, sys, time, types
from substrate_assets.launch import cluster_queue
from substrate_pipeline.cli import main

ahead = pathlib.Path(sys.argv.pop(1))
now = lambda: time.monotonic() + ahead.stat().st_size
cluster_queue.time = types.SimpleNamespace(monotonic=now, sleep=time.sleep)
main()
"""


class Clock:
    """Lets a test skip the command's waits, which stay long enough for a busy machine."""

    def __init__(self, file):
        file.touch()
        self._file, self.program = file, ("-c", WITH_A_CLOCK, file)

    def skip(self, seconds):
        os.truncate(self._file, self._file.stat().st_size + seconds)

    def hurry_until(self, condition, what):
        wait_for(lambda: condition() or self.skip(1), what)


@pytest.fixture
def clock(tmp_path):
    return Clock(tmp_path / "clock")


@pytest.fixture(scope="module")
def servers():
    needs = {
        "the cluster extra": find_spec("dagster_celery") and find_spec("dagster_postgres"),
        "postgresql": services.postgres_folder(),
        "redis-server": shutil.which("redis-server"),
    }
    if missing := [name for name, found in needs.items() if not found]:
        pytest.fail(f"needs {' and '.join(missing)}")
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
    # A command in this process sets these, and they must not outlast the test.
    monkeypatch.setenv("SUBSTRATE_POSTGRES_URL", "")
    monkeypatch.setenv("SUBSTRATE_REDIS_URL", "")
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
def instance(project, store, monkeypatch):
    """Opens the cluster's instance, which exists once a worker has started."""
    driver = os.environ["TEST_POSTGRES"].replace("://", "+psycopg2://")
    monkeypatch.setenv("SUBSTRATE_POSTGRES_URL", driver)
    with ExitStack() as stack:
        yield cache(lambda: stack.enter_context(dg.DagsterInstance.from_config(f"{store}/dagster")))


def audits(instance):
    """The records of the runs of sources and plans, oldest first."""
    records = instance().get_run_records(ascending=True)
    return [record for record in records if record.dagster_run.job_name != "report"]


def statuses(instance):
    return [record.dagster_run.status.value for record in audits(instance)]


def wait_for_statuses(instance, *wanted):
    def has_them():
        time.sleep(0.2)
        return statuses(instance) == [*wanted]

    wait_for(has_them, f"the runs to be {wanted}")


def test_two_workers_share_the_work_and_a_killed_one_loses_nothing(
    project, store, start_workers, instance, substrate, tmp_path
):
    workers = start_workers("a", "b")
    project.close_gate()
    with command(*project.run(store)) as process:
        wait_for(lambda: len(project.held()) == 2, "both sources to be in progress at once")
        held = [psutil.Process(pid) for pid in project.held()]
        assert {child.ppid() for child in held} == {worker.pid for worker in workers.values()}
        pool = psutil.Process(workers["a"].pid).children()
        workers["a"].kill()
        wait_for(lambda: not any(map(is_alive, pool)), "its pool to die with it")
        project.open_gate()
        ran = ended(process)
    finished, (*progress, failure) = json.loads(ran.stdout)["materialized"], ran.stderr.splitlines()
    (lost,) = set(SOURCES) - set(finished["sources"])
    assert (ran.returncode, finished["plans"]) == (2, PLANS)
    assert [line[:5] for line in progress] == ["[1/4]", "[2/4]", "[3/4]", "[4/4]"]
    assert f"source {lost}: worker a stopped" in failure
    assert "worker a stopped" in (store / "report.html").read_text()

    retried = run_here(substrate, store, *project.run(store))
    alone = substrate(*project.run(tmp_path / "alone", project.configure("alone.toml", "")))
    assert (retried.returncode, retried.json["materialized"]) == (
        0,
        {"sources": [lost], "plans": []},
    )
    assert retried.json | {"materialized": None} == alone.json | {"materialized": None}
    assert tables(store) == tables(tmp_path / "alone")
    # A daemon records each schedule and sensor that it sees, before it ticks any.
    assert not instance().all_instigator_state()
    assert not programs_on(store, "dagster-daemon")
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [path for path in written if PASSWORD.encode() in path.read_bytes()]


def run_here(substrate, store, *arguments):
    """Run the command in this process, on the cluster's instance."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DAGSTER_HOME", str(store / "dagster"))
        return substrate(*arguments)


def test_runs_take_turns_in_dagsters_queue_which_the_uis_daemon_serves_while_it_runs(
    project, store, start_workers, instance, tmp_path
):
    project.configure("substrate.toml", f"{ONE_AT_A_TIME}[schedule]\ncron = '0 0 29 2 *'\n")
    start_workers("a")
    project.close_gate()
    where = "--config", project.config, "--store", store
    with services.ui(tmp_path / "ui.log", *where) as (ui, _), command(*project.run(store)) as run:
        wait_for_statuses(instance, "STARTED", *["QUEUED"] * 3)
        assert [daemon.ppid() for daemon in programs_on(store, "dagster-daemon")] == [ui.pid]
        wait_for(lambda: len(instance().all_instigator_state()) == 3, "the schedules and sensor")
        ui.terminate()
        assert ui.wait(60) == 0
        project.open_gate()
        ran = ended(run)
    assert (ran.returncode, ran.stderr.splitlines()) == (0, PROGRESS)
    runs = audits(instance)
    queued = instance().fetch_run_status_changes(dg.DagsterEventType.RUN_ENQUEUED, 10).records
    queued = [event for event in queued if event.event_log_entry.job_name != "report"]
    assert {event.run_id for event in queued} == {run.dagster_run.run_id for run in runs}
    assert all(earlier.end_time <= later.start_time for earlier, later in pairwise(runs))
    # The command's own daemon, which took over, has forgotten none of them.
    assert len(instance().all_instigator_state()) == 3


def test_the_runs_of_a_killed_or_interrupted_command_are_cancelled(
    project, store, start_workers, instance
):
    project.configure("substrate.toml", TWO_AT_A_TIME)
    start_workers("a")
    project.close_gate()
    with command(*project.run(store)) as process:
        wait_for_statuses(instance, "STARTED", "STARTING", "QUEUED", "QUEUED")
        wait_for(lambda: CELERY_TASK_TAG in audits(instance)[1].dagster_run.tags, "it to be sent")
        assert programs_on(store, "dagster-daemon")
        process.kill()
        wait_for(lambda: not programs_on(store, "dagster-daemon"), "its daemon to end")
    # The worker finishes what it has begun, and begins nothing more.
    project.open_gate()
    wait_for_statuses(instance, "SUCCESS", "CANCELED", "QUEUED", "QUEUED")

    project.close_gate()
    with command(*project.run(store)) as process:
        wait_for_statuses(instance, "SUCCESS", *["CANCELED"] * 3, "STARTED", "STARTING", "QUEUED")
        process.send_signal(signal.SIGINT)
        assert ended(process).returncode == 130
    assert statuses(instance) == ["SUCCESS", *["CANCELED"] * 6]
    wait_for(lambda: not programs_on(store, "dagster-daemon"), "its daemon to end")


def test_a_run_that_hangs_times_out_and_the_report_is_written_when_every_worker_dies(
    project, store, start_workers, instance, clock
):
    project.configure("substrate.toml", f"{ONE_AT_A_TIME}timeout_minutes = 60\n")
    workers = start_workers("a")
    project.close_gate()
    with command(*project.run(store), program=clock.program) as process:
        assert process.stderr.readline() == f"{PROGRESS[0]}\n"
        wait_for(project.held, "the first source")
        clock.skip(3601)
        # The worker is free for the next source, whose wait for its turn does not count.
        wait_for_statuses(instance, "FAILURE", "STARTED", "QUEUED", "QUEUED")
        workers["a"].kill()
        clock.hurry_until(lambda: (store / "report.html").exists(), "the report")
        ran = ended(process)
    assert (ran.returncode, statuses(instance)) == (2, ["FAILURE"] * 4)
    assert ran.stderr.endswith("source east: it took longer than cluster.timeout_minutes (60)\n")
    report = (store / "report.html").read_text()
    assert "worker a stopped" in report
    assert "no worker is running" in report


def test_a_run_that_redis_loses_fails_and_a_redis_that_goes_down_is_one_line(
    project, store, start_workers, instance, clock, monkeypatch
):
    from redis import Redis

    with ExitStack() as server:
        monkeypatch.setenv("TEST_REDIS", url := server.enter_context(services.redis()))
        start_workers("a")
        project.close_gate()
        with command(*project.run(store), program=clock.program) as process:
            assert [process.stderr.readline().strip() for _ in PROGRESS] == PROGRESS
            wait_for(project.held, "the first source")
            with Redis.from_url(url) as redis:
                queue = f"substrate-{hash_of(str(store))[:12]}"
                wait_for(lambda: redis.llen(queue) == 3, "three runs to wait in Redis")
                redis.delete(queue)
            marks = [Partition(Store(store), "plan", name) for name in PLANS]
            clock.hurry_until(lambda: all(unfinished(it).problem for it in marks), "them to fail")
            assert statuses(instance) == ["STARTED", *["FAILURE"] * 3]
            assert "it left the queue, but no worker took it" in unfinished(marks[0]).problem
            server.close()
            assert "Redis" in refusal(ended(process))
    assert not (store / "report.html").exists()
    assert not programs_on(store, "dagster-daemon")


def test_a_postgres_that_goes_down_is_one_line(project, store, monkeypatch):
    project.configure("substrate.toml", ONE_AT_A_TIME)
    with ExitStack() as server, ProcessLocks(Store(store)).worker("idle"):
        monkeypatch.setenv("TEST_POSTGRES", f"{server.enter_context(services.postgres())}/postgres")
        with command(*project.run(store)) as process:
            assert process.stderr.readline() == f"{PROGRESS[0]}\n"
            server.close()
            assert "Postgres" in refusal(ended(process))
    assert not (store / "report.html").exists()
    assert not programs_on(store, "dagster-daemon")


def test_a_dagster_home_of_the_users_gets_a_daemon_and_a_failed_step_is_named(
    project, store, start_workers, substrate, monkeypatch
):
    name = 'a...b\nx|"y\\[0] \N{GRINNING FACE}'
    shutil.copytree(project.folder / "plans/v3" / PLANS[1], project.folder / "plans/v3" / name)
    start_workers("a")
    # The step cannot write its table where a file is in the way.
    (store / "plan_gates").touch()
    home = shutil.copytree(store / "dagster", project.folder / "home")
    monkeypatch.setenv("DAGSTER_HOME", str(home))
    ran = substrate(*project.run(store), "--plan", name)
    assert ran.returncode == 2
    assert str(store / "plan_gates") in ran.stderr.splitlines()[-1]
    assert table(store, "plan_files")["plan"].unique().to_list() == [name]


def test_no_worker_or_a_queue_that_stands_still_is_one_line(project, store, substrate, monkeypatch):
    monkeypatch.setattr(cluster_queue, "_GRACE_SECONDS", 0)
    monkeypatch.setattr(cluster_queue, "_STALL_SECONDS", 0)
    assert "no worker is running" in refusal(run_here(substrate, store, *project.run(store)))
    locks = ProcessLocks(Store(store))
    with locks.worker("idle"), locks.ui:
        ran = run_here(substrate, store, *project.run(store), "--plan", PLANS[0])
    assert "launches none of the queued runs" in refusal(ran)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def refusal(ran):
    assert (ran.returncode, ran.stdout) == (2, "")
    assert PASSWORD not in ran.stderr
    (line,) = ran.stderr.splitlines()
    return line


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


def test_a_run_that_dagster_refuses_is_named_in_the_report(project, store, substrate, monkeypatch):
    monkeypatch.setattr(cluster_queue, "JOBS", {"plan": "no_such_job"})
    locks = ProcessLocks(Store(store))
    with locks.worker("idle"), locks.ui:
        ran = run_here(substrate, store, *project.run(store), "--plan", PLANS[0])
    assert ran.returncode == 2
    assert re.search(f"plan {PLANS[0]}: Dagster did not queue it: .*no_such_job", ran.stderr)
    assert "Dagster did not queue it" in (store / "report.html").read_text()


@pytest.mark.parametrize("query", ["", "?socket_timeout=5", "?ssl_cert_reqs=required"])
def test_celery_takes_a_redis_url_with_tls_and_checks_its_certificate(query):
    import celery

    url = with_certificate_check(f"rediss://127.0.0.1:1/0{query}")
    settings = celery.Celery(backend=url, set_as_current=False).backend.connparams
    assert settings["ssl_cert_reqs"].name == "CERT_REQUIRED"


def test_a_missing_extra_is_one_line(tmp_path, store, substrate, monkeypatch):
    monkeypatch.setitem(sys.modules, "dagster_celery", None)
    project = GatedProject(tmp_path, FROM_ENVIRONMENT)
    assert "substrate-pipeline[cluster]" in refusal(substrate(*project.run(store)))


def test_a_worker_needs_a_cluster(tmp_path, substrate):
    GatedProject(tmp_path)
    assert "needs a [cluster] table" in refusal(substrate("worker"))
