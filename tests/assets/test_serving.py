"""The real daemon, web server and browser."""

import json
import re
import shutil
import signal
import time
from contextlib import contextmanager

import dagster as dg
import pytest
from playwright.sync_api import expect

from substrate_pipeline.project import Project
from tests.support.browser import browser_tab
from tests.support.logs import DATA, append, call, table
from tests.support.services import free_port, processes_on, programs_on, ui, wait_for
from tests.support.steps import run_steps

pytestmark = pytest.mark.services


def eventually(condition):
    """Wait for something that takes a query to see."""
    return wait_for(lambda: time.sleep(0.5) or condition(), "the daemon")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Two plans in two versions."""
    monkeypatch.chdir(tmp_path)
    for version in ("v1", "v2"):
        for plan in ("harbour_ferry", "library_solar"):
            shutil.copytree(DATA / "plans" / version / plan, tmp_path / "plans" / version / plan)
    (tmp_path / "substrate.toml").write_text('plans = "plans"\n[schedule]\nenabled = false\n')
    return tmp_path


@contextmanager
def serving(folder):
    """Gives the UI's process, address and instance. No process may be left once it has ended."""
    store = folder / ".substrate"
    with (
        ui(folder / "ui.log", cwd=folder) as (server, url),
        dg.DagsterInstance.from_config(str(store / "dagster")) as instance,
    ):
        assert len(processes_on(store)) >= 3
        yield server, url, instance
        server.wait(60)
        wait_for(lambda: not processes_on(store), "its programs to end")


def launched(instance, job, **filters):
    """The job's successful runs, oldest first, without those of the command."""
    done = dg.RunsFilter(job_name=job, statuses=[dg.DagsterRunStatus.SUCCESS], **filters)
    return [
        r
        for r in instance.get_run_records(done, ascending=True)
        if "substrate/cli" not in r.dagster_run.tags
    ]


def wait_for_the_report_of(instance, audits):
    last = max(run.end_time for run in audits)
    eventually(lambda: [run for run in launched(instance, "report") if run.start_time > last])


def test_a_tick_audits_only_a_new_plan_and_a_killed_ui_leaves_no_process(folder):
    run_steps(Project.open())
    shutil.copytree(DATA / "plans/v2/library_solar", folder / "plans/v2/twin")
    (folder / "substrate.toml").write_text('plans = "plans"\n[schedule]\ncron = "* * * * *"\n')
    with serving(folder) as (server, _, instance):
        tags = {"dagster/schedule_name": "nightly_plans"}
        audits = eventually(lambda: launched(instance, "audit_plan", tags=tags))
        wait_for_the_report_of(instance, audits)
        every_run = instance.get_runs(dg.RunsFilter(job_name="audit_plan"))
        server.kill()
    assert [run.tags["dagster/partition"] for run in every_run] == ["twin"]
    assert "twin" in table(folder / ".substrate", "audit_report")["name"]


def test_the_graph_shows_a_red_lane_and_one_plan_is_run_again_from_the_browser(
    folder, substrate, monkeypatch
):
    store = folder / ".substrate"
    # Each lane gets an error, and then a clean run.
    append(folder / "bad.jsonl", call("a", finish_reason="bored"))
    append(folder / "good.jsonl", call("a"))
    for name in ("bad", "good"):
        append(folder / "substrate.toml", f'[sources.{name}]\nlogs = "{name}.jsonl"\n')
    (folder / "plans/v2/broken").mkdir()
    (folder / "plans/v2/broken/parameters.json").write_text("{oops")
    monkeypatch.setenv("DAGSTER_HOME", str(store / "dagster"))
    ran = substrate("run", "--json").json["materialized"]
    assert ran == {
        "sources": ["bad", "good"],
        "plans": ["broken", "harbour_ferry", "library_solar"],
    }

    file = folder / "plans/v2/harbour_ferry/parameters.json"
    plan = json.loads(file.read_text())
    plan["key_values"] = [e for e in plan["key_values"] if e["id"] != "charging_window_minutes"]
    file.write_text(json.dumps(plan))
    others = {path: path.stat().st_mtime_ns for path in store.glob("*/library_solar/*")}

    # A large window, because the graph draws only the assets that are in view.
    window = {"width": 2100, "height": 2000}
    with serving(folder) as (server, url, instance):
        with browser_tab(viewport=window) as tab:
            page = tab.page
            page.set_default_timeout(120_000)
            page.goto(f"{url}/asset-groups")
            page.get_by_text("14 assets").wait_for()
            page.keyboard.press("Alt+e")
            for lane in ("source", "plan"):
                for asset, colour in ((f"{lane}_history", "green"), (f"{lane}_status", "red")):
                    node = page.locator("[style*='--minimal-border']", has_text=asset)
                    expect(node).to_have_attribute("style", re.compile(colour), timeout=120_000)

            page.goto(f"{url}/locations/substrate/jobs/audit_plan")
            page.get_by_role("button", name="Materialize all").click()
            page.get_by_text("Select a partition").click()
            page.get_by_text("harbour_ferry").first.click()
            page.get_by_text("Launch runs to materialize").click()
            page.get_by_role("button", name="Launch 1 run").click()
            audits = eventually(lambda: launched(instance, "audit_plan"))
            page.goto(f"{url}/assets/preservation_audits?view=partitions&partition=harbour_ferry")
            cause = "version v2: `parameters.json` lost `charging_window_minutes`"
            page.get_by_text(cause).first.wait_for()
        wait_for_the_report_of(instance, audits)
        server.send_signal(signal.SIGINT)
    assert server.returncode == 0
    assert (folder / "ui.log").read_text() == f"Serving {url}; Ctrl-C stops it.\n"
    lost = table(store, "preservation_audits").filter(fate="lost")
    assert lost["plan", "prior_name"].rows() == [("harbour_ferry", "charging_window_minutes")]
    assert len(others) >= 7
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in others.items())


def test_a_store_has_one_ui_which_says_what_died_and_stops_the_rest(folder, substrate):
    with serving(folder) as (server, url, _):
        second = substrate("ui", "--port", free_port())
        assert second.returncode == 2
        assert f"its UI is already running, at {url}" in second.stderr
        [daemon] = programs_on(folder / ".substrate", "dagster-daemon")
        assert daemon.environ()["DAGSTER_DISABLE_TELEMETRY"] == "1"
        daemon.kill()
    assert server.returncode == 2
    assert "dagster-daemon ended with status -9" in (folder / "ui.log").read_text().splitlines()[-1]
