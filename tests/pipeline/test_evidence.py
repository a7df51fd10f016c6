"""Evidence that disappears resolves nothing, and leaves nothing clean."""

import json
import shlex
import shutil

import pytest

from substrate_pipeline import verify_logs
from substrate_pipeline.logs import reader, rejects
from substrate_pipeline.pipeline.lanes import GRAPHS
from substrate_pipeline.pipeline.overview import overview
from substrate_pipeline.pipeline.plan.evidence import BASES
from substrate_pipeline.pipeline.report import publish_report
from substrate_pipeline.project import Project
from substrate_pipeline.reports.html import html_report
from tests.support.logs import CHAIN, DATA, NOON, after, append, call, log_project, table, truncated
from tests.support.repositories import commit, git, write
from tests.support.steps import run_step, run_steps

WHOLE, LACKING = {"a": 1, "b": 2}, {"a": 1}


@pytest.fixture
def night(tmp_path):
    """Writes some files, audits `plans` an hour after the last time, and gives the overview."""
    hours = iter(range(100))

    def run(files=(), settings=""):
        write(tmp_path / "plans", dict(files))
        write(tmp_path, {"substrate.toml": f'plans = "plans"\n{settings}'})
        project = Project.open(tmp_path / "store", tmp_path / "substrate.toml")
        return run_steps(project, after(hours=next(hours)))

    return run


def counts(latest):
    return {plan.name: plan.finding_counts for plan in latest.plans if plan.finding_counts}


def copy_ferry(tmp_path, **samples):
    for version, sample in samples.items():
        shutil.copytree(
            DATA / "plans" / sample / "harbour_ferry", tmp_path / "plans" / version / "f"
        )


def test_a_file_that_the_newest_version_lacks_is_missing_until_it_is_back(night):
    missing = {"q.json": {"file_missing": 1}}
    assert counts(night({"v2/p.json": WHOLE, "v2/q.json": WHOLE, "v3/p.json": WHOLE})) == missing
    later = night({"v4/p.json": WHOLE})
    assert (counts(later), later.since_last_run.new.error) == (missing, 0)
    back = night({"v4/q.json": WHOLE})
    assert (back.status, back.since_last_run.resolved) == ("clean", 1)


@pytest.mark.parametrize(
    ("folder", "files", "is_a_version"),
    [("v3", [], True), ("wip", [], True), ("v3", ["log.txt"], True), ("work", ["a.json"], False)],
)
def test_a_newest_folder_with_no_plan(tmp_path, night, folder, files, is_a_version):
    copy_ferry(tmp_path, v1="v2", v2="v2")
    (tmp_path / "plans" / folder).mkdir()
    latest = night({f"{folder}/{name}": "1" for name in files})
    assert counts(latest) == ({"f": {"file_missing": 1}} if is_a_version else {})
    assert latest.comparison.missing == ["f"] * is_a_version


@pytest.mark.parametrize("path", ["plans", "plans/a.json"])
def test_a_commit_that_deletes_the_file(tmp_path, path):
    write(
        tmp_path, {"substrate.toml": f'plans = "{path}"\ngit_versions = 5', "plans/a.json": WHOLE}
    )
    commit(tmp_path)
    shutil.rmtree(tmp_path / "plans")
    commit(tmp_path)
    latest = run_steps(Project.open(tmp_path / "store", tmp_path / "substrate.toml"))
    assert latest.finding_counts == {"file_missing": 1}


@pytest.mark.parametrize(("depth", "is_refused"), [(1, True), (2, True), (3, False)])
def test_a_shallow_clone_is_refused_if_it_lacks_versions(tmp_path, substrate, depth, is_refused):
    write(tmp_path / "origin", {"substrate.toml": 'plans = "out"\ngit_versions = 3'})
    for number in range(4):
        write(tmp_path / "origin/out", {"a.json": {"n": number} | (WHOLE if number < 3 else {})})
        commit(tmp_path / "origin")
    git(tmp_path, "clone", f"--depth={depth}", (tmp_path / "origin").as_uri(), "clone")
    project = Project.open(tmp_path / "store", tmp_path / "clone/substrate.toml")
    assert ("unreadable_input" in run_steps(project).finding_counts) == is_refused
    if is_refused:
        ran = substrate("run", "--config", "clone/substrate.toml")
        assert (ran.returncode, "git fetch --unshallow" in ran.stderr) == (2, True)


def test_plans_that_cannot_be_listed_keep_their_errors(tmp_path, night):
    night({"v1/p.json": WHOLE, "v2/p.json": LACKING})
    shutil.rmtree(tmp_path / "plans")
    latest = night()
    assert counts(latest) == {"p.json": {"signal_lost": 1}, "(inputs)": {"unreadable_input": 1}}


TAMPERINGS = {
    "insert a copy": lambda plans: shutil.copytree(plans / "v11", plans / "v10"),
    "delete the prior": lambda plans: shutil.rmtree(plans / "v9"),
    "edit the prior": lambda plans: write(plans, {"v9/p.json": LACKING}),
    "break the prior": lambda plans: write(plans, {"v9/p.json": "{"}),
    "replace both": lambda plans: (
        shutil.rmtree(plans / "v9"),
        (plans / "v11").rename(plans / "v12"),
    ),
}


@pytest.mark.parametrize("tampering", TAMPERINGS)
def test_a_loss_stays_open_until_the_newest_version_repairs_it(tmp_path, night, tampering):
    night({"v9/p.json": WHOLE, "v11/p.json": LACKING})
    TAMPERINGS[tampering](tmp_path / "plans")
    latest = night()
    [lost] = [it for it in latest.plans[0].findings if it.rule == "signal_lost"]
    assert (lost.new, latest.since_last_run.resolved, latest.since_last_run.closed_errors) == (
        False,
        0,
        0,
    )
    assert lost.message.endswith("(kept open: nothing shows that it was repaired)")
    repaired = night({f"{latest.plans[0].versions[-1]}/p.json": WHOLE})
    assert ("signal_lost" in repaired.finding_counts, repaired.since_last_run.resolved) == (
        False,
        1,
    )


def test_a_version_that_was_pruned_is_still_the_prior_of_the_next(tmp_path, night):
    secret = {"password": "hunter2-x9Qz"}
    night({"v1/p.json": WHOLE | secret})
    shutil.rmtree(tmp_path / "plans/v1")
    assert night({"v2/p.json": LACKING | secret}).finding_counts == {"signal_lost": 1}
    assert night({"v2/p.json": WHOLE | secret}).since_last_run.resolved == 1


def test_a_link_to_the_latest_version_hides_nothing(tmp_path, night):
    write(tmp_path / "plans", {"1/p.json": WHOLE, "2/p.json": LACKING})
    (tmp_path / "plans/latest").symlink_to("2")
    assert night().finding_counts == {"signal_lost": 1}


def test_a_missing_file_outlives_its_versions_until_it_is_waived(tmp_path, night):
    night({"v1/p.json": WHOLE, "v1/q.json": WHOLE})
    shutil.rmtree(tmp_path / "plans/v1")
    for version in ("v2", "v3"):
        assert counts(night({f"{version}/p.json": WHOLE})) == {"q.json": {"file_missing": 1}}
    write(
        tmp_path,
        {"w.toml": '[[waiver]]\nrule = "file_missing"\nsubject = "q.json"\nreason = "Ok."'},
    )
    for _ in range(2):
        latest = night(settings='waivers = "w.toml"')
        assert (latest.status, [plan.name for plan in latest.plans]) == ("clean", ["p.json"])


def test_a_readable_version_repairs_a_broken_one_before_it(tmp_path, night):
    night({"v1/p.json": WHOLE, "v2/p.json": "{"})
    (tmp_path / "plans/v2").rename(tmp_path / "plans/v3")
    assert night().finding_counts == {"unreadable_input": 1}
    latest = night({"v4/p.json": WHOLE})
    assert (latest.status, latest.since_last_run.resolved) == ("clean", 1)


def test_a_repair_needs_only_the_file_that_showed_the_error(tmp_path, night):
    copy_ferry(tmp_path, v2="v2", v3="v3")
    night()
    shutil.rmtree(tmp_path / "plans/v3")
    copy_ferry(tmp_path, v3="v2")
    (tmp_path / "plans/v3/f/bounds.json").unlink()
    assert night().unwaived.error == 0


def test_a_store_that_kept_no_basis_resolves_nothing_without_the_prior(tmp_path, night):
    night({"v9/p.json": WHOLE, "v11/p.json": LACKING})
    shutil.rmtree(tmp_path / "store/state/plans/p.json" / BASES.name)
    shutil.rmtree(tmp_path / "plans/v9")
    assert night().unwaived.error == 1


def test_a_later_version_closes_an_error_unresolved_and_the_top_counts_it(night):
    night({"v1/p.json": {"x": 1, "a": WHOLE}, "v2/p.json": {"x": 1, "a": LACKING}})
    latest = night({"v3/p.json": {"x": 1}})
    assert (latest.since_last_run.resolved, latest.since_last_run.closed_errors) == (0, 1)
    assert "<dt>errors closed unresolved</dt><dd>1</dd>" in html_report(latest)


def test_a_changed_secret_is_not_repaired_by_deleting_the_old_one(tmp_path, night):
    night({"v1/p.json": {"password": "hunter2-x9Qz"}, "v2/p.json": {"password": "tr0ub4dor-k3Y"}})
    shutil.rmtree(tmp_path / "plans/v1")
    assert night().finding_counts == {"value_changed": 1}


def test_deleting_the_simulation_repairs_no_gate(tmp_path, night):
    copy_ferry(tmp_path, v2="v2", v3="v3")
    night()
    (tmp_path / "plans/v3/f/montecarlo.json").unlink()
    latest = night()
    assert latest.since_last_run.resolved == 0
    shutil.copytree(tmp_path / "plans/v3", tmp_path / "plans/v4")
    assert {"risk_band_unearned", "simulation_missing"} <= night().finding_counts.keys()


def test_a_claim_that_left_the_digest_was_not_carried(corpus, tmp_path, night):
    for version in ("46", "49", "58"):
        plan = f"plans/{version}/20260425_mars_gtld"
        shutil.copytree(corpus / plan, tmp_path / plan)
        [change, *_] = night().plans[0].changes
    claims = table(tmp_path / "store", "source_claims").filter(version="58")
    carried = {id_ for id_, by in claims["id", "carried_by"].rows() if by}
    assert {it.subject for it in change.resolved if it.rule == "claim_not_carried"} <= carried
    assert {it.subject for it in change.closed if it.rule == "claim_not_carried"} - {*claims["id"]}


def test_an_unreadable_version_does_not_wear_the_band_before_it(tmp_path, night):
    copy_ferry(tmp_path, v2="v3", v3="v3")
    page = html_report(night({"v3/f/parameters.json": '{"a": "b'}))
    assert "v3 unreadable; v2 was viable" in page
    assert "risk band viable" not in page
    assert "invalid JSON: Unterminated string starting at column 7" in page


def test_calls_from_the_future_are_a_finding_and_as_recent_as_their_lines(tmp_path):
    append(log := tmp_path / "logs/app.jsonl", call("a", after(days=3650)))
    [source] = run_steps(log_project(tmp_path), NOON).sources
    assert (source.finding_counts, source.stale) == ({"clock_ahead": 1}, None)
    assert verify_logs(log)["finding_counts"] == {"clock_ahead": 1}
    assert run_steps(log_project(tmp_path), after(hours=27)).status == "stale"
    append(log, call("b", after(days=3651)))
    assert run_steps(log_project(tmp_path), after(hours=28)).status == "warning"


def test_as_of_an_earlier_day_no_clock_is_wrong(tmp_path):
    append(log := tmp_path / "app.jsonl", call("a"))
    assert verify_logs(log, as_of=after(days=-9))["finding_counts"] == {}


@pytest.mark.parametrize("fault", ["the chain", "a check", "a broken log", "a bad line"])
def test_what_is_taken_away_is_not_resolved(tmp_path, fault):
    append(tmp_path / "logs/app.jsonl", truncated("a"))
    append(tmp_path / "logs/b.jsonl", call("b"), "{oops\n")
    (tmp_path / "logs/c.jsonl.gz").write_bytes(b"\x1f\x8b junk")
    check = '[[checks]]\nname = "own"\nwhen = "output_tokens > 50"\nmessage = "Long."'
    run_steps(log_project(tmp_path, check), after(hours=1))
    config = tmp_path / "substrate.toml"
    if text := {"the chain": 'chain = "chain.toml"', "a check": check}.get(fault):
        config.write_text(config.read_text().replace(text, ""))
    else:
        (tmp_path / "logs" / ("b.jsonl" if fault == "a bad line" else "c.jsonl.gz")).unlink()
    [change, *_] = run_steps(Project.open(tmp_path / "store", config), after(hours=2)).changes
    assert (change.counts.resolved, change.counts.closed) == (0, 1)


def test_a_run_that_ends_halfway_leaves_a_stale_verdict(tmp_path):
    append(tmp_path / "logs/app.jsonl", call("a"))
    run_steps(project := log_project(tmp_path), NOON)
    first = GRAPHS["source"].steps[0]
    run_step(project, "source", "app", first, NOON)
    assert overview(project.store, NOON).status == "clean"
    (tmp_path / "chain.toml").write_text(CHAIN.replace("4", "2"))
    run_step(project, "source", "app", first, NOON)
    assert publish_report(project, NOON).status == "stale"


@pytest.mark.parametrize(
    "file", ["call_fixtures/app/2026-03-10.parquet", "state/sources/app/read.json"]
)
def test_check_store_names_a_deleted_file(tmp_path, substrate, file):
    append(tmp_path / "logs/app.jsonl", call("a"))
    run_steps(log_project(tmp_path), NOON)
    assert substrate("check-store", "--store", "store").returncode == 0
    (tmp_path / "store" / file).unlink()
    ran = substrate("check-store", "--store", "store")
    assert (ran.returncode, f"{file}: missing" in ran.stdout) == (2, True)


@pytest.mark.parametrize("content", ["{}", "[1]", '{"a": 3}'])
@pytest.mark.parametrize(
    "name", ["look", "inputs", "sources/app/unfinished", "sources/app/verdict"]
)
def test_state_that_is_json_of_another_kind_is_named(tmp_path, substrate, name, content):
    append(tmp_path / "logs/app.jsonl", call("a"))
    run_steps(log_project(tmp_path), NOON)
    write(tmp_path, {f"store/state/{name}.json": content})
    for command in ("check-store", "report"):
        ran = substrate(command, "--store", "store")
        assert f"{name}.json: damaged" in ran.stdout + ran.stderr


@pytest.mark.parametrize("at", [NOON, None], ids=["timed", "untimed"])
def test_a_moved_log_is_named_with_the_command_that_counts_it_once(tmp_path, substrate, at):
    def night(sources):
        text = "".join(f'[sources.{name}]\nlogs = "{name}"\nfinished = true\n' for name in sources)
        write(tmp_path, {"substrate.toml": text})
        return run_steps(Project.open(tmp_path / "store", tmp_path / "substrate.toml"))

    append(tmp_path / "app/kept.jsonl", call("kept"))
    append(tmp_path / "app/deleted.jsonl", call("deleted"))
    append(tmp_path / "app/b.jsonl", *(call(n, at, finish_reason="eos") for n in range(20)))
    night(["app"])
    (tmp_path / "app/deleted.jsonl").unlink()
    (tmp_path / "batch").mkdir()
    (tmp_path / "app/b.jsonl").rename(tmp_path / "batch/b.jsonl")
    app, batch = night(["app", "batch"]).sources
    told, _, command = app.stale.partition(": run `substrate ")
    assert told == "20 calls of a log that it no longer has also count under `batch`"
    assert batch.stale is None
    assert "gave up 20 calls" in substrate(*shlex.split(command.removesuffix("`"))).stdout
    latest = night(["app", "batch"])
    assert [(it.totals.calls, it.stale) for it in latest.sources] == [(2, None), (20, None)]
    assert (latest.unwaived.error, latest.since_last_run.resolved) == (20, 0)


def test_two_sources_may_read_one_log(tmp_path):
    append(tmp_path / "logs/app.jsonl", call("a"))
    latest = run_steps(log_project(tmp_path, '[sources.again]\nlogs = "logs"'), NOON)
    assert latest.status == "clean"


@pytest.mark.parametrize("bad", [10, 11, 25])
def test_bad_lines_past_those_that_are_listed_are_counted(tmp_path, monkeypatch, bad):
    for module in (reader, rejects):
        monkeypatch.setattr(module, "MOST_REJECTS", 10)
    append(log := tmp_path / "logs/app.jsonl", *map(call, range(9)), *["{oops\n"] * bad)
    result = verify_logs(log)
    assert (result["unwaived"]["warning"], result["incidents"][0]["count"]) == (bad, bad)
    assert run_steps(log_project(tmp_path), NOON).unwaived.warning == bad
    assert json.dumps(result).count("later lines are rejected too") == (bad > 10)
