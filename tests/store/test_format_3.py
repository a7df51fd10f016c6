"""A store of format 3, with cleaned errors and sealed secrets. Never write it again."""

from pathlib import Path

import pytest

from substrate_pipeline.pipeline.why import why
from tests.support.logs import after, call, released_project, table
from tests.support.steps import run_steps


@pytest.fixture
def project(tmp_path):
    return released_project(Path(__file__).with_name("format_3"), tmp_path)


def test_its_history_and_findings_open(substrate, project):
    store = ("--store", project.store.root)
    assert [change.after.calls for change in why(project, "source", "app").changes] == [5]
    assert substrate("check-store", *store).returncode == 0
    assert "“‹secret-1›”" in substrate("findings", "--plan", "mail.yaml", *store).stdout


def test_a_run_on_it_keeps_its_calls_and_their_usage_without_their_log(tmp_path, project):
    stored = table(project.store.root, "call_fixtures")
    (tmp_path / "inputs" / "app.jsonl").write_text(call("new", after(hours=2)))
    totals = run_steps(project, after(hours=3)).sources[0].totals
    assert (totals.calls, totals.finding_counts["missed_retry"]) == (6, 2)
    kept = ["call_key", "error", "error_hash", "service_tier", "web_searches"]
    assert set(stored[kept].rows()) < set(table(project.store.root, "call_fixtures")[kept].rows())
    assert stored["web_searches"].sum() == 2
