"""`format_1/store` is what the first release made of `format_1/inputs`. Never write it again."""

import json
from pathlib import Path

import duckdb
import polars as pl
import pytest

from substrate_pipeline.pipeline.lanes import open_for_writing
from substrate_pipeline.pipeline.report import alert_once
from substrate_pipeline.pipeline.why import why
from substrate_pipeline.project import Project
from substrate_pipeline.store import parquet
from substrate_pipeline.store.migrations import upgraded_copy
from substrate_pipeline.store.store import Store
from tests.support.crashes import content_of, killed_at_each_rename
from tests.support.logs import after, append, call, released_project, table
from tests.support.steps import run_steps

FORMAT_1 = Path(__file__).with_name("format_1")
LATER = ("--as-of", after(hours=3).isoformat())
WARNINGS_OF_NEW_CHECKS = 5


@pytest.fixture
def store(tmp_path):
    return released_project(FORMAT_1, tmp_path).store.root


def project_of(store):
    return Project.open(store, store.with_name("inputs") / "substrate.toml")


def test_its_history_and_report_open(substrate, store):
    changes = substrate("why", "--source", "app", "--store", store, "--json").json["changes"]
    assert [(change["after"]["calls"], change["after"]["errors"]) for change in changes] == [
        (9, 2),
        (7, 1),
    ]
    [change] = substrate("why", "--plan", "ferry", "--store", store, "--json").json["changes"]
    assert change["after"]["fates"]["lost"] == 3
    report = substrate("report", "--store", store, "--format", "markdown", *LATER).stdout
    assert all(rule in report for rule in ("missed_retry", "risk_band_unearned"))


@pytest.mark.parametrize("logs_remain", [True, False])
def test_a_run_on_it_loses_and_doubles_nothing(substrate, store, logs_remain):
    log, stored = Path("inputs/app.jsonl"), table(store, "call_fixtures")
    # With a new first line, the whole file is read again, and only the keys prevent doubles.
    earlier = log.read_text() if logs_remain else ""
    log.write_text(call("new"))
    append(log, earlier)
    config = ("--config", "inputs/substrate.toml")
    result = substrate("run", *config, "--store", store, *LATER, "--json").json

    assert (result["sources"]["app"]["calls"], len(result["audits"])) == (10, 1)
    now = table(store, "call_fixtures").filter(
        table(store, "call_fixtures")["request_id"].ne_missing("new")
    )
    if logs_remain:
        stored = stored.with_columns(stored["line"] + 1, file=pl.lit(now["file"][0]))
    assert now.select(stored.columns).sort("call_key").equals(stored.sort("call_key"))
    assert table(store, "source_history")["change"].unique().sort().to_list() == [1, 2, 3]
    assert result["sources"]["app"]["finding_counts"]["missed_retry"] == 1


def test_reading_it_writes_nothing(substrate, store):
    before = {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}
    told = substrate("why", "--source", "app", "--request", "c", "--store", store, "--json").json
    assert [finding["rule"] for finding in told["attempts"][0]["findings"]] == ["missed_retry"]
    assert substrate("report", "--store", store, *LATER).returncode == 0
    assert substrate("check-store", "--store", store).returncode == 0
    assert {path: path.read_bytes() for path in store.rglob("*") if path.is_file()} == before


def test_its_open_findings_are_listed(substrate, store):
    listed = substrate("findings", "--source", "app", "--store", store, "--json").json
    assert "missed_retry" in [finding["rule"] for finding in listed["findings"]]


def test_a_plan_that_had_no_pair_opens(substrate, store):
    verdict = store / "state/plans/ferry/verdict.json"
    verdict.write_text(json.dumps(json.loads(verdict.read_text()) | {"latest": {}}))
    assert substrate("report", "--store", store, *LATER).returncode == 0


def test_its_failed_calls_gain_their_class(store):
    day = store / "call_fixtures/app/2026-03-10.parquet"
    failed = parquet.read(day).with_columns(error=pl.lit("Error code: 429 - slow down"))
    day.write_bytes(parquet.encode(failed)[0])
    open_for_writing(Store(store))
    assert set(parquet.read(day)["status", "error_class"].rows()) == {(429, "rate_limit")}


@pytest.mark.parametrize(
    "name", ["call_fixtures/app/2026-03-10.parquet", "state/sources/app/reading.json"]
)
def test_its_damaged_file_is_named_where_it_lies(substrate, store, name):
    (store / name).write_bytes(b"oops")
    assert substrate("check-store", "--store", store).stdout.startswith(f"{store / name}: damaged")


def test_the_copy_of_a_write_protected_one_can_be_written(store):
    folders = [store, *store.glob("**/")]
    for folder in folders:
        folder.chmod(0o555)
    with upgraded_copy(Store(store)) as copy:
        assert all(folder.stat().st_mode & 0o200 for folder in copy.files.glob("**/"))
    for folder in folders:
        folder.chmod(0o755)


def test_an_upgrade_alone_brings_only_the_warnings_of_new_checks_and_no_alert(store):
    history = table(store, "source_history")
    latest = run_steps(project_of(store), after(hours=3))
    assert table(store, "source_history").select(history.columns).equals(history)
    upgrade, _ = why(project_of(store), "plan", "ferry").changes
    assert ({item.severity for item in upgrade.new}, upgrade.resolved) == ({"warning"}, [])
    assert alert_once(project_of(store).store, latest, print) == 0
    assert table(store, "call_fixtures")["file_id"].null_count() == 0


def test_its_findings_can_be_put_in_a_baseline(substrate, store):
    assert substrate("baseline", "--store", store, "--out", "accepted.toml").returncode == 0
    ran = substrate("run", "--store", store, "--waivers", "accepted.toml", *LATER, "--json")
    # Format 1 did not keep the gate of an unearned band, so only a later baseline can accept it.
    assert ran.json["unwaived"] == {"error": 1, "warning": WARNINGS_OF_NEW_CHECKS}
    assert substrate("baseline", "--store", store, "--out", "accepted.toml").returncode == 0
    ran = substrate("run", "--store", store, "--waivers", "accepted.toml", *LATER, "--json")
    assert ran.json["unwaived"] == {"error": 0, "warning": 0}


def test_a_format_that_comes_with_the_upgrade_reaches_its_calls(store):
    match = '[{ request_id = ["d", "!"] }, { model = "m-1", ts = "!", id = "!" }]'
    warm_up = f"[formats.warm_up]\nis_call = false\nmatch = {match}"
    append(store.with_name("inputs") / "substrate.toml", warm_up)
    totals = run_steps(project_of(store), after(hours=3)).sources[0].totals
    assert (totals.calls, "undocumented_finish_reason" in totals.finding_counts) == (6, False)


def test_its_chain_findings_stay_while_its_chain_is_broken(store):
    (store.with_name("inputs") / "chain.toml").write_text("oops")
    counts = run_steps(project_of(store), after(hours=3)).sources[0].finding_counts
    assert (counts["missed_retry"], counts["unreadable_input"]) == (1, 1)


def test_a_source_that_is_no_longer_audited_gains_the_new_columns_too(store):
    append(log := store.with_name("other.jsonl"), call("x"))
    run_steps(Project.open(store, logs={"other": str(log)}), after(hours=3))
    calls = duckdb.read_parquet(f"{store}/call_fixtures/**/*.parquet")
    assert calls.aggregate("source, count(*), count(file_id)").order("source").fetchall() == [
        ("app", 9, 0),
        ("other", 1, 1),
    ]


def assert_whole(store):
    """With its log gone, it keeps its calls, findings and history, and reports only the log."""
    [first_report] = why(project_of(store), "plan", "ferry").changes
    latest = run_steps(project_of(store), after(hours=3))
    for name in ("call_fixtures", "source_findings", "plan_findings", "plan_history"):
        was, now = table(FORMAT_1 / "store", name).drop("file", strict=False), table(store, name)
        if name == "plan_findings":  # Since then, they have gained checks and lines.
            was, now = was.drop("line"), now.filter(pl.col("rule").is_in([*was["rule"]]))
        if name == "plan_history":
            now = now.filter(change=first_report.change)
        assert sorted(map(str, now[was.columns].rows())) == sorted(map(str, was.rows()))
    assert latest.plans[0].changes[-1].change == first_report.change
    newest, *earlier = why(project_of(store), "source", "app").changes
    assert [(change.after.calls, change.after.errors) for change in earlier] == [(9, 2), (7, 1)]
    assert [item.rule for item in newest.new] == ["unreadable_input"]
    assert [(it.rule, it.ending) for it in newest.closed] == [("unreadable_line", "closed")]
    assert newest.resolved == []
    assert (newest.after.calls, newest.changed) == (9, [])
    assert json.loads((store / "format.json").read_text()).keys() == {"format", "columns"}


def test_a_kill_at_each_rename_of_the_migration(store):
    (store.with_name("inputs") / "app.jsonl").unlink()
    kills, upgraded = 0, set()
    for _ in killed_at_each_rename(store, lambda: open_for_writing(Store(store))):
        open_for_writing(Store(store))
        if (content := content_of(store)) not in upgraded:
            upgraded.add(content)
            assert_whole(store)
        kills += 1
    assert kills > 15
