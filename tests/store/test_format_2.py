"""`format_2/store` is what a release made of `format_2/inputs`. Never write it again."""

from pathlib import Path

import pytest

from substrate_pipeline.pipeline.why import why
from tests.support.logs import after, append, call, released_project, table
from tests.support.steps import run_steps
from tests.support.traffic import span

FORMAT_2 = Path(__file__).with_name("format_2")


@pytest.fixture
def project(tmp_path):
    return released_project(FORMAT_2, tmp_path)


def test_its_history_and_report_open(substrate, project):
    assert [change.after.calls for change in why(project, "source", "app").changes] == [12, 9]
    assert len(why(project, "plan", "ferry").changes) == 1
    assert substrate("check-store", "--store", project.store.root).returncode == 0
    report = substrate("report", "--store", project.store.root, "--format", "markdown").stdout
    assert all(rule in report for rule in ("missed_retry", "risk_band_unearned"))
    listed = substrate("findings", "--source", "app", "--store", project.store.root)
    assert "missed_retry" in listed.stdout


@pytest.mark.parametrize("logs_remain", [True, False])
def test_a_run_on_it_loses_and_doubles_nothing(tmp_path, project, logs_remain):
    log, stored = tmp_path / "inputs" / "app.jsonl", table(project.store.root, "call_fixtures")
    # With a new first line, the whole file is read again, and only the keys prevent doubles.
    log.write_text(call("new") + (log.read_text() if logs_remain else ""))
    totals = run_steps(project, after(hours=3)).sources[0].totals
    now = table(project.store.root, "call_fixtures")
    assert (totals.calls, totals.finding_counts["missed_retry"]) == (13, 1)
    kept = [column for column in stored.columns if column not in ("file", "file_id", "line")]
    assert set(stored[kept].rows()) < set(now[kept].rows())


def test_a_span_within_one_of_its_spans_takes_that_ones_place(tmp_path, project):
    append(tmp_path / "inputs" / "app.jsonl", span("inner", "outer", reason="tool_calls"))
    totals = run_steps(project, after(hours=3)).sources[0].totals
    assert (totals.calls, totals.finish_reasons["tool_calls"]) == (12, 1)
