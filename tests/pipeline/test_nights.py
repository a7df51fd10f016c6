"""Over several nights, green is earned, and the report says what really happened."""

import json
import re
import shlex
import shutil
from html import unescape

import pytest

from substrate_pipeline import verify_logs
from substrate_pipeline.findings.baseline import append_waivers
from substrate_pipeline.pipeline.overview import overview, store_baseline
from substrate_pipeline.pipeline.report import alert_once
from substrate_pipeline.pipeline.scan import record_scan
from substrate_pipeline.project import Project
from substrate_pipeline.reports.html import html_report
from tests.support.logs import DATA, NOON, after, append, call, log_project, truncated
from tests.support.steps import run_steps


def wrong(request, at=NOON):
    return call(request, at, finish_reason="eos")


def new_findings(latest):
    return int(re.search(r"new findings</dt>\s*<dd>(\d+)", html_report(latest))[1])


def endings(verdict):
    return {item.ending for item in verdict.changes[0].closed}


@pytest.fixture
def log(tmp_path):
    return tmp_path / "logs/app.jsonl"


@pytest.fixture
def night(tmp_path):
    return lambda settings="", **span: run_steps(log_project(tmp_path, settings), after(**span))


def test_errors_that_arrive_late_are_open_for_as_long_as_others(tmp_path, log, night):
    append(log, wrong("closed", after(days=-10)), call("a"))
    first = night()
    assert (first.status, first.sources[0].closed_errors) == ("clean", 1)
    assert "1 older error closed at once" in html_report(first)
    alert_once(log_project(tmp_path).store, first, print)

    append(log, *(wrong(n, after(days=-10)) for n in range(50)))
    latest = night(hours=1)
    assert (latest.unwaived.error, latest.sources[0].totals.unwaived.error) == (50, 51)
    assert alert_once(log_project(tmp_path).store, latest, print) == 1
    append(log, call("b", after(days=6)))
    assert night(days=6).unwaived.error == 50
    append(log, call("c", after(days=7)))
    [source] = night(days=7).sources
    assert (source.status, endings(source), source.changes[0].resolved) == ("clean", {"closed"}, [])


def test_a_row_dated_tomorrow_does_not_close_today(log, night):
    append(log, wrong("a"), call("b", after(hours=13)))
    assert night("open_days = 1", hours=1).unwaived.error == 1


def test_a_renamed_source_with_an_open_error_leaves_a_notice_for_a_day(tmp_path, log, night):
    append(log, wrong("a"))
    night()
    config = tmp_path / "substrate.toml"
    config.write_text(config.read_text().replace("sources.app", "sources.shop"))
    project = Project.open(tmp_path / "store", config)
    notices = [[s.stale for s in run_steps(project, after(hours=h)).sources] for h in (1, 25.5)]
    assert notices == [[None, "it is gone from the sources, with 1 open error"], [None]]


@pytest.mark.parametrize(("count", "good", "errors"), [(19, 1, 1), (18, 1, 0), (37, 3, 0)])
def test_a_log_of_which_hardly_anything_can_be_read(log, count, good, errors):
    append(log, *(call(f"good {n}") for n in range(good)))
    append(log, *["{oops\n"] * count)
    assert verify_logs(log)["unwaived"]["error"] == errors


def test_findings_are_new_once_and_not_after_their_repair(log, night):
    append(log, wrong("a"))
    assert new_findings(night("stale_after_hours = 0")) == 1
    again = night("stale_after_hours = 0", hours=1)
    assert (new_findings(again), len(again.changes)) == (0, 1)
    assert night("stale_after_hours = 0", hours=23, minutes=59).changes == []
    append(log, wrong("b"))
    assert new_findings(night("stale_after_hours = 0", days=2)) == 1
    log.write_text(call("a") + call("b"))
    assert new_findings(night("stale_after_hours = 0", days=2)) == 0


def test_a_check_that_is_turned_off_resolves_nothing(log, night):
    append(log, wrong("a"))
    night()
    [source] = night('rules.undocumented_finish_reason = "off"', hours=1).sources
    assert endings(source) == {"not checked"}


def test_a_lasting_swap_keeps_its_first_day_and_its_new_model(log, night):
    for day in range(30):
        usage = {"served_model": "m-1-0301", "latency_ms": 900} if day >= 15 else {}
        usage = {"served_model": "m-1-0101", "latency_ms": 200} | usage
        append(log, *(call(f"{day}-{n}", after(days=day), **usage) for n in range(40)))
    latest = night(days=29, hours=1)
    [incident] = latest.incidents
    assert incident.began == "2026-03-25"
    assert incident.summary.startswith("On `m-1`, from 2026-03-25, calls served by m-1-0301 rose")
    assert {(str(it.day), it.measure) for it in latest.sources[0].drifted} == {
        ("2026-03-25", "calls served by m-1-0301"),
        ("2026-03-25", "typical latency"),
    }
    assert html_report(latest).count('<path class="mark"') == 4


def test_the_page_has_the_counts_of_run_json_and_its_hint_lists_the_rest(tmp_path, log, substrate):
    append(log, *(wrong(f"old {n}", after(days=-20)) for n in range(19)))
    append(log, *(truncated(n) for n in range(1200)))
    config = tmp_path / "substrate.toml"
    log_project(tmp_path)
    config.write_text(config.read_text().replace("sources.app", """sources."it's $app\""""))
    result = substrate("run", "--json", "--store", "a store", "--as-of", after(hours=1)).json
    [source] = result["sources"].values()
    assert (source["open"]["unwaived"]["error"], source["unwaived"]["error"]) == (1200, 1200)
    page = unescape((tmp_path / "a store/report.html").read_text())
    assert "1,200 errors, 0 warnings open<br><small>1,219 errors, 0 warnings over all" in page
    hint = re.search("and 200 more; see <code>substrate (findings .*?)</code>", page)[1]
    config.unlink()
    listed = substrate(*shlex.split(hint)).stdout.splitlines()
    assert sum(line.startswith("error missed_retry ") for line in listed) == 1200
    typo = substrate(*shlex.split(hint), "--rule", "mised_retry")
    assert (typo.returncode, "missed_retry" in typo.stderr) == (2, True)


class Ferry:
    """A plan whose sample `v2` is sound, and whose `v3` wins its band by losing a gate."""

    def __init__(self, folder):
        self.folder, self.hours = folder, 0
        (folder / "waivers.toml").touch()

    def add(self, **samples):
        for version, sample in samples.items():
            into = self.folder / "plans" / version / "ferry"
            shutil.copytree(DATA / "plans" / sample / "harbour_ferry", into)

    @property
    def project(self):
        files = {"plans": self.folder / "plans", "waivers": self.folder / "waivers.toml"}
        return Project.open(self.folder / "store", **files)

    def night(self, **samples):
        self.add(**samples)
        self.hours += 1
        return run_steps(self.project, after(hours=self.hours)).plans[0]


@pytest.fixture
def ferry(tmp_path):
    return Ferry(tmp_path)


def test_a_bad_version_is_not_hidden_by_a_copy_that_lands_with_it(ferry):
    ferry.night(v2="v2")
    assert ferry.night(v3="v3", v4="v3").unwaived.error == 5
    append(ferry.folder / "plans/v4/ferry/parameters.json", "\n")
    assert ferry.night().unwaived.error == 5
    later = ferry.night(v5="v3")
    assert (later.unwaived.error, endings(later)) == (0, {"superseded"})


def test_a_bad_version_that_the_next_one_repairs_opens_nothing(ferry):
    ferry.night(v2="v2")
    assert ferry.night(v3="v3", v4="v2").unwaived.error == 0


def test_only_a_repair_resolves(ferry):
    ferry.night(v2="v2", v3="v3")
    resolved = ferry.night(v4="v2").changes[0].resolved
    assert sum(item.severity == "error" for item in resolved) == 5


def test_a_first_import_says_how_many_errors_it_closed(ferry):
    plan = ferry.night(v2="v2", v3="v3", v4="v3")
    assert (plan.unwaived.error, plan.closed_errors) == (0, 5)


def test_breaking_the_newest_file_resolves_nothing(ferry):
    ferry.night(v1="v2", v2="v2", v3="v3")
    (ferry.folder / "plans/v3/ferry/parameters.json").write_text("{oops")
    plan = ferry.night()
    assert (plan.unwaived.error, plan.new.error, plan.changes[0].resolved) == (6, 1, [])


def test_a_baseline_of_an_unearned_band_does_not_cover_another_gate(ferry):
    ferry.night(v2="v2", v3="v3")
    project = ferry.project
    entries = store_baseline(project.store, project.waivers, NOON.date())
    append_waivers(ferry.folder / "waivers.toml", entries)
    assert ferry.night().unwaived.error == 0
    for file in (ferry.folder / "plans/v2/ferry").glob("*.json"):
        renamed = file.read_text().replace("charging_margin_minutes", "berth_margin_minutes")
        assert json.loads(renamed)
        file.write_text(renamed)
    unwaived = [finding.rule for finding in ferry.night().findings if not finding.waived]
    assert "risk_band_unearned" in unwaived


def test_a_plan_that_no_run_has_seen_is_not_audited_yet(ferry):
    ferry.add(v2="v2")
    record_scan(ferry.project, NOON)
    assert overview(ferry.project.store, NOON).plans[0].stale == "not audited yet"


def test_a_band_that_was_earned_before_the_latest_pair_is_still_told(ferry):
    ferry.add(v1="v2", v2="v2", v3="v2")
    for version in ("v2", "v3"):
        file = ferry.folder / "plans" / version / "ferry/montecarlo.json"
        file.write_text(file.read_text().replace("0.164", "0.95"))
    plan = ferry.night()
    assert [(it.risk_band.after, it.risk_band.earned) for it in plan.steps] == [
        ("viable", True),
        ("viable", False),
    ]
    assert "doom → viable, earned" in html_report(overview(ferry.project.store, after(hours=1)))
