import json
import shutil
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from substrate_pipeline import dagster_definitions
from substrate_pipeline.pipeline.lanes import GRAPHS
from substrate_pipeline.plans.tables import PlanGates
from substrate_pipeline.project import Project
from tests.support.leaks import leaks
from tests.support.logs import DATA, append, call, released_project, table, truncated
from tests.support.steps import run_step

pytestmark = pytest.mark.filterwarnings("ignore::dagster.PreviewWarning")

LIVE_DAY = datetime(2026, 12, 25, 11, tzinfo=UTC)
IN_CONTRACT, NO_ERROR = "contract_samples.calls_keep_their_contract", "source_history.no_open_error"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(DATA, tmp_path / "data")


@pytest.fixture
def definitions(folder):
    return dagster_definitions(folder / "substrate.toml", store=folder / "store")


@pytest.fixture
def project(folder):
    return Project.open(folder / "store", folder / "substrate.toml")


@pytest.fixture
def audit(project):
    """Runs one source's or plan's steps without Dagster, which is quicker."""

    def run(lane, *names):
        for name in names:
            for step in GRAPHS[lane].steps:
                run_step(project, lane, name, step, datetime.now(UTC))

    return run


@pytest.fixture
def launch(definitions, instance):
    instance.add_dynamic_partitions("sources", ["dispatcher", "dispatcher_buggy"])
    instance.add_dynamic_partitions("plans", ["harbour_ferry", "library_solar"])

    def run(job, key=None, *assets, **options):
        job = definitions.resolve_job_def(job)
        options["asset_selection"] = [*map(dg.AssetKey, assets)] or None
        return job.execute_in_process(instance=instance, partition_key=key, **options)

    return run


def failed_checks(result):
    evaluations = result.get_asset_check_evaluations()
    return {f"{e.asset_key.path[-1]}.{e.check_name}" for e in evaluations if not e.passed}


def versions(result):
    made = [event.materialization for event in result.get_asset_materialization_events()]
    return {m.asset_key.path[-1]: m.tags["dagster/data_version"] for m in made}


def test_our_assets_merge_into_another_project_each_fully_described(definitions):
    theirs = dg.Definitions(assets=[dg.asset(name="theirs", deps=["audit_report"])(lambda: 1)])
    dg.Definitions.validate_loadable(dg.Definitions.merge(theirs, definitions))
    specs = definitions.resolve_all_asset_specs()
    assert len(specs) == 23
    for spec in specs:
        assert spec.description.startswith("One row per")
        assert spec.code_version
        if not spec.key.path[-1].endswith("_status"):
            assert all(it.description for it in spec.metadata["dagster/column_schema"].columns)


def test_the_graph_is_the_one_that_the_steps_declare(definitions):
    deps = {
        spec.key.path[-1]: {dep.asset_key.path[-1] for dep in spec.deps}
        for spec in definitions.resolve_all_asset_specs()
    }
    assert deps.pop("audit_report") == {"source_history", "plan_history"}
    assert [deps.pop(f"{lane}_status") for lane in GRAPHS] == [{"source_history"}, {"plan_history"}]
    assert deps == {
        step.name: {parent.name for parent in parents}
        for graph in GRAPHS.values()
        for step, parents in graph.parents.items()
    }
    assert deps["chain_verdicts"] == {"call_fixtures", "dispatch_chain"}


def written(store):
    return {path: path.stat().st_mtime_ns for path in store.rglob("*.parquet")}


@pytest.mark.parametrize(("lane", "key"), [("source", "dispatcher"), ("plan", "library_solar")])
def test_an_asset_alone_writes_only_its_own_table(folder, project, audit, launch, lane, key):
    audit(lane, key)
    append(folder / "logs/solve_history.jsonl", truncated("x", LIVE_DAY - timedelta(1)), "{oops\n")
    (folder / "chain.toml").write_text((folder / "chain.toml").read_text().replace("4", "2"))
    shutil.copytree(folder / "plans/v1/library_solar", folder / "plans/v4/library_solar")

    # No step sees the edits before those above it have.
    before = written(folder / "store")
    for step in reversed(GRAPHS[lane].steps):
        if step.inputs:
            run_step(project, lane, key, step, datetime.now(UTC))
    assert written(folder / "store") == before

    for step in GRAPHS[lane].steps:
        before = written(folder / "store").items()
        assert versions(launch(f"audit_{lane}", key, step.name)).keys() == {step.name}
        changed = before ^ written(folder / "store").items()
        # The sample has no command to replay, so that table stays empty.
        assert {path.parts[-3] for path, _ in changed} == {step.name} - {"replay_verdicts"}


def test_no_verdict_is_recorded_over_tables_that_are_behind(folder, audit, launch):
    audit("source", "dispatcher")
    append(folder / "logs/solve_history.jsonl", truncated("x", LIVE_DAY - timedelta(1)))
    launch("audit_source", "dispatcher", "raw_logs", "call_fixtures")
    assert failed_checks(launch("audit_source", "dispatcher", "source_history")) == {NO_ERROR}
    assert table(folder / "store", "source_history")["change"].max() == 1


def test_an_asset_whose_parent_was_never_made_points_to_its_job(launch):
    with pytest.raises(dg.Failure, match=r"needs contract_samples.*launch the job audit_source"):
        launch("audit_source", "dispatcher", "contract_drift")


def test_the_schedule_is_on_and_follows_the_config(folder):
    append(folder / "substrate.toml", '[schedule]\nat = "3:30"\ntimezone = "Europe/Paris"\n')
    schedules = dagster_definitions(folder / "substrate.toml", store=folder / "store").schedules
    assert {(s.cron_schedule, s.execution_timezone, s.default_status) for s in schedules} == {
        ("30 3 * * *", "Europe/Paris", dg.DefaultScheduleStatus.RUNNING)
    }


OVERCHARGED = {"model": "gpt-4o", "cost_usd": 3.5}


def drifting():
    days = [(LIVE_DAY - timedelta(days=2), 100), (LIVE_DAY - timedelta(days=1), 300)]
    return [call(f"{at}{n}", at, prompt_tokens=size) for at, size in days for n in range(50)]


@pytest.mark.parametrize(
    ("lines", "checks"),
    [
        (
            ["{oops\n", call("x", LIVE_DAY, finish_reason="eos")],
            {"rejected_lines.every_line_is_read", IN_CONTRACT, NO_ERROR},
        ),
        (
            [truncated("x", LIVE_DAY)],
            {"chain_verdicts.decisions_follow_the_chain", NO_ERROR},
        ),
        (
            [*drifting(), call("x", LIVE_DAY, **OVERCHARGED)],
            {"contract_drift.no_drift", "call_symptoms.no_symptom"},
        ),
    ],
)
def test_a_finding_fails_its_check_and_the_assets_still_materialize(folder, launch, lines, checks):
    append(folder / "logs/solve_history.jsonl", *lines)
    result = launch("audit_source", "dispatcher", tags={"substrate/as_of": "2026-12-26T00:00Z"})
    assert (len(versions(result)), failed_checks(result)) == (13, checks)


def test_a_broken_chain_is_red_at_its_root(folder, launch):
    (folder / "chain.toml").write_text("oops")
    result = launch("audit_source", "dispatcher", "dispatch_chain")
    assert failed_checks(result) == {"dispatch_chain.chain_can_be_read"}


def listed_files(result, asset):
    [made] = result.asset_materializations_for_node(asset)
    return {row.data["file"]: row.data["problem"] for row in made.metadata["files"].records}


def test_a_missing_log_is_named_at_its_root_and_the_assets_still_materialize(folder, launch):
    (log := folder / "logs/solve_history.jsonl").unlink()
    result = launch("audit_source", "dispatcher")
    assert listed_files(result, "raw_logs")[str(log)]
    unread = {"raw_logs.logs_can_be_opened", "call_fixtures.every_file_is_read"}
    assert (len(versions(result)), failed_checks(result)) == (13, {*unread, IN_CONTRACT, NO_ERROR})


@pytest.mark.parametrize(("version", "is_red"), [("v1", False), ("v3", True)])
def test_a_broken_plan_is_listed_at_its_root_and_red_if_newest(folder, launch, version, is_red):
    (file := folder / "plans" / version / "library_solar/parameters.json").write_text("{oops")
    result = launch("audit_plan", "library_solar", "plan_files")
    assert ("plan_files.newest_files_can_be_read" in failed_checks(result)) == is_red
    files = listed_files(result, "plan_files")
    assert [name for name in files if files[name]] == [str(file)] == [*files][:1]


def test_the_reports_checks_speak_for_every_partition_and_say_who_fails(folder, audit, launch):
    append(folder / "substrate.toml", '[webhook]\nurl_env = "AN_UNSET_VARIABLE"\n')
    statuses = {"source_status.no_open_error", "plan_status.no_open_error"}
    audit("plan", "library_solar")
    assert failed_checks(launch("report")) == {"audit_report.nothing_is_stale", *statuses}
    audit("plan", "harbour_ferry")
    audit("source", "dispatcher_buggy", "dispatcher")
    report = launch("report")
    ours = {"no_open_error", "nothing_is_stale", "alerts_are_delivered"}
    assert failed_checks(report) == {f"audit_report.{name}" for name in ours} | statuses
    checks = report.get_asset_check_evaluations()
    assert {
        c.asset_key.path[-1]: c.description for c in checks if c.check_name == "no_open_error"
    } == {
        "source_status": "Open errors in `dispatcher_buggy`.",
        "plan_status": "Open errors in `harbour_ferry`.",
        "audit_report": "Open errors in `harbour_ferry`, `dispatcher_buggy`.",
    }


def test_the_report_offers_a_new_plan_and_withdraws_a_deleted_one(folder, launch, instance):
    launch("report")
    assert "school_meals" in instance.get_dynamic_partitions("plans")
    for plan in folder.glob("plans/*/harbour_ferry"):
        shutil.rmtree(plan)
    launch("report")
    assert sorted(instance.get_dynamic_partitions("plans")) == ["library_solar", "school_meals"]


def test_a_table_that_breaks_its_model_is_not_published_and_blocks_the_rest(
    folder, launch, monkeypatch
):
    make = PlanGates.of
    monkeypatch.setattr(PlanGates, "of", lambda rows: make(rows).with_columns(pass_rate=2.0))
    result = launch("audit_plan", "library_solar", raise_on_error=False)
    assert versions(result).keys() == {"plan_files", "signal_ledgers", "source_claims"}
    assert not (folder / "store/plan_gates").exists()
    assert "audit_report.no_open_error" in failed_checks(launch("report"))


def test_data_versions_follow_content(folder, launch):
    def extract():
        assets = "plan_files", "signal_ledgers", "plan_gates"
        return versions(launch("audit_plan", "library_solar", *assets))

    first = extract()
    assert extract() == first
    file = folder / "plans/v3/library_solar/parameters.json"
    plan = json.loads(file.read_text())
    plan["key_values"][0]["label"] += " (revised)"
    file.write_text(json.dumps(plan))
    assert {name for name, _ in first.items() - extract().items()} == {
        "plan_files",
        "signal_ledgers",
    }


def test_an_audit_alone_on_changed_files_points_to_its_job(folder, launch):
    result = launch("audit_plan", "library_solar")
    assert (len(versions(result)), failed_checks(result)) == (7, set())
    append(folder / "plans/v3/library_solar/parameters.json", " ")
    alone = launch("audit_plan", "library_solar", "preservation_audits")
    [failed] = [check for check in alone.get_asset_check_evaluations() if not check.passed]
    assert "v3/library_solar/parameters.json. Launch the job audit_plan" in failed.description


def status(result, lane):
    checks = result.get_asset_check_evaluations()
    [check] = [it for it in checks if it.asset_key.path[-1] == f"{lane}_status"]
    return check


def test_before_any_run_no_status_is_green_and_each_plots_its_zeros(launch):
    report = launch("report")
    for lane in GRAPHS:
        check = status(report, lane)
        assert (check.passed, check.severity) == (False, dg.AssetCheckSeverity.ERROR)
        assert check.description.startswith("Not audited yet: ")
    made = report.get_asset_materialization_events()
    [plans] = [it.materialization for it in made if it.asset_key.path[-1] == "plan_status"]
    counts = {name: entry.value for name, entry in plans.metadata.items()}
    assert counts == {"error": 0, "stale": 3, "warning": 0, "clean": 0}


def test_a_status_or_its_check_is_launched_alone_and_writes_no_report(
    folder, definitions, instance, launch
):
    key = dg.AssetCheckKey(dg.AssetKey("plan_status"), "no_open_error")
    job = definitions.resolve_job_def("report").get_subset(
        asset_selection=set(), asset_check_selection={key}
    )
    alone = job.execute_in_process(instance=instance)
    assert (failed_checks(alone), versions(alone)) == ({"plan_status.no_open_error"}, {})
    assert versions(launch("report", None, "source_status")).keys() == {"source_status"}
    assert not (folder / "store/report.html").exists()


def test_each_failing_plan_has_a_row_before_any_has_two(folder, audit, launch, monkeypatch):
    monkeypatch.setattr("substrate_assets.steps._FINDINGS_SHOWN", 3)
    for version in ("v2", "v3"):
        plans = folder / "plans" / version
        shutil.copytree(plans / "harbour_ferry", plans / "twin")
    audit("plan", "harbour_ferry", "twin")
    shown = status(launch("report"), "plan").metadata
    rows = [record.data for record in shown["incidents"].records]
    assert {row["name"] for row in rows[:2]} == {"harbour_ferry", "twin"}
    assert "`" not in str(rows)
    assert shown["further incidents"].value.endswith("more are in the report.")


def test_an_error_that_is_kept_open_fails_the_audits_check_too(folder, audit, launch):
    audit("plan", "harbour_ferry")
    shutil.copytree(folder / "plans/v3", folder / "plans/v2b")
    assert failed_checks(launch("audit_plan", "harbour_ferry")) == {
        "preservation_audits.signals_are_preserved",
        "plan_history.no_open_error",
    }


@pytest.mark.parametrize("last", ["typo", "harbour_ferry"])
def test_a_partition_that_does_not_exist_leaves_with_its_colour(audit, launch, instance, last):
    audit("plan", "harbour_ferry")
    instance.add_dynamic_partitions("plans", ["typo"])
    launch("audit_plan", "typo", raise_on_error=False)
    if last == "harbour_ferry":
        launch("audit_plan", last, "plan_history")
    launch("report")
    assert "typo" not in instance.get_dynamic_partitions("plans")
    key = dg.AssetCheckKey(dg.AssetKey("plan_history"), "no_open_error")
    shown = instance.get_latest_asset_check_evaluation_record(key).evaluation
    assert (shown.partition, shown.passed) == (last, last == "typo")


@pytest.mark.parametrize("asset", ["audit_report", "source_status"])
def test_the_report_of_an_older_store_shows_nothing_private(tmp_path, instance, asset):
    project = released_project(DATA.with_name("tests") / "store/format_2_with_secrets", tmp_path)
    definitions = dagster_definitions(project.inputs.config, store=project.store.root)
    result = definitions.resolve_job_def("report").execute_in_process(
        instance=instance, asset_selection=[dg.AssetKey(asset)]
    )
    private = ["Madeup", "insulin", "Xq7", "Jr5"]
    assert leaks(project.store.root, private) == {}
    assert [text for text in private if text in str(result.all_events)] == []
