"""What is new, and what comes first."""

import re
import shutil
from html import unescape
from xml.etree import ElementTree

import pytest

from substrate_pipeline.pipeline.report import alert_once
from substrate_pipeline.project import Project
from substrate_pipeline.reports.html import html_report
from substrate_pipeline.reports.markdown import markdown_report
from tests.support.logs import DATA, after, append, call, log_project
from tests.support.repositories import write
from tests.support.steps import run_steps
from tests.support.webhook import receiver


def test_an_incident_is_new_or_has_grown_by_its_own_findings(tmp_path):
    def night(day, *requests):
        lines = (call(request, after(days=day), finish_reason="eos") for request in requests)
        append(tmp_path / "logs/app.jsonl", *lines, call(f"fine {day}", after(days=day)))
        page = html_report(run_steps(log_project(tmp_path), after(days=day)))
        return re.findall(r'fresh">([^<]+)</span>\s*<a', page)

    assert [night(0, "a"), night(1), night(2, "b", "c")] == [["new"], [], ["2 new"]]


def test_a_new_error_is_never_folded_away(tmp_path):
    def night(day):
        return run_steps(
            Project.open(tmp_path / "store", plans=tmp_path / "plans"), after(days=day)
        )

    for name in "abcdefgh":
        old = {"x": 1, "lost": [{"p": 1, "q": 2}, {"p": 3, "q": 4}]}
        write(tmp_path, {f"plans/1/{name}.json": old, f"plans/2/{name}.json": old})
    for name in "abcdefg":
        write(tmp_path, {f"plans/2/{name}.json": {"x": 1, "lost": [{"p": 1}, {"p": 3}]}})
    night(0)
    write(tmp_path, {"plans/2/h.json": {"lost": old["lost"]}})
    latest = night(1)
    assert latest.incidents[-1].name == "h.json"
    unfolded, _, folded = html_report(latest).partition('<details class="holder further">')
    assert 'fresh">new</span>' in unfolded
    assert folded.partition("</summary>")[0].endswith("2 more incidents")


def test_with_two_versions_an_earned_band_is_called_earned(tmp_path):
    for version in ("v1", "v2"):
        shutil.copytree(DATA / "plans/v2/harbour_ferry", tmp_path / "plans" / version / "ferry")
    file = tmp_path / "plans/v2/ferry/montecarlo.json"
    file.write_text(file.read_text().replace("0.164", "0.95"))
    page = html_report(run_steps(Project.open(tmp_path / "store", plans=tmp_path / "plans")))
    assert "doom → viable, earned" in page
    assert "risk band viable, earned" in page


def test_drift_says_since_when_and_whether_it_still_holds(tmp_path):
    last_days = {"still": 7, "over": 5}
    for model, last_day in last_days.items():
        for day in range(8):
            served = {"served_model": f"{model}-0301" if 4 <= day <= last_day else f"{model}-0101"}
            ids = (f"{model} {day} {n}" for n in range(40))
            calls = (call(id_, after(days=day), model=model, **served) for id_ in ids)
            append(tmp_path / "logs/app.jsonl", *calls)
    page = html_report(run_steps(log_project(tmp_path), after(days=7))).replace("2026-", "")
    told = re.findall(r'(\w+)</code></td>\s*<td[^>]*"Since">03-14</td><td[^>]*"Now">([^<]+)', page)
    assert dict(told) == {"still": "still so on 03-17", "over": "over since 03-16"}


@pytest.mark.parametrize(
    ("new", "told"),
    [
        ({"a": 1}, "Do not ship"),
        ({"a": 1, "b": 3}, "Review 1 warning"),
        ({"a": 1, "b": 2}, "Nothing"),
    ],
)
def test_a_comparison_says_whether_to_ship(tmp_path, substrate, new, told):
    write(tmp_path, {"old.json": {"a": 1, "b": 2}, "new.json": new})
    for out in ("page.html", "page.md"):
        assert told in substrate("compare", "old.json", "new.json", "--out", out).stdout
        assert told in (tmp_path / out).read_text()


def test_a_comparison_leads_with_its_incidents_in_its_own_terms(
    tmp_path, substrate, sample, invoices
):
    substrate("compare", DATA / "invoices/v1", DATA / "invoices/v2", "--out", "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.index("<h1>Do not ship") < page.index("Incidents") < page.index("<table")
    assert not re.search(r"dropped_signals|digest|>no \(p", page)
    assert "dropped_signals" in html_report(sample)
    assert "dropped_signals" not in html_report(invoices)


def test_every_view_agrees_on_what_is_open_and_what_is_new_and_it_is_posted_once(
    tmp_path, substrate, monkeypatch
):
    import dagster as dg

    monkeypatch.setenv("DAGSTER_HOME", home := str(tmp_path / ".substrate/dagster"))

    def night(day, *options):
        return substrate("run", "--as-of", after(days=day), *options)

    log = tmp_path / "app.jsonl"
    append(log, call("old", finish_reason="eos"))
    with receiver() as hook:
        hook.answers += [(200, {})] * 3
        config = f'[webhook]\nurl = "{hook.url}"\n[sources.app]\nlogs = "app.jsonl"\n'
        write(tmp_path, {"substrate.toml": config})
        project = Project.open()
        alert_once(project.store, run_steps(project, after(days=0)), lambda changes: None)
        append(log, *(call(n, after(days=1), finish_reason="eos") for n in range(2)))
        result = night(1, "--json").json
        terminal = night(1).stdout
    assert (result["unwaived"]["error"], result["since_last_run"]["new"]["error"]) == (3, 2)
    assert [(it["count"], it["new"]) for it in result["incidents"]] == [(3, 2)]
    assert result["materialized"] == {"sources": ["app"], "plans": []}
    [(_, post)] = hook.received
    assert all(it in post for it in (b"2 new errors", b"undocumented_finish_reason"))
    with dg.DagsterInstance.from_config(home) as instance:
        key = dg.AssetCheckKey(dg.AssetKey("source_status"), "no_open_error")
        shown = instance.get_latest_asset_check_evaluation_record(key).evaluation.metadata
    assert (shown["errors"].value, shown["new errors"].value) == (3, 2)
    assert shown["incidents"].records[0].data["new"] == "2 new"

    assert all(
        it in terminal
        for it in ("nothing changed", "2 new errors", "[2 new]", "3 errors, 0 warnings")
    )
    assert substrate("findings", "--source", "app").stdout.count("(new)") == 2
    page = unescape((tmp_path / ".substrate/report.html").read_text())
    assert all(it in page for it in ("<h1>3 errors", "new findings</dt><dd>2<", 'fresh">2 new<'))
    junit = substrate("report", "--format", "junit", "--as-of", after(days=1)).stdout
    failures = [it.get("message") for it in ElementTree.fromstring(junit).iter("failure")]
    assert sorted(message.startswith("new: ") for message in failures) == [False, True, True]
    assert "2 new errors" in markdown_report(run_steps(Project.open(), after(days=1)))
