import json
import shutil

import pytest

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.pipeline.lanes import GRAPHS
from substrate_pipeline.pipeline.why import why
from substrate_pipeline.project import Project
from tests.support.logs import CHAIN, DATA, after, append, call, log_project, table, truncated
from tests.support.steps import due, run_step, run_steps

WAIVER = '[[waiver]]\nrule = "undocumented_finish_reason"\nsubject = "odd#1"\nreason = "Known."\n'


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "logs" / "app.jsonl"
    retry = call("r", after(seconds=1), attempt=2, max_tokens=400)
    append(path, truncated("r"), retry, call("odd", finish_reason="eos"))
    run_steps(log_project(tmp_path), after(hours=1))
    return path


@pytest.fixture
def change(tmp_path, log):
    """Runs again, and gives the newest change and its causes."""

    def run(settings="", **span):
        project = log_project(tmp_path, settings)
        run_steps(project, after(**span or {"hours": 2}))
        newest = why(project, "source", "app").as_json()["changes"][0]
        return newest, {cause["ingredient"]: cause["detail"] for cause in newest["causes"]}

    return run


def test_new_calls_and_then_a_new_release(log, change, monkeypatch):
    append(log, call("a"), call("b", completion_tokens=101))
    newest, causes = change()
    assert causes == {str(log): "2 new calls from `app.jsonl`"}
    assert (newest["before"]["errors"], newest["after"]["errors"]) == (1, 2)
    assert [(f["rule"], f["line"]) for f in newest["new"]] == [("over_budget", 5)]

    monkeypatch.setitem(vars(GRAPHS["source"]), "code_version", "next")
    append(log, call("c"))
    assert list(change(hours=3)[1]) == [str(log), "code"]


def test_an_edited_chain_and_a_request_followed_through_each_of_its_rules(tmp_path, log, change):
    (tmp_path / "chain.toml").write_text(CHAIN.replace("4", "2"))
    newest, causes = change()
    assert causes == {"chain": "the chain changed: factor 4 → 2; 1 call now differs"}
    assert newest["changed"][0].pop("file_id")
    assert newest["changed"] == [
        {
            "subject": "r#1",
            "before": "retry with 400 tokens; production as expected",
            "after": "retry with 200 tokens; production wrong; wrong_budget",
            "request_id": "r",
            "day": "2026-03-10",
            "file": str(log),
            "line": 1,
        }
    ]

    told = why(log_project(tmp_path), "source", "app", "r").as_json()
    first, second = told["attempts"]
    assert (first["line"], first["rules"][0]["wrote"]["next_max_tokens"]) == (1, 200)
    assert [finding["rule"] for finding in first["findings"]] == ["wrong_budget"]
    assert (second["decision"], second["rules"][0]["fired"]) == ("accept", False)
    assert [c["causes"][0]["ingredient"] for c in told["changes"]] == ["chain"]
    with pytest.raises(InputError, match="no request or call"):
        why(log_project(tmp_path), "source", "app", "absent")


def test_a_broken_chain_is_a_finding_until_it_is_repaired(tmp_path, change):
    (tmp_path / "chain.toml").write_text('[[after]]\nrule = "nonsense"')
    newest, causes = change()
    assert (list(causes), [f["rule"] for f in newest["new"]]) == (["chain"], ["unreadable_input"])
    (tmp_path / "chain.toml").write_text(CHAIN)
    assert [f["rule"] for f in change()[0]["resolved"]] == ["unreadable_input"]


def test_a_changed_contract_judges_stored_calls_again(change):
    newest, causes = change('[[contracts]]\nfinish_reasons = { eos = "stop" }')
    assert causes == {"contract": "the contract changed; 1 call now differs"}
    assert (newest["before"]["status"], newest["after"]["status"]) == ("error", "clean")


def test_a_waiver_and_then_its_expiry(tmp_path, change):
    (tmp_path / "waivers.toml").write_text(WAIVER + "expires = 2026-03-10")
    newest, causes = change()
    assert (list(causes), newest["after"]["status"]) == (["waivers"], "clean")
    newest, causes = change(hours=12)
    assert causes == {"time": "a waiver expired: undocumented_finish_reason `odd#1`"}
    assert newest["after"]["status"] == "error"


def test_time_passing_judges_a_pending_call_and_later_closes_findings(log, change):
    append(log, truncated("late", after(hours=2)))
    assert change()[0]["new"] == []
    newest, causes = change(hours=3)
    assert causes == {"time": "a pending retry never came"}
    assert [finding["rule"] for finding in newest["new"]] == ["missed_retry"]

    append(log, call("b", after(days=8)))
    assert change(days=8)[1]["time"] == "findings from before 2026-03-12 are no longer open"


def test_what_changes_nothing_adds_nothing(tmp_path, log):
    (tmp_path / "chain.toml").write_text(f"# A comment.\n{CHAIN}")
    (tmp_path / "waivers.toml").write_text(WAIVER.replace("odd", "other"))
    project = log_project(tmp_path)
    assert due(project, after(hours=2)) == []
    for step in GRAPHS["source"].steps:
        run_step(project, "source", "app", step, after(hours=3))
    assert table(project.store.root, "source_history")["change"].unique().to_list() == [1]


def test_an_edited_plan_file(tmp_path):
    for version in ("57", "58"):
        shutil.copytree(DATA / "plans/v1/harbour_ferry", tmp_path / "plans" / version / "ferry")
    project = Project.open(tmp_path / "store", plans=tmp_path / "plans")
    run_steps(project)
    file = tmp_path / "plans/58/ferry/parameters.json"
    plan = json.loads(file.read_text())
    plan["key_values"] = [e for e in plan["key_values"] if e["id"] != "charging_window_minutes"]
    file.write_text(json.dumps(plan))
    run_steps(project)

    newest, first = why(project, "plan", "ferry").as_json()["changes"]
    [cause] = newest["causes"]
    assert cause["ingredient"] == "58/ferry/parameters.json"
    assert cause["detail"].startswith(
        "version 58: `parameters.json` lost `charging_window_minutes`, "
        "which fed gate `charging_margin_minutes`"
    )
    [signal] = newest["changed"]
    assert (signal["before"][:4], signal["after"][:4]) == ("kept", "lost")
    assert first["before"] is None
    history = table(project.store.root, "plan_history").filter(level="verdict")
    assert history["ingredients"][0].to_list() != history["ingredients"][1].to_list()


def test_a_deadline_that_was_met_and_a_rotation_are_no_causes(log, change):
    append(log, truncated("late", after(hours=2)))
    change()
    log.rename(log.with_suffix(".jsonl.1"))
    append(log, call("late", after(hours=2), attempt=2, max_tokens=400), call("b", after(hours=29)))
    assert change(hours=30)[1] == {str(log): "2 new calls from `app.jsonl`"}


def test_a_warning_that_becomes_an_error_is_new(tmp_path):
    others = shutil.ignore_patterns("harbour_ferry", "library_solar")
    plans = shutil.copytree(DATA / "plans", tmp_path / "plans", ignore=others)
    run_steps(project := Project.open(tmp_path / "store", plans=plans))
    # With its gates unknown, any lost signal may have fed one.
    (plans / "v2/school_meals/montecarlo.json").unlink()
    run_steps(project)
    new = why(project, "plan", "school_meals").as_json()["changes"][0]["new"]
    assert ("delivery_van_count", "error") in [(item["subject"], item["severity"]) for item in new]
