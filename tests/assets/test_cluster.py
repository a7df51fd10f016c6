"""The same jobs on Celery workers, with a real Postgres and Redis on this machine."""

import json
import os
import shutil
import signal
import subprocess
import sys
import uuid
from contextlib import ExitStack
from functools import cache
from importlib.util import find_spec
from itertools import pairwise

import dagster as dg
import psutil
import pytest

from substrate_assets.automation import watch_workers
from substrate_assets.launch.presence import Presence
from substrate_assets.launch.run_records import CELERY_TASK_TAG
from substrate_assets.workspace import Workspace
from substrate_pipeline.hashes import hash_of
from tests.support import services
from tests.support.gated import PLANS, SOURCES, GatedProject, tables
from tests.support.services import PASSWORD, command, ended, programs_on, run_command, wait_for

pytestmark = pytest.mark.services
FROM_ENVIRONMENT = '[cluster]\npostgres_env = "TEST_POSTGRES"\nredis_env = "TEST_REDIS"\n'
ONE_AT_A_TIME = f"{FROM_ENVIRONMENT}parallel = 1\n"
PROGRESS = [
    *("[1/4] source east", "[2/4] source west"),
    *("[3/4] plan harbour_ferry", "[4/4] plan library_solar"),
]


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


def wait_for_a_full_queue(project, instance):
    wait_for(project.held, "the first source")
    wait_for(lambda: statuses(instance) == ["STARTED", *["QUEUED"] * 3], "three runs to queue")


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


def test_runs_wait_in_dagsters_queue_for_their_turn(project, store, start_workers, instance):
    project.configure("substrate.toml", ONE_AT_A_TIME)
    start_workers("a", "b")
    project.close_gate()
    with command(*project.run(store)) as process:
        wait_for_a_full_queue(project, instance)
        project.open_gate()
        ran = ended(process)
    assert (ran.returncode, ran.stderr.splitlines()) == (0, PROGRESS)
    runs = audits(instance)
    queued = instance().fetch_run_status_changes(dg.DagsterEventType.RUN_ENQUEUED, 10).records
    assert {event.run_id for event in queued} == {run.dagster_run.run_id for run in runs}
    assert all(earlier.end_time <= later.start_time for earlier, later in pairwise(runs))
    # A daemon records each schedule and sensor that it sees, before it ticks any.
    assert not instance().all_instigator_state()
    assert not programs_on(store, "dagster-daemon")


def test_the_uis_daemon_serves_the_queue_while_it_runs(
    project, store, start_workers, instance, tmp_path
):
    project.configure("substrate.toml", f"{ONE_AT_A_TIME}[schedule]\ncron = '0 0 29 2 *'\n")
    start_workers("a")
    project.close_gate()
    where = "--config", project.config, "--store", store
    with services.ui(tmp_path / "ui.log", *where) as (ui, _), command(*project.run(store)) as run:
        wait_for_a_full_queue(project, instance)
        assert [daemon.ppid() for daemon in programs_on(store, "dagster-daemon")] == [ui.pid]
        wait_for(lambda: len(instance().all_instigator_state()) == 4, "the schedules and sensors")
        ui.terminate()
        assert ui.wait(60) == 0
        project.open_gate()
        ran = ended(run)
    assert (ran.returncode, ran.stderr.splitlines()) == (0, PROGRESS)
    # The command's own daemon, which took over, has forgotten none of them.
    assert len(instance().all_instigator_state()) == 4


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_ended_command_leaves_no_daemon_and_its_runs_are_cancelled(
    project, store, start_workers, instance, number
):
    project.configure("substrate.toml", ONE_AT_A_TIME)
    start_workers("a")
    project.close_gate()
    with command(*project.run(store)) as process:
        wait_for_a_full_queue(project, instance)
        assert programs_on(store, "dagster-daemon")
        process.send_signal(number)
        ran = ended(process)
    wait_for(lambda: not programs_on(store, "dagster-daemon"), "its daemon to end")
    if number == signal.SIGINT:
        assert (ran.returncode, statuses(instance)) == (130, ["CANCELED"] * 4)
    with command(*project.run(store)) as process:
        wait_for(lambda: len(statuses(instance)) > 4, "the next command's runs")
        project.open_gate()
        assert ended(process).returncode == 0
    assert statuses(instance) == ["CANCELED"] * 4 + ["SUCCESS"] * 4


def test_no_worker_begins_the_runs_of_a_killed_command(project, store, start_workers, instance):
    start_workers("a")
    project.close_gate()
    with command(*project.run(store)) as process:
        wait_for(lambda: statuses(instance) == ["STARTED", *["STARTING"] * 3], "all to be sent")
        wait_for(lambda: CELERY_TASK_TAG in audits(instance)[-1].dagster_run.tags, "the last one")
        process.kill()
    project.open_gate()
    wait_for(lambda: all(run.dagster_run.is_finished for run in audits(instance)), "them to end")
    assert statuses(instance) == ["SUCCESS", *["CANCELED"] * 3]


def test_a_dagster_home_of_the_users_with_no_daemon_gets_one(project, store, start_workers):
    start_workers("a")
    home = shutil.copytree(store / "dagster", project.folder / "home")
    ran = run_command(*project.run(store), "--plan", PLANS[1], env={"DAGSTER_HOME": str(home)})
    assert (ran.returncode, ran.stderr) == (0, f"[1/1] plan {PLANS[1]}\n")


def test_the_report_is_written_when_every_worker_dies(project, store, start_workers, instance):
    project.configure("substrate.toml", ONE_AT_A_TIME)
    workers = start_workers("a")
    project.close_gate()
    with command(*project.run(store)) as process:
        wait_for_a_full_queue(project, instance)
        workers["a"].kill()
        ran = ended(process)
    assert (ran.returncode, statuses(instance)) == (2, ["FAILURE"] * 4)
    assert "source east: worker a stopped" in ran.stderr.splitlines()[-1]
    assert "no worker is running" in (store / "report.html").read_text()


def test_a_run_that_hangs_times_out_and_the_wait_for_a_turn_does_not_count(
    project, store, start_workers, tmp_path
):
    log = tmp_path / "a.log"
    project.configure("substrate.toml", f"{ONE_AT_A_TIME}timeout_minutes = 0.9\n")
    start_workers("a")
    project.close_gate()
    with command(*project.run(store)) as process:
        wait_for(lambda: "'west'" in log.read_text(), "the worker to be freed for the next source")
        project.open_gate()
        ran = ended(process)
    assert ran.returncode == 2
    assert ran.stderr.endswith("source east: it took longer than cluster.timeout_minutes (0.9)\n")
    assert json.loads(ran.stdout)["materialized"] == {"sources": ["west"], "plans": PLANS}


def test_a_run_that_redis_loses_fails(project, store, start_workers, instance):
    from redis import Redis

    start_workers("a")
    project.close_gate()
    with command(*project.run(store)) as process, Redis.from_url(os.environ["TEST_REDIS"]) as redis:
        wait_for(project.held, "the first source")
        [queue] = wait_for(lambda: redis.keys(f"substrate-{hash_of(str(store))[:12]}*"), "a queue")
        wait_for(lambda: redis.llen(queue) == 3, "three runs to wait in Redis")
        redis.delete(queue)
        project.open_gate()
        ran = ended(process)
    assert (ran.returncode, statuses(instance)) == (2, ["SUCCESS", *["FAILURE"] * 3])
    assert "source west: it left the queue, but no worker took it" in ran.stderr


@pytest.mark.parametrize("server", ["Postgres", "Redis"])
def test_a_server_that_goes_down_is_one_line(project, store, start_workers, monkeypatch, server):
    project.configure("substrate.toml", ONE_AT_A_TIME)
    with ExitStack() as servers:
        if server == "Redis":
            monkeypatch.setenv("TEST_REDIS", servers.enter_context(services.redis()))
        else:
            url = servers.enter_context(services.postgres())
            monkeypatch.setenv("TEST_POSTGRES", f"{url}/postgres")
        start_workers("a")
        project.close_gate()
        with command(*project.run(store)) as process:
            assert process.stderr.readline() == f"{PROGRESS[0]}\n"
            servers.close()
            assert server in refusal(ended(process))
    assert not (store / "report.html").exists()
    assert not programs_on(store, "dagster-daemon")


def test_a_failed_step_is_named_and_odd_names_are_queued(project, store, start_workers):
    names = ["a...b", "line\nbreak", 'x|"y\\', "[0] \N{GRINNING FACE}"]
    for name in names:
        shutil.copytree(project.folder / "plans/v3" / PLANS[1], project.folder / "plans/v3" / name)
    start_workers("a")
    first = run_command(*project.run(store))
    assert json.loads(first.stdout)["materialized"]["plans"] == sorted(PLANS + names)
    damaged = next((store / "call_fixtures" / "east").glob("*.parquet"))
    damaged.write_bytes(damaged.read_bytes()[:100])
    ran = run_command(*project.run(store))
    assert ran.returncode == 2
    assert ran.stderr.splitlines()[-1].startswith(f"substrate: source east: {damaged}")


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
