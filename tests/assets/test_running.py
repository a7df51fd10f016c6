"""`substrate run` on one machine, when things go wrong."""

import json
import shutil
import signal
import subprocess
import sys

import dagster as dg
import pytest

from tests.support.gated import PLANS, SOURCES, GatedProject, tables
from tests.support.logs import DATA, append, call
from tests.support.services import command, ended, run_command, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return GatedProject(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="module")
def undisturbed(project):
    store = project.folder / "undisturbed"
    return run_command(*project.run(store)), tables(store)


def statuses(store):
    with dg.DagsterInstance.from_config(str(store / "dagster")) as instance:
        return {run.status.value for run in instance.get_runs()}


def test_json_is_alone_on_stdout_and_progress_on_stderr(undisturbed):
    ran, _ = undisturbed
    assert ran.returncode == 0
    assert json.loads(ran.stdout)["materialized"] == {"sources": SOURCES, "plans": PLANS}
    assert ran.stderr.splitlines() == [
        *("[1/4] source east", "[2/4] source west"),
        *("[3/4] plan harbour_ferry", "[4/4] plan library_solar"),
    ]


def test_one_machine_needs_no_celery():
    script = "import sys, substrate_assets.launch.run_command; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"celery", "redis", "dagster_postgres"} & set(imported)


def test_a_worker_forks_before_it_imports_polars():
    script = "import sys, substrate_assets.launch.worker_command; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "polars" not in imported


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_in_the_middle_of_a_step(tmp_path, number):
    project = GatedProject(tmp_path)
    project.close_gate()
    with command(*project.run(tmp_path / "store")) as process:
        wait_for(project.held, "the step")
        process.send_signal(number)
        ran = ended(process)
    assert (ran.returncode, ran.stdout, ran.stderr) == (128 + number, "", "[1/4] source east\n")


@pytest.mark.parametrize(
    "moments",
    [
        ["dagster.new/history/runs.db", "dagster.new/schedules", "dagster/dagster.yaml"],
        [
            "call_fixtures/east",
            "chain_verdicts/west",
            "signal_ledgers",
            "plan_history/library_solar",
        ],
    ],
    ids=["while the instance is created", "while partitions run"],
)
def test_the_run_after_kills_equals_an_undisturbed_one(tmp_path, project, undisturbed, moments):
    for moment in moments:
        with command(*project.run(tmp_path)) as process:
            path = tmp_path / moment
            wait_for(lambda: path.exists() or process.poll() is not None, moment)  # noqa: B023
            process.kill()
    ran = run_command(*project.run(tmp_path))
    assert ran.returncode == 0, ran.stderr
    assert tables(tmp_path) == undisturbed[1]
    assert statuses(tmp_path) <= {"SUCCESS", "CANCELED"}


def test_two_commands_racing_on_a_new_store_do_the_work_once(tmp_path, project, undisturbed):
    with command(*project.run(tmp_path)) as one, command(*project.run(tmp_path)) as other:
        both = [ended(one), ended(other)]
    assert [ran.returncode for ran in both] == [0, 0]
    done = sorted(json.loads(ran.stdout)["materialized"]["sources"] for ran in both)
    assert done == [[], SOURCES]
    assert tables(tmp_path) == undisturbed[1]


def test_a_damaged_file_is_named_and_stops_nothing_else(tmp_path, substrate):
    project, store = GatedProject(tmp_path), tmp_path / "store"
    substrate(*project.run(store))
    damaged = next((store / "call_fixtures" / "east").glob("*.parquet"))
    damaged.write_bytes(damaged.read_bytes()[:100])
    append(tmp_path / "west.jsonl", call("c"))
    (store / "report.html").unlink()
    ran = substrate(*project.run(store))
    assert ran.returncode == 2
    assert ran.stderr.splitlines()[-1].startswith(f"substrate: source east: {damaged}")
    assert ran.json["materialized"] == {"sources": ["west"], "plans": []}
    assert damaged.name in (store / "report.html").read_text()


def test_names_that_dagster_dislikes_are_audited(tmp_path, substrate):
    names = ["a...b", "line\nbreak", "x|y", "[0]"]
    append(tmp_path / "app.jsonl", call("a"))
    for name in names:
        shutil.copytree(DATA / "plans/v1/school_meals", tmp_path / "plans" / "v1" / name)
    logs = [f"--logs={name}=app.jsonl" for name in names]
    ran = substrate("run", *logs, "--plans", "plans", "--json")
    assert ran.returncode == 0, ran.stderr
    assert ran.json["materialized"] == {"sources": names, "plans": sorted(names)}
