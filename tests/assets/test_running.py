"""`substrate run` on one machine, when things go wrong."""

import json
import shutil
import signal
import subprocess
import sys

import dagster as dg

from substrate_assets.launch.process_locks import CLI_TAG
from substrate_assets.launch.run_command import run_changed
from substrate_pipeline.project import Project
from tests.support.gated import AS_OF, GatedProject, tables
from tests.support.logs import DATA, append, call
from tests.support.services import command, ended, wait_for
from tests.support.steps import run_steps


def test_a_worker_forks_before_it_imports_polars_and_one_machine_needs_no_celery():
    script = "import sys, substrate_assets.launch.{}_command; print(*sys.modules)\n"
    both = script.format("worker") + script.format("run")
    printed = subprocess.check_output([sys.executable, "-c", both], text=True)
    worker, run = (set(line.split()) for line in printed.splitlines())
    assert "polars" in run - worker
    assert not {"celery", "redis", "dagster_postgres"} & run


def test_a_kill_a_signal_and_a_second_command_leave_the_result_undisturbed(tmp_path, monkeypatch):
    project, store = GatedProject(tmp_path, sources=["east"], plans=[]), tmp_path / "store"
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    run_steps(Project.open(tmp_path / "undisturbed", project.config), AS_OF)
    project.close_gate()
    with command(*project.run(store)) as process:
        moments = store / "dagster.new/history/runs.db", store / "dagster"
        wait_for(lambda: any(path.exists() for path in moments), "its instance to be half made")
        process.kill()

    for number in (signal.SIGTERM, signal.SIGINT):
        with command(*project.run(store)) as process:
            wait_for(lambda: process.pid in project.held(), "the step")
            process.send_signal(number)
            ran = ended(process)
        assert (ran.returncode, ran.stdout, ran.stderr) == (128 + number, "", "[1/1] source east\n")

    def open_gate_once_waiting(line):
        assert line == f"Waiting for another run on {store} to finish…"
        project.open_gate()

    with dg.DagsterInstance.from_config(str(store / "dagster")) as instance:
        # A command that is killed in the middle of a run leaves such a record open.
        instance.add_run(dg.DagsterRun("audit_source", tags={CLI_TAG: str(store)}))
        with command(*project.run(store)) as process:
            wait_for(lambda: process.pid in project.held(), "the step")
            same = Project.open(store, project.config)
            second = run_changed(same, None, AS_OF, open_gate_once_waiting)
            first = ended(process)
        statuses = [run.status.value for run in reversed(instance.get_runs())]
    assert (first.returncode, first.stderr) == (0, "[1/1] source east\n")
    assert json.loads(first.stdout)["materialized"] == {"sources": ["east"], "plans": []}
    assert second.materialized == {"sources": [], "plans": []}
    assert statuses == ["CANCELED"] * 3 + ["SUCCESS"] * 3
    made = tables(store)
    assert made.pop("audit_report")
    assert made == tables(tmp_path / "undisturbed")


def test_two_commands_racing_on_a_new_store_do_the_work_once(tmp_path, monkeypatch):
    project, store = GatedProject(tmp_path, sources=["east"], plans=[]), tmp_path / "store"
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    with command(*project.run(store)) as one, command(*project.run(store)) as other:
        made = [json.loads(ended(it).stdout)["materialized"]["sources"] for it in (one, other)]
    assert sorted(made) == [[], ["east"]]


def test_a_damaged_file_is_named_and_stops_nothing_else_even_with_odd_names(tmp_path, substrate):
    name, store = "a...b\nx|y[0]", tmp_path / ".substrate"
    append(tmp_path / "app.jsonl", call("a"))
    run_steps(Project.open(logs={"app": str(tmp_path / "app.jsonl")}))
    damaged = next((store / "call_fixtures/app").glob("*.parquet"))
    damaged.write_bytes(damaged.read_bytes()[:100])
    append(tmp_path / "other.jsonl", call("b"))
    shutil.copytree(DATA / "plans/v1/school_meals", tmp_path / "plans/v1" / name)
    logs = "--logs=app.jsonl", f"--logs={name}=other.jsonl"
    ran = substrate("run", *logs, "--plans", "plans", "--json")
    assert ran.returncode == 2
    assert ran.stderr.splitlines()[-1].startswith(f"substrate: source app: {damaged}")
    assert ran.json["materialized"] == {"sources": [name], "plans": [name]}
    assert damaged.name in (store / "report.html").read_text()
