"""What `run --strict` passes, and what its reports give away."""

import pytest

from substrate_pipeline.pipeline.lanes import mark_unfinished
from tests.support.logs import DATA, after, append, call, log_project, truncated
from tests.support.steps import run_steps

pytestmark = pytest.mark.usefixtures("without_dagster")


def run(substrate, *options, **later):
    return substrate("run", "--as-of", after(**later).isoformat(), *options)


def test_a_source_that_fell_silent_fails_a_gate_until_it_logs_again(substrate, tmp_path):
    log_project(tmp_path)
    append(tmp_path / "logs/a.jsonl", call("a"))
    assert run(substrate, "--strict", hours=1).returncode == 0
    assert run(substrate, days=30).returncode == 0
    assert run(substrate, "--strict", days=30).returncode == 1
    append(tmp_path / "logs/a.jsonl", call("b", after(days=30)))
    assert run(substrate, "--strict", days=30, hours=1).returncode == 0


def test_a_first_run_on_an_old_log_says_how_to_call_it_a_recording(substrate, tmp_path):
    append(tmp_path / "a.jsonl", call("a"))
    first = run(substrate, "--logs", "a.jsonl", "--strict", days=30)
    assert (first.returncode, "give --finished" in first.stdout) == (1, True)
    assert run(substrate, "--logs", "a.jsonl", "--strict", "--finished", days=30).returncode == 0
    assert "set `finished = true`" in substrate("init", "--logs", "a.jsonl").stdout


def test_unwaived_counts_what_the_exit_status_does(substrate, tmp_path):
    log_project(tmp_path)
    append(tmp_path / "logs/a.jsonl", truncated("a"), call("b", after(days=30)))
    ran = run(substrate, "--strict", "--json", days=30, hours=1)
    source = ran.json["sources"]["app"]
    assert (ran.returncode, source["finding_counts"]) == (0, {"missed_retry": 1})
    assert source["unwaived"] == ran.json["unwaived"] == {"error": 0, "warning": 0}


def test_an_old_baseline_entry_with_no_gate_accepts_no_band(substrate, tmp_path):
    pair = [DATA / "plans" / version / "harbour_ferry" for version in ("v2", "v3")]
    audit = ("audit", "--prior", pair[0], "--current", pair[1], "--strict", "--json")
    assert substrate(*audit, "--write-baseline", "w.toml").returncode == 0
    lines = (tmp_path / "w.toml").read_text().splitlines(keepends=True)
    (tmp_path / "w.toml").write_text("".join(it for it in lines if not it.startswith("gate =")))
    ran = substrate(*audit, "--waivers", "w.toml")
    assert (ran.returncode, ran.json["unwaived"]["error"]) == (1, 1)
    assert "names no `gate`" in ran.json["stale_waivers"][0]["why"]


def test_a_report_does_not_say_where_the_store_is(substrate, tmp_path):
    project = log_project(tmp_path)
    append(tmp_path / "logs/a.jsonl", *map(truncated, range(300)))
    run_steps(project, after(hours=1))
    mark_unfinished(project.partition("source", "app"), f"{project.store.root}/x.parquet: damaged")
    for format_ in ("html", "markdown", "junit"):
        report = substrate("report", "--store", "store", "--format", format_).stdout
        assert "store/x.parquet" in report
        assert str(tmp_path) not in report
