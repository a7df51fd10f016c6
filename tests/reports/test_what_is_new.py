"""What is new, and what comes first."""

import re
import shutil
from html import unescape
from xml.etree import ElementTree

import pytest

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


def test_the_most_harmful_comes_first(corpus, tmp_path):
    latest = run_steps(Project.open(tmp_path, plans=corpus / "plans"))
    assert latest.incidents[0].example.message.startswith("risk band doom → viable is unearned")
    rules = [incident.rules for incident in latest.incidents]
    assert rules.index(["signal_lost"]) > max(
        place for place, names in enumerate(rules) if "failing_gate_removed" in names
    )
    for incident in latest.incidents:
        assert not ("was lost" in incident.summary and "was rewritten" in incident.example.message)


def test_with_two_versions_an_earned_band_is_called_earned(tmp_path):
    for version in ("v1", "v2"):
        shutil.copytree(DATA / "plans/v2/harbour_ferry", tmp_path / "plans" / version / "ferry")
    file = tmp_path / "plans/v2/ferry/montecarlo.json"
    file.write_text(file.read_text().replace("0.164", "0.95"))
    page = html_report(run_steps(Project.open(tmp_path / "store", plans=tmp_path / "plans")))
    assert "doom → viable, earned" in page
    assert "risk band viable, earned" in page


@pytest.mark.parametrize(
    ("last_day", "told"), [(19, "still so on 03-29"), (16, "over since 03-27")]
)
def test_drift_says_since_when_and_whether_it_still_holds(tmp_path, last_day, told):
    for day in range(20):
        served = "m-1-0301" if 15 <= day <= last_day else "m-1-0101"
        calls = (call(f"{day}-{n}", after(days=day), served_model=served) for n in range(40))
        append(tmp_path / "logs/app.jsonl", *calls)
    page = html_report(run_steps(log_project(tmp_path), after(days=19))).replace("2026-", "")
    assert f'"Since">03-25</td><td class="whole" data-label="Now">{told}<' in page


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


def test_a_comparison_leads_with_its_incidents_in_its_own_terms(tmp_path, substrate):
    substrate("compare", DATA / "invoices/v1", DATA / "invoices/v2", "--out", "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.index("<h1>Do not ship") < page.index("Incidents") < page.index("<table")
    assert not re.search(r"dropped_signals|digest|>no \(p", page)
    for folder in ("invoices", "plans"):
        page = html_report(run_steps(Project.open(tmp_path / folder, plans=DATA / folder)))
        assert ("dropped_signals" in page) == (folder == "plans")


@pytest.mark.slow
def test_every_view_agrees_on_what_is_open_and_what_is_new(tmp_path, substrate, monkeypatch):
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
        night(0)
        append(log, *(call(n, after(days=1), finish_reason="eos") for n in range(2)))
        result = night(1, "--json").json
    assert (result["unwaived"]["error"], result["since_last_run"]["new"]["error"]) == (3, 2)
    assert [(it["count"], it["new"]) for it in result["incidents"]] == [(3, 2)]
    assert b"2 new errors" in hook.received[-1][1]
    with dg.DagsterInstance.from_config(home) as instance:
        key = dg.AssetCheckKey(dg.AssetKey("source_status"), "no_open_error")
        shown = instance.get_latest_asset_check_evaluation_record(key).evaluation.metadata
    assert (shown["errors"].value, shown["new errors"].value) == (3, 2)
    assert shown["incidents"].records[0].data["new"] == "2 new"

    terminal = night(1).stdout
    assert all(it in terminal for it in ("2 new errors", "[2 new]", "3 errors, 0 warnings"))
    assert substrate("findings", "--source", "app").stdout.count("(new)") == 2
    page = unescape((tmp_path / ".substrate/report.html").read_text())
    assert all(it in page for it in ("<h1>3 errors", "new findings</dt><dd>2<", 'fresh">2 new<'))
    junit = substrate("report", "--format", "junit", "--as-of", after(days=1)).stdout
    failures = [it.get("message") for it in ElementTree.fromstring(junit).iter("failure")]
    assert sorted(message.startswith("new: ") for message in failures) == [False, True, True]
    assert "2 new errors" in markdown_report(run_steps(Project.open(), after(days=1)))
