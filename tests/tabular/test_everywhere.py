"""Tables in the command, the reports, git and the nightly run."""

import json
import random
import shutil
from xml.etree import ElementTree

import polars as pl
import pytest

from benchmarks.table_runs import damaged
from substrate_pipeline import compare
from substrate_pipeline.base.errors import InputError
from substrate_pipeline.project import Project
from substrate_pipeline.reports.html import html_report
from substrate_pipeline.reports.markdown import markdown_report
from tests.support.logs import after
from tests.support.repositories import commit, write
from tests.support.steps import due, run_steps
from tests.tabular.runs import ROW, healthy, put, saved

RIGHT, OLD, AGAIN, NEW = healthy(600)
BAD = damaged(NEW, random.Random(0))
BOTH = {"field_lost": 1, "field_changed": 1}


@pytest.fixture
def files(tmp_path):
    runs = {"old.jsonl": OLD, "again.parquet": AGAIN, "new.csv": BAD}
    runs["truth.csv"] = RIGHT.select("id", "label").head(50)
    return [saved(tmp_path / name, frame) for name, frame in runs.items()]


def test_the_command_prints_the_agreed_json_and_fails_the_gate(files, substrate):
    options = "--noise", "again.parquet", "--truth", "truth.csv", "--key", "id"
    ran = substrate("compare", "old.jsonl", "new.csv", *options, "--strict", "--json")
    result = json.loads(ran.stdout)
    assert (ran.returncode, result["finding_counts"], len(result["incidents"])) == (1, BOTH, 2)
    currency = {"filled_before": 600, "filled_after": 510, "changed": 90, "noise": 0}
    assert result["fields"]["currency"].items() >= currency.items()
    right = (OLD["label"] == RIGHT["label"]).head(50).sum()
    assert result["measures"]["correct_fields"]["before"] == right


def test_a_waiver_can_name_one_pattern(files, tmp_path):
    old, again, new, _ = files
    entry = '[[waiver]]\nrule = "field_changed"\nsubject = "total"\nreason = "Cents"\nafter = "{}"'
    for pattern, errors in (("scaled", 1), ("higher", 2)):
        waivers = saved(tmp_path / "w.toml", entry.format(pattern))
        assert compare(old, new, noise=again, waivers=waivers)["unwaived"]["error"] == errors


def test_no_report_shows_a_secret_or_lets_a_cell_become_markup(tmp_path, substrate):
    key, markup = "sk-ant-api03-Zx8Qw3Er5Ty7Ui9Op1As", "<b>|x\x1b[31m @all"
    old = OLD.head(40).with_columns(password=pl.format("hunter{}horse", ROW), note=pl.lit("a"))
    old = old.with_columns(pl.lit("a").alias("^<i>*$"))
    new = put(put(old, "password", pl.lit("tr0ub4dor")), "note", pl.lit(f"{key} {markup}"))
    saved(tmp_path / "a.csv", old), saved(tmp_path / "b.csv", new.drop("^\\^.*$"))
    outs = ["r.md", "r.html", "r.xml"]
    ran = substrate("compare", "a.csv", "b.csv", *(f"--out={it}" for it in outs), "--verbose")
    markdown, html, xml = ((tmp_path / it).read_text() for it in outs)
    as_json = substrate("compare", "a.csv", "b.csv", "--json").stdout
    for text in (ran.stdout, markdown, html, xml, as_json):
        assert "secret-" in text
        assert not any(it in text for it in (key, "hunter", "tr0ub4dor", "\x1b"))
    assert not any("<b>|" in text for text in (markdown, html, xml))
    assert html.count('<svg class="chart"') == 3
    assert ElementTree.fromstring(xml).get("failures") == "3"


def test_folders_and_revisions(tmp_path, monkeypatch):
    write(tmp_path, {"out/a.csv": OLD.write_csv(), "out/b.jsonl": OLD.write_ndjson()})
    commit(tmp_path)
    saved(tmp_path / "out/a.csv", BAD), saved(tmp_path / "out/b.jsonl", "{\n")
    saved(tmp_path / "again/a.csv", AGAIN)
    monkeypatch.chdir(tmp_path)
    result = compare("HEAD:out", "out", noise="again")
    assert result["finding_counts"] == BOTH | {"unreadable_input": 1}
    with pytest.raises(InputError, match="give a folder"):
        compare("HEAD:out", "out", noise="again/a.csv")


def test_which_json_arrays_are_tables(tmp_path):
    def profile(frame, **options):
        file = saved(tmp_path / "a.json", frame.select("id", "label"))
        return compare(file, file, **options)["pairs"][0]["profile"]

    many = healthy(1000, count=0)[0]
    assert profile(OLD) == profile(many, profile="generic") == "generic"
    assert (
        profile(many)
        == profile(OLD, key="id")
        == profile(OLD, noise=tmp_path / "a.json")
        == "table"
    )
    lines = saved(tmp_path / "c.json", OLD.write_ndjson())
    assert compare(lines, lines)["pairs"][0]["table"]["rows"]["paired"] == 600
    document = saved(tmp_path / "b.yaml", "a: 1")
    with pytest.raises(InputError):
        compare(document, document, key="a")


@pytest.fixture
def night(tmp_path):
    profile = 'noise = "{stem}.again.csv"'
    write(tmp_path, {"substrate.toml": 'plans = "out"\nprofile = "p.toml"', "p.toml": profile})
    days = iter(range(9))

    def run(**versions):
        for version, frame in versions.items():
            saved(tmp_path / f"out/{version}/t.jsonl", frame)
            saved(tmp_path / f"out/{version}/t.again.csv", AGAIN)
        project, now = (
            Project.open(tmp_path / "store", tmp_path / "substrate.toml"),
            after(days=next(days)),
        )
        overview = run_steps(project, now)
        assert not due(project, now)
        return overview

    return run


def test_the_nightly_run_keeps_a_ledger_and_a_history_and_no_cell(tmp_path, night):
    new = put(BAD, "label", pl.lit("Zebra"), pl.col("country") == "GB")
    overview = night(v1=OLD, v2=new)
    (table,) = overview.plans
    assert (table.name, table.finding_counts) == ("t.jsonl", {"field_lost": 1, "field_changed": 2})
    stored = [it for it in (tmp_path / "store").rglob("*") if it.is_file()]
    texts = [
        pl.read_parquet(it).write_json() if it.read_bytes()[:4] == b"PAR1" else it.read_text()
        for it in stored
    ]
    for text in (*texts, html_report(overview), markdown_report(overview)):
        assert not any(cell in text for cell in ("ebra", "inv-", "Vendor", "EUR", "“GB"))
    ledger = pl.read_parquet(tmp_path / "store/signal_ledgers/*/*.parquet").filter(name="currency")
    assert ledger["version", "value"].rows() == [("v1", 600), ("v2", 510)]
    assert "scaled by 100" in html_report(overview)


@pytest.mark.parametrize(("third", "resolved"), [(NEW, 2), (BAD, 0)])
def test_only_a_repair_resolves_a_finding(night, third, resolved):
    night(v1=OLD, v2=BAD)
    assert night(v3=third).since_last_run.resolved == resolved


def test_deleting_the_earlier_version_resolves_and_hides_nothing(tmp_path, night):
    night(v1=OLD, v2=BAD)
    shutil.rmtree(tmp_path / "out/v1")
    assert night().plans[0].finding_counts == BOTH
    shutil.rmtree(tmp_path / "out/v2")
    overview = night(v3=BAD.drop("date"))
    assert ("field_lost", "date") in {(it.rule, it.subject) for it in overview.plans[0].findings}
    assert overview.since_last_run.resolved == 0
