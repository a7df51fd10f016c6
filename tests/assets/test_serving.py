"""The real daemon, web server and browser."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import dagster as dg
import pytest
from playwright.sync_api import expect

from tests.support.browser import browser_tab
from tests.support.logs import DATA, append, call, table
from tests.support.services import free_port, processes_on, programs_on, run_command, ui

pytestmark = pytest.mark.services
COMMAND = (sys.executable, "-m", "substrate_pipeline")


def eventually(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.5)
    return result


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Two plans in two versions, audited once."""
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    for version in ("v1", "v2"):
        for plan in ("harbour_ferry", "library_solar"):
            shutil.copytree(DATA / "plans" / version / plan, tmp_path / "plans" / version / plan)
    (tmp_path / "substrate.toml").write_text('plans = "plans"\n[schedule]\nenabled = false\n')
    subprocess.run([*COMMAND, "run"], cwd=tmp_path, check=True, capture_output=True)
    return tmp_path


@contextmanager
def serving(folder, stop_with):
    """Gives the UI's address and instance, and on the way out checks that no process is left."""
    store, log = folder / ".substrate", folder / "ui.log"
    with ui(log, cwd=folder) as (server, url):
        with dg.DagsterInstance.from_config(str(store / "dagster")) as instance:
            yield url, instance
        assert len(processes_on(store)) >= 3
        server.send_signal(stop_with)
        assert server.wait(60) == 0
    eventually(lambda: not processes_on(store), seconds=5)
    assert log.read_text() == f"Serving {url}; Ctrl-C stops it.\n"


def launched(instance, job, **filters):
    """The job's successful runs, oldest first, without those of the command."""
    done = dg.RunsFilter(job_name=job, statuses=[dg.DagsterRunStatus.SUCCESS], **filters)
    return [
        r
        for r in instance.get_run_records(done, ascending=True)
        if "substrate/cli" not in r.dagster_run.tags
    ]


def looked_at(folder):
    return json.loads((folder / ".substrate/state/look.json").read_text())["at"]


def test_a_tick_picks_up_a_new_version_and_the_next_recomputes_nothing(folder):
    for new in ("v3/harbour_ferry", "v3/school_meals"):
        shutil.copytree(DATA / "plans" / new, folder / "plans" / new)
    (folder / "substrate.toml").write_text('plans = "plans"\n[schedule]\ncron = "* * * * *"\n')
    with serving(folder, signal.SIGTERM) as (_, instance):
        eventually(lambda: len(launched(instance, "audit_plan")) >= 3)
        runs = launched(instance, "audit_plan", tags={"dagster/schedule_name": "nightly_plans"})
        plans = {run.dagster_run.tags["dagster/partition"] for run in runs}
        assert plans == {"harbour_ferry", "library_solar", "school_meals"}
        audit = max(runs, key=lambda run: run.end_time)
        eventually(
            lambda: [r for r in launched(instance, "report") if r.start_time > audit.end_time]
        )
        assert "risk_band_unearned" in (folder / ".substrate/report.html").read_text()

        night, audits = (
            looked_at(folder),
            instance.get_runs_count(dg.RunsFilter(job_name="audit_plan")),
        )
        eventually(lambda: looked_at(folder) != night)
        ticked = time.time()
        eventually(lambda: [r for r in launched(instance, "report") if r.end_time > ticked])
        assert instance.get_runs_count(dg.RunsFilter(job_name="audit_plan")) == audits
    assert set(table(folder / ".substrate", "preservation_audits")["current_version"]) == {
        "v2",
        "v3",
    }


def test_one_plan_is_run_again_from_the_browser_and_the_page_shows_why(folder):
    file = folder / "plans/v2/harbour_ferry/parameters.json"
    plan = json.loads(file.read_text())
    plan["key_values"] = [e for e in plan["key_values"] if e["id"] != "charging_window_minutes"]
    file.write_text(json.dumps(plan))
    others = {path: path.stat().st_mtime_ns for path in folder.glob(".substrate/*/library_solar/*")}

    with serving(folder, signal.SIGINT) as (url, instance), browser_tab() as tab:
        page = tab.page
        page.set_default_timeout(120_000)
        page.goto(f"{url}/locations/substrate/jobs/audit_plan")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_text("Select a partition").click()
        page.get_by_text("harbour_ferry").first.click()
        page.get_by_text("Launch runs to materialize").click()
        page.get_by_role("button", name="Launch 1 run").click()
        [audit] = eventually(lambda: launched(instance, "audit_plan"))
        eventually(
            lambda: [r for r in launched(instance, "report") if r.start_time > audit.end_time]
        )
        page.goto(f"{url}/assets/preservation_audits?view=partitions&partition=harbour_ferry")
        page.get_by_text(
            "version v2: `parameters.json` lost `charging_window_minutes`"
        ).first.wait_for()

    audits = table(folder / ".substrate", "preservation_audits")
    assert audits.filter(fate="lost")["plan", "prior_name"].rows() == [
        ("harbour_ferry", "charging_window_minutes")
    ]
    assert len(others) >= 7
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in others.items())


def test_each_lane_is_red_in_the_graph_though_its_last_run_was_clean(folder):
    for plan in ("v3/harbour_ferry", "v3/library_solar"):
        shutil.copytree(DATA / "plans" / plan, folder / "plans" / plan)
    append(folder / "bad.jsonl", call("a", finish_reason="bored"))
    append(folder / "good.jsonl", call("a"))
    for name in ("bad", "good"):
        append(folder / "substrate.toml", f'[sources.{name}]\nlogs = "{name}.jsonl"\n')
    assert run_command("run", "--strict", cwd=folder).returncode == 1
    append(folder / "good.jsonl", call("b"))
    run_command("run", cwd=folder)
    run_command("run", "--plan", "library_solar", cwd=folder)

    # A large window, because the graph draws only the assets that are in view.
    window = {"width": 2100, "height": 2000}
    with serving(folder, signal.SIGINT) as (url, _), browser_tab(viewport=window) as tab:
        tab.page.goto(f"{url}/asset-groups")
        tab.page.get_by_text("12 assets").wait_for(timeout=120_000)
        tab.page.keyboard.press("Alt+e")
        for lane in ("source", "plan"):
            for asset, colour in ((f"{lane}_history", "green"), (f"{lane}_status", "red")):
                node = tab.page.locator("[style*='--minimal-border']", has_text=asset)
                expect(node).to_have_attribute("style", re.compile(colour), timeout=120_000)


@pytest.mark.parametrize("program", ["dagster-daemon", "dagster-webserver"])
def test_it_says_which_program_died_and_stops_the_others(folder, program):
    store, log = folder / ".substrate", folder / "ui.log"
    with ui(log, cwd=folder) as (server, _):
        [process] = programs_on(store, program)
        assert process.environ()["DAGSTER_DISABLE_TELEMETRY"] == "1"
        process.kill()
        assert server.wait(60) == 2
    assert log.read_text().splitlines()[-1].endswith(f"{program} ended with status -9")
    eventually(lambda: not processes_on(store), seconds=5)


def test_a_store_has_one_ui_and_a_killed_one_leaves_no_process(folder):
    with ui(folder / "ui.log", cwd=folder) as (server, url):
        second = run_command("ui", "--port", free_port(), cwd=folder)
        assert second.returncode == 2
        assert f"its UI is already running, at {url}" in second.stderr
        server.kill()
        eventually(lambda: not processes_on(folder / ".substrate"), seconds=5)
