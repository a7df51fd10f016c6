"""What follows from declaring each step once: its view of the store, its version and its cost."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandera.polars as pa
import polars as pl
import pytest

from substrate_pipeline.base.errors import StoreError
from substrate_pipeline.base.hashes import hash_of
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.price_list import price_list_version
from substrate_pipeline.calls.samples import ContractSamples
from substrate_pipeline.chain.verdict_table import ChainVerdicts
from substrate_pipeline.findings.finding import Findings
from substrate_pipeline.pipeline.lanes import GRAPHS
from substrate_pipeline.pipeline.source import contracts
from substrate_pipeline.pipeline.source.contracts import CONTRACT_DRIFT
from substrate_pipeline.pipeline.source.decisions import CHAIN_VERDICTS
from substrate_pipeline.pipeline.steps import Occasion, StepIO
from substrate_pipeline.project import Project
from substrate_pipeline.store import parquet
from substrate_pipeline.store.migrations import upgrade
from tests.support.logs import CHAIN, DATA, NOON, after, append, call, log_project, table, truncated
from tests.support.steps import due, run_step, run_steps

ROOT = DATA.parent
GOLDEN = Path(__file__).with_name("golden.json")
STEPS = {step.name: step for graph in GRAPHS.values() for step in graph.steps}


@pytest.fixture
def log(tmp_path):
    return tmp_path / "logs" / "app.jsonl"


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """A store of the samples, a log in each format, a bad line and a day that drifts."""
    folder = shutil.copytree(DATA, tmp_path_factory.mktemp("sample") / "data")
    shutil.copytree(ROOT / "tests/calls/samples", folder / "formats")
    days = [(after(days=-1), 100), (NOON, 300)]
    drifting = [call(f"{at}{n}", at, prompt_tokens=size) for at, size in days for n in range(50)]
    append(folder / "formats/more.jsonl", *drifting, "{oops\n")
    append(folder / "substrate.toml", '[sources.formats]\nlogs = "formats/*.jsonl"\n')
    for file in folder.glob("formats/*"):
        os.utime(file, (NOON.timestamp(),) * 2)
    run_steps(Project.open(folder / "store", folder / "substrate.toml"), after(days=291))
    return folder


def output_of(step, folder):
    """A hash of its table, without what depends on the folder or on other steps' versions."""
    rows = table(folder / "store", step.name).drop("ingredients", strict=False)
    rows = rows.with_columns(pl.selectors.float().round_sig_figs(6))
    return hash_of(sorted(rows.write_ndjson().replace(str(folder), "").splitlines()))[:16]


@pytest.mark.parametrize("name", STEPS)
def test_a_step_whose_output_changes_has_a_new_version(sample, name):
    golden = json.loads(GOLDEN.read_text())
    # The price list is left out: it has a new release every few days, and past prices stay.
    versions = {
        above: step.version if step.built_ins is price_list_version else step.code_version
        for above, step in upstream_of(STEPS[name]).items()
    }
    inputs = [
        f.read_text()
        for f in sorted(sample.rglob("*.json*"))
        if "store" not in f.parts[len(sample.parts) :]
    ]
    now = {
        "versions and inputs": hash_of(versions, inputs)[:16],
        "output": output_of(STEPS[name], sample),
    }
    if name in golden and golden[name]["versions and inputs"] == now["versions and inputs"]:
        assert golden[name] == now, f"the output changed: raise the version of step {name}"
    elif os.environ.get("SUBSTRATE_RECORD_GOLDEN"):
        GOLDEN.write_text(json.dumps(golden | {name: now}, indent=2) + "\n")
    else:
        pytest.fail("a version or a sample changed: run this test with SUBSTRATE_RECORD_GOLDEN=1")


def upstream_of(step):
    """The step and all that are above it, by name."""
    [parents] = [graph.parents[step] for graph in GRAPHS.values() if step in graph.parents]
    return {step.name: step} | {n: s for p in parents for n, s in upstream_of(p).items()}


def test_every_step_leads_to_its_lanes_verdict():
    for graph in GRAPHS.values():
        assert set(upstream_of(graph.verdict_step).values()) == set(graph.declared)


@pytest.mark.parametrize("name", [name for name, step in STEPS.items() if step.copied])
def test_column_lineage_is_claimed_only_for_values_that_are_copied(sample, name):
    for parent, columns in STEPS[name].copied:
        assert parent.table_name() in upstream_of(STEPS[name])
        ours, theirs = (
            table(sample / "store", n)[columns.split()] for n in (name, parent.table_name())
        )
        assert ours.height
        assert set(ours.rows()) <= set(theirs.rows())


def test_a_step_can_reach_only_what_it_declares(tmp_path):
    io = StepIO(
        CONTRACT_DRIFT, log_project(tmp_path).partition("source", "app"), None, Occasion(NOON)
    )
    assert io.read(ContractSamples).is_empty()
    with pytest.raises(RuntimeError, match="does not declare call_fixtures"):
        io.read(CallFixtures)
    with pytest.raises(RuntimeError, match="does not declare contract_samples"):
        io.publish(ContractSamples, ContractSamples.of())


def test_verdicts_follow_the_stored_chain_and_not_its_file(tmp_path, log):
    append(log, truncated("r"))
    run_steps(project := log_project(tmp_path), NOON)
    (tmp_path / "chain.toml").write_text(CHAIN.replace("4", "2"))
    project.partition("source", "app").path(ChainVerdicts, "2026-03-10").unlink()
    run_step(project, "source", "app", CHAIN_VERDICTS, NOON)
    assert table(project.store.root, "chain_verdicts")["next_max_tokens"].to_list() == [400]


def test_a_comment_changes_no_steps_version_and_an_edited_format_does(tmp_path):
    package = shutil.copytree(ROOT / "substrate_pipeline", tmp_path / "substrate_pipeline")
    for file in [*package.glob("pipeline/**/*.py"), *package.rglob("*.toml")]:
        append(file, "\n# A comment.\n")
    script = (
        "from substrate_pipeline.pipeline.lanes import GRAPHS\n"
        "for g in GRAPHS.values(): print(*(f'{s.name}={s.code_version}' for s in g.steps))"
    )

    def changed():
        told = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
        versions = dict(each.split("=") for each in told.split())
        return [name for name, step in STEPS.items() if versions[name] != step.code_version]

    assert changed() == []
    flat = package / "calls/formats/other/flat.toml"
    flat.write_text('read_as = { stop = "halt" }\n' + flat.read_text())
    assert changed() == ["call_fixtures"]


def test_a_new_version_of_a_step_is_run_and_named_as_the_cause(tmp_path, log, monkeypatch):
    append(log, call("a", finish_reason="eos"))
    run_steps(project := log_project(tmp_path), NOON)
    assert due(project, NOON) == []
    with monkeypatch.context() as release:
        release.setattr(contracts, "contract_findings", lambda checked: Findings.of())
        release.setitem(vars(contracts.CONTRACT_SAMPLES), "code_version", "next")
        release.setitem(vars(GRAPHS["source"]), "code_version", "next")
        change = run_steps(project, NOON).sources[0].changes[0]
    assert [cause.ingredient for cause in change.causes] == ["code"]
    assert [item.rule for item in change.resolved] == ["undocumented_finish_reason"]


def test_verify_imports_neither_dagster_nor_the_plan_lane():
    script = "import sys, substrate_pipeline as s; s.verify_logs(sys.argv[1]); print(*sys.modules)"
    command = [sys.executable, "-c", script, DATA / "logs"]
    imported = subprocess.check_output(command, text=True).split()
    assert not {"dagster", "jinja2", "substrate_pipeline.plans"} & set(imported)


@pytest.mark.parametrize("fields", [{}, {"response_id": "id"}], ids=["flat", "with ids"])
def test_one_more_row_opens_no_older_day(tmp_path, log, monkeypatch, fields):
    def row(day, request):
        own = {key: f"{value}-{request}" for key, value in fields.items()}
        return truncated(request, after(days=day), **own)

    append(log, *(row(day, day) for day in range(60)))
    run_steps(log_project(tmp_path), after(days=59, hours=1))
    append(log, row(60, "new"))
    opened, read_bytes = [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: opened.append(path) or read_bytes(path))
    totals = run_steps(log_project(tmp_path), after(days=60, hours=1)).sources[0].totals
    assert totals.finding_counts == {"missed_retry": 61}
    days = {path.stem for path in opened if re.fullmatch(r"[\d-]{10}", path.stem)}
    assert f"{after(days=45):%F}" < min(days) < max(days) == f"{after(days=60):%F}"


def test_a_waiver_for_a_closed_finding_is_counted(tmp_path, log):
    append(log, truncated("old"), call("new", after(days=30)))
    assert run_steps(log_project(tmp_path), after(days=30)).sources[0].totals.waived == 0
    waiver = '[[waiver]]\nrule = "missed_retry"\nsubject = "old#1"\nreason = "Known."\n'
    (tmp_path / "waivers.toml").write_text(waiver)
    assert run_steps(log_project(tmp_path), after(days=30)).sources[0].totals.waived == 1


def test_check_store_finds_damage_that_a_run_has_no_reason_to_read(tmp_path, log, substrate):
    append(log, *(call(day, after(days=day)) for day in range(20)))
    run_steps(project := log_project(tmp_path), after(days=19))
    assert "none is damaged" in substrate("check-store", "--store", "store").stdout
    file = project.partition("source", "app").path(CallFixtures, "2026-03-10")
    stat, data = file.stat(), file.read_bytes()
    file.write_bytes(data[:60] + b"??" + data[62:])
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    append(log, call("more", after(days=19)))
    assert run_steps(project, after(days=19)).status == "clean"

    checked = substrate("check-store", "--store", "store")
    assert (checked.returncode, checked.stdout.partition(" (")[0]) == (2, f"{file}: damaged")
    (tmp_path / "chain.toml").write_text(CHAIN.replace("4", "2"))
    with pytest.raises(StoreError, match=f"^{file}: damaged"):
        run_steps(log_project(tmp_path), after(days=19))


def test_a_new_nullable_column_reads_as_null_and_is_added_to_old_files(tmp_path, log):
    class Wider(CallFixtures):
        latency_ms: int = pa.Field(nullable=True)

        @classmethod
        def table_name(cls):
            return CallFixtures.table_name()

    append(log, call("a"))
    run_steps(project := log_project(tmp_path), NOON)
    partition = project.partition("source", "app")
    assert Wider.checked(partition.read(Wider))["latency_ms"].to_list() == [None]
    upgrade(project.store, {"source": [Wider]})
    assert "latency_ms" in parquet.column_names(partition.path(Wider, "2026-03-10"))
