"""A source's `replay` command, night after night."""

import json
import sys

import dagster as dg
import pytest

from substrate_pipeline import dagster_definitions
from substrate_pipeline.project import Project
from tests.replay.helpers import CHAIN, PROGRAMS, request
from tests.support.logs import NOON, after, append, table
from tests.support.steps import due, run_steps


@pytest.fixture
def night(tmp_path):
    """Run a night with this mistake in the code, which lies beside the config."""
    (tmp_path / "chain.toml").write_text(CHAIN)
    append(tmp_path / "app.jsonl", request("a", "stop"), request("b", 500, "stop"))

    def run(mistake=None, command=(sys.executable, "-S", "ask.py"), days=0):
        code = (PROGRAMS / "dispatcher.py").read_text()
        (tmp_path / "ask.py").write_text(code.replace("else None", f"else {mistake!r}", 1))
        source = '[sources.app]\nlogs = "app.jsonl"\nchain = "chain.toml"\nfinished = true\n'
        replay = f"replay = {json.dumps(command)}" if command else ""
        (tmp_path / "substrate.toml").write_text(source + replay)
        run.project = Project.open(tmp_path / "store", tmp_path / "substrate.toml")
        return run_steps(run.project, after(days=days, hours=1)).sources[0]

    return run


def causes(verdict):
    return {cause.ingredient: cause.detail for cause in verdict.changes[0].causes}


def test_why_tells_a_new_scenario_from_a_change_in_the_code(night, tmp_path, substrate):
    assert night("no retry of 503").status == "clean"
    assert due(night.project, NOON) == ["app"]

    append(tmp_path / "app.jsonl", request("c", 503, "stop"))
    verdict = night("no retry of 503")
    assert verdict.finding_counts == {"missed_retry": 1}
    assert causes(verdict)["replay"].endswith("(503 → stop) is new")
    assert verdict.incidents[0].summary.startswith("Your code does not retry HTTP 503")
    verdicts = table(tmp_path / "store", "replay_verdicts")
    assert sorted(verdicts["verdict"]) == ["failed", "passed", "passed"]

    # It neither ages, nor is it news when more requests meet it.
    append(tmp_path / "app.jsonl", request("d", 503, "stop", at=after(days=30)))
    later = night("no retry of 503", days=30)
    assert (later.finding_counts, later.changes) == (verdict.finding_counts, verdict.changes)
    assert "2 requests" in later.incidents[0].summary

    repaired = night(days=30)
    assert (repaired.status, repaired.changes[0].counts.resolved) == ("clean", 1)
    assert list(causes(repaired)) == ["replay"]
    scenario = "--request", verdict.findings[0].subject
    told = substrate("why", "--source", "app", *scenario, "--store", "store").stdout
    assert "2 changes in all" in told
    assert "the code now treats scenario" in told


def test_a_replay_that_cannot_run_repairs_nothing(night, tmp_path):
    append(tmp_path / "app.jsonl", request("c", 503, "stop"))
    night("no retry of 503")
    assert night(command=["true"]).finding_counts == {"missed_retry": 1, "nothing_checked": 1}
    removed = night(command=None)
    assert [it.ending for it in removed.changes[0].closed] == ["not checked"] * 2
    assert due(night.project, after(hours=2)) == []
    assert table(tmp_path / "store", "replay_scenarios").height == 3


@pytest.mark.filterwarnings("ignore::dagster.PreviewWarning")
def test_the_assets_check_follows_the_code(night, tmp_path):
    append(tmp_path / "app.jsonl", request("c", 503, "stop"))
    night("no retry of 503")
    definitions = dagster_definitions(tmp_path / "substrate.toml", store=tmp_path / "store")
    job, asset = definitions.resolve_job_def("audit_source"), dg.AssetKey("replay_verdicts")

    def passes():
        with dg.DagsterInstance.ephemeral() as instance:
            instance.add_dynamic_partitions("sources", ["app"])
            result = job.execute_in_process(
                instance=instance, partition_key="app", asset_selection=[asset]
            )
        [check] = result.get_asset_check_evaluations()
        return check.passed

    assert not passes()
    (tmp_path / "ask.py").write_text((PROGRAMS / "dispatcher.py").read_text())
    assert passes()
