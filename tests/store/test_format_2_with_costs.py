"""A release's store of format 2, with costs, tags and incidents. Never write it again."""

from pathlib import Path

import polars as pl
import pytest

from substrate_pipeline.pipeline.why import why
from tests.support.logs import after, append, call, released_project, table
from tests.support.steps import run_steps


@pytest.fixture
def project(tmp_path):
    return released_project(Path(__file__).with_name("format_2_with_costs"), tmp_path)


def test_its_history_findings_and_report_open(substrate, project):
    store = ("--store", project.store.root)
    assert [change.after.calls for change in why(project, "source", "app").changes] == [6, 5]
    assert substrate("check-store", *store).returncode == 0
    assert "retried after 2.0 s" in substrate("findings", "--source", "app", *store).stdout
    report = substrate("report", "--format", "markdown", *store).stdout
    assert "The gate `charging_margin_minutes` was lost" in report


def test_a_run_on_it_keeps_its_costs_and_tags_without_their_log(tmp_path, project):
    log, stored = tmp_path / "inputs" / "app.jsonl", table(project.store.root, "call_fixtures")
    log.unlink()
    append(log, call("new", after(hours=2)))
    totals = run_steps(project, after(hours=3)).sources[0].totals
    assert (totals.calls, totals.finding_counts["retried_too_early"]) == (7, 1)
    kept = table(project.store.root, "call_fixtures").filter(pl.col("request_id") != "new")
    assert kept[stored.columns].sort("call_key").equals(stored.sort("call_key"))
    assert stored["cost_usd"].max() == 0.5
    assert '{"feature": "chat"}' in stored["tags"]
