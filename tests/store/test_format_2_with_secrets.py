"""A release's store of format 2, with made-up private text. Never write it again."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from substrate_pipeline.pipeline.lanes import open_for_writing
from substrate_pipeline.pipeline.why import why
from tests.support.leaks import leaks
from tests.support.logs import after, released_project, table
from tests.support.steps import run_steps

# Only the history still has `Jr5`, and messages hold only the start of the long `Zk4` key.
PRIVATE = ("Madeup", "insulin", "0a1b2c3d", "Xq7", "Jr5", "Lm3", "Zk4Zk4", "pw81")


@pytest.fixture
def project(tmp_path):
    project = released_project(Path(__file__).with_name("format_2_with_secrets"), tmp_path)
    assert {it for found in leaks(project.store.root, PRIVATE).values() for it in found} == {
        *PRIVATE
    }
    return project


def test_opening_it_for_writing_cleans_it_and_keeps_its_calls_and_history(substrate, project):
    before = table(project.store.root, "call_fixtures")
    open_for_writing(project.store)
    assert leaks(project.store.root, PRIVATE) == {}
    now = table(project.store.root, "call_fixtures")
    kept = [name for name in before.columns if name not in ("error", "usage_problem")]
    assert now[kept].equals(before[kept])
    assert now["error_hash"].drop_nulls().n_unique() == 2
    assert len(why(project, "plan", "mail.yaml").changes) == 2
    assert substrate("check-store", "--store", project.store.root).returncode == 0


def test_rules_on_errors_decide_as_before_once_the_log_is_gone(tmp_path, project):
    (tmp_path / "inputs" / "app.jsonl").write_text("")
    latest = run_steps(project, after(hours=2))
    assert (latest.sources[0].totals.calls, latest.finding_counts["missed_retry"]) == (5, 2)
    assert leaks(project.store.root, PRIVATE) == {}


@pytest.mark.parametrize(
    "command",
    [
        "report",
        "report --format junit",
        "why --source app --request a --json",
        "why --plan mail.yaml --json",
        "findings --source app",
        "findings --plan mail.yaml --json",
    ],
)
def test_reading_it_as_it_is_shows_nothing_private(substrate, project, command):
    ran = substrate(*command.split(), "--store", project.store.root)
    assert ran.returncode == 0
    assert "missed_retry" in ran.stdout or "value_changed" in ran.stdout
    assert [text for text in PRIVATE if text in ran.stdout] == []


def test_dagsters_record_of_runs_is_cleaned_and_kept(project):
    (file := project.store.root / "dagster/history/runs/index.db").parent.mkdir(parents=True)
    events = [
        {"md_str": r"`password` went from “made\_up\*first-Xq7” to “made\_up\*second-Jr5”"},
        {"text": 'the chain says retry, given {"error":"Timeout for \'Pat Madeup\'"}'},
        {"text": "`retries` went from 3 to 4"},
    ]
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("CREATE TABLE event_logs (event TEXT)")
        database.executemany(
            "INSERT INTO event_logs VALUES (?)", [(json.dumps(e),) for e in events]
        )
    open_for_writing(project.store)
    assert leaks(project.store.root, PRIVATE) == {}
    with closing(sqlite3.connect(file)) as database:
        now = [json.loads(event) for (event,) in database.execute("SELECT event FROM event_logs")]
    assert now[0] == {"md_str": "`password` went from “[masked]” to “[masked]”"}
    assert now[2] == events[2]
