"""JSON and YAML files in the nightly pipeline."""

import shutil
from pathlib import Path

import pytest

from substrate_pipeline import compare
from substrate_pipeline.pipeline.why import why
from substrate_pipeline.project import Project
from substrate_pipeline.reports.html import html_report
from substrate_pipeline.reports.markdown import markdown_report
from tests.support.logs import DATA, NOON, after, table
from tests.support.repositories import commit, write
from tests.support.steps import due, run_steps


def project(folder):
    return Project.open(folder / "store", folder / "substrate.toml")


def counts(overview):
    return {plan.name: plan.finding_counts for plan in overview.plans}


def causes(folder, name):
    return [cause.detail for cause in why(project(folder), "plan", name).changes[0].causes]


@pytest.mark.parametrize(("name", "old", "new"), [("invoices", "v1", "v2"), ("plans", "v2", "v3")])
def test_the_report_compares_the_two_latest_versions_as_the_command_does(tmp_path, name, old, new):
    overview = run_steps(Project.open(tmp_path, plans=DATA / name))
    nightly, direct = overview.comparison.as_json(), compare(DATA / name / old, DATA / name / new)
    assert (nightly["old"], nightly["new"]) == (old, new)
    assert nightly["measures"] == direct["measures"]
    assert [it["summary"] for it in nightly["pairs"]] == [it["summary"] for it in direct["pairs"]]
    assert overview.finding_counts.items() >= direct["finding_counts"].items()
    for page in (html_report(overview), markdown_report(overview)):
        assert "filled fields" in page
        assert ("6 places of 3 files" in page) == (name == "invoices")


def test_ledgers_fates_waivers_and_why(tmp_path):
    config = 'plans = "out"\nprofile = "p.toml"\nwaivers = "w.toml"'
    files = {"out/1/in/a.yaml": "a: 1\nb: x\nc: {d: 2.5}", "out/2/in/a.yaml": "a: 1\ne: {d: 2.5}"}
    files |= {"out/1/gone.json": [1], "substrate.toml": config, "p.toml": "", "w.toml": ""}
    write(tmp_path, files)
    overview = run_steps(project(tmp_path), NOON)
    assert counts(overview)["in/a.yaml"] == {"signal_lost": 1, "path_changed": 1}
    assert overview.comparison.missing == ["gone.json"]
    ledger = table(tmp_path / "store", "signal_ledgers").filter(plan="in/a.yaml", version="1")
    assert ledger.select("name", "value", "value_text").rows() == [
        *(("a", 1, None), ("b", None, "x"), ("c.d", 2.5, None))
    ]
    fates = table(tmp_path / "store", "preservation_audits").select("fate", "successors")
    assert fates.rows() == [("kept", ["a"]), ("lost", []), ("renamed", ["e.d"])]
    assert causes(tmp_path, "in/a.yaml")[0].startswith("version 2: `a.yaml` lost `b`")
    assert due(project(tmp_path), after(hours=1)) == []

    write(tmp_path, {"w.toml": '[[waiver]]\nrule = "signal_lost"\nsubject = "b"\nreason = "Ok."'})
    assert run_steps(project(tmp_path), after(hours=2)).waived_counts == {"signal_lost": 1}
    write(tmp_path, {"p.toml": 'required = "c"'})
    assert run_steps(project(tmp_path), after(hours=3)).finding_counts["required_lost"] == 1
    assert "the profile changed" in causes(tmp_path, "in/a.yaml")
    write(tmp_path, {"out/3/in/a.yaml": "a: ["})
    assert "unreadable_input" in run_steps(project(tmp_path), after(hours=4)).finding_counts
    write(tmp_path, {"p.toml": "required = 1"})
    assert "required" in run_steps(project(tmp_path), after(hours=5)).plans[-1].findings[0].message


def test_stray_files_beside_plans_are_not_audited(tmp_path):
    plans = shutil.copytree(DATA / "plans", tmp_path / "plans")
    write(plans, {"v3/meta.json": {"model": "x"}})
    assert len(due(Project.open(tmp_path / "store", plans=plans), NOON)) == 3


@pytest.mark.parametrize("path", ["out", "out/a.json"])
def test_commits_as_versions(tmp_path, path):
    write(tmp_path, {"substrate.toml": f'plans = "{path}"\ngit_versions = 3'})
    steps = [{"a.json": {"x": 0, "y": 2}, "b.json": [1]}, {"a.json": {"x": 1, "y": 2}}]
    for files in (*steps, {"a.json": {"x": 1}}, {"b.json": [1, 2]}):
        write(tmp_path / "out", files)
        commit(tmp_path)
    write(tmp_path, {"out/a.json": "not committed"})
    overview = run_steps(project(tmp_path), NOON)
    # The last commit left `a.json` alone, and does not hide its loss.
    assert counts(overview)["a.json"] == {"signal_lost": 1}
    assert [version[:2] for version in overview.plans[0].versions][-2:] == ["2-", "3-"]
    assert "lost `y`" in causes(tmp_path, "a.json")[0]
    assert due(project(tmp_path), after(hours=1)) == []
    write(tmp_path, {"out/a.json": {"x": 1, "y": 2}})
    commit(tmp_path)
    assert counts(run_steps(project(tmp_path), after(hours=2)))["a.json"] == {}


@pytest.mark.parametrize("path", ["out", "out/ferry", "out/ferry/parameters.json"])
def test_a_plan_in_git_brings_its_siblings(tmp_path, path):
    write(tmp_path, {"substrate.toml": f'plans = "{path}"\ngit_versions = 5'})
    for version in ("v2", "v3"):
        plan = DATA / "plans" / version / "harbour_ferry"
        shutil.copytree(plan, tmp_path / "out/ferry", dirs_exist_ok=True)
        commit(tmp_path)
    assert "risk_band_unearned" in counts(run_steps(project(tmp_path), NOON))["ferry"]


def test_init_drafts_a_profile_that_the_commands_use(substrate, tmp_path):
    def flow(at, *edge):
        return {"generated_at": at, "nodes": [{"id": "a"}, {"id": "b"}], "edges": [edge]}

    write(tmp_path, {"out/flow.json": flow(1, "a", "b")})
    commit(tmp_path)
    write(tmp_path, {"out/flow.json": flow(1, "b", "a")})
    commit(tmp_path)
    assert substrate("init", "--plans", "out").returncode == 0
    draft = Path("profile.toml").read_text()
    assert all(it in draft for it in ('nodes = "id"', '#     "generated_at"', '#     "nodes"'))
    expected = {"value_changed": 1}
    assert substrate("compare", "HEAD~1:out", "out", "--json").json["finding_counts"] == expected
    assert run_steps(project(tmp_path)).finding_counts == expected


def test_the_ledger_of_a_file_lists_its_paths(substrate):
    ledger = substrate("ledger", "--prior", DATA / "invoices/v1/bakery.json").stdout
    assert "- `lines[YE-01].quantity`\n" in ledger
    assert "Whitby" not in ledger


def test_a_file_has_no_risk_band(tmp_path):
    write(tmp_path, {f"out/{version}/a.json": {"x": version} for version in (1, 2, 3)})
    overview = run_steps(Project.open(tmp_path / "store", plans=tmp_path / "out"))
    page = html_report(overview)
    assert [step.risk_band for step in overview.plans[0].steps] == [None, None]
    assert ("each against the one before it" in page, "Risk band" in page) == (True, False)
