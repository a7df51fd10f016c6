import json

import duckdb
import polars as pl
import pyarrow.dataset
import pytest

from substrate_pipeline.base.errors import StoreError
from substrate_pipeline.base.tables import InvalidTableError
from substrate_pipeline.pipeline.lanes import GRAPHS
from substrate_pipeline.pipeline.report import AuditReport
from substrate_pipeline.pipeline.steps import Occasion, StepIO
from substrate_pipeline.project import Project
from substrate_pipeline.store.partition import Partition
from substrate_pipeline.store.store import Store
from tests.replay.helpers import DISPATCHER
from tests.support.logs import DATA, NOON, append, call, log_project, table
from tests.support.steps import run_steps

WRONG_VALUES = {
    "raw_logs": [{"size_bytes": -1}, {"problem": "has a digest too"}],
    "call_fixtures": [{"input_tokens": -1}, {"call_key": 1}, {"finish": None}],
    "rejected_lines": [{"line": 0}, {"present": False}],
    "contract_samples": [{"calls": 0}, {"violated": 10**6}],
    "usage_samples": [{"calls": 0}],
    "call_symptoms": [{"findings": -1}],
    "contract_drift": [{"p_value": 1.5}, {"outcome": "drift"}],
    "dispatch_chain": [{"side": "during"}, {"step": 0}],
    "chain_verdicts": [{"wasted_tokens": -1}, {"production": "pending"}],
    "source_findings": [{"severity": "fatal"}, {"file": None}],
    "replay_scenarios": [{"id": "one"}, {"linked_requests": 10**6}],
    "replay_verdicts": [{"requests": 0}, {"verdict": "passed"}],
    "source_history": [{"change": 0}, {"level": "verdict"}],
    "plan_files": [{"name": "other.json"}, {"content": None}],
    "signal_ledgers": [{"kind": "label"}],
    "plan_gates": [{"pass_rate": 1.5}],
    "source_claims": [{"id": "claim_x"}],
    "preservation_audits": [{"status": "gone"}, {"fate": "kept"}],
    "plan_findings": [{"message": ""}],
    "plan_history": [{"level": "call-ish"}, {"causes": None}],
}
STEPS = {step.name: (lane, step) for lane, graph in GRAPHS.items() for step in graph.steps}


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filled")
    append(folder / "a.jsonl", (DATA / "logs/solve_history_buggy.jsonl").read_text(), "{oops\n")
    logs = {name: str(folder / "a.jsonl") for name in ("app", "_odd/name [1]")}
    replay = f'[sources.app]\nlogs = "a.jsonl"\nreplay = {json.dumps(DISPATCHER)}\n'
    append(config := folder / "substrate.toml", replay)
    project = Project.open(
        folder / "store", config, logs=logs, chain=DATA / "chain.toml", plans=DATA / "plans"
    )
    run_steps(project)
    return project.store


def test_every_table_has_a_wrong_value_to_refuse():
    assert WRONG_VALUES.keys() == STEPS.keys()


@pytest.mark.parametrize(
    ("name", "wrong"), [(name, wrong) for name, cases in WRONG_VALUES.items() for wrong in cases]
)
def test_a_wrong_value_is_refused_and_nothing_is_published(filled, monkeypatch, name, wrong):
    monkeypatch.setenv("PANDERA_VALIDATION_ENABLED", "False")
    lane, step = STEPS[name]
    model, partition = (
        step.table,
        Partition(filled, lane, "app" if lane == "source" else "harbour_ferry"),
    )
    with partition.locked(), partition.transaction():
        good, before = partition.read(model), partition.parts(model)
        model.checked(good)
        bad = good.with_columns(pl.lit(v, good.schema[c]).alias(c) for c, v in wrong.items())
        io = StepIO(step, partition, None, Occasion(NOON))
        for part in (next(iter(before)), "new"):
            with pytest.raises(InvalidTableError):
                io.publish(model, bad, part)
        if "day" in bad and not bad["day"].has_nulls():
            with pytest.raises(InvalidTableError):
                io.publish_days(model, bad, before)
    assert not partition.is_touched(model)
    assert partition.parts(model) == before


def test_the_report_table_refuses_a_clean_verdict_with_an_error():
    row = {"lane": "plan", "name": "p", "status": "clean", "errors": 0, "warnings": 0, "waived": 0}
    AuditReport.checked(AuditReport.of([row]))
    with pytest.raises(InvalidTableError):
        AuditReport.checked(AuditReport.of([row | {"errors": 1}]))


@pytest.mark.parametrize("name", STEPS)
def test_other_readers_open_each_table_whole(filled, name):
    rows, pattern = table(filled.root, name).height, f"{filled.root}/{name}/**/*.parquet"
    assert rows > 0
    assert pl.read_parquet(pattern).height == rows
    assert len(duckdb.read_parquet(pattern).to_arrow_table()) == rows
    assert pyarrow.dataset.dataset(filled.root / name).to_table().num_rows == rows


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-20], lambda data: b"", lambda data: data[:60] + b"??" + data[62:]],
    ids=["cut", "emptied", "overwritten"],
)
@pytest.mark.parametrize("name", ["call_fixtures", "chain_verdicts", "source_history"])
def test_a_damaged_file_is_named_even_on_a_quiet_night(tmp_path, name, damage):
    append(tmp_path / "logs" / "app.jsonl", call("a"))
    run_steps(log_project(tmp_path), NOON)
    [file] = (tmp_path / "store" / name).rglob("*.parquet")
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(StoreError, match=f"^{file}: damaged"):
        run_steps(log_project(tmp_path), NOON)
    file.unlink()
    assert run_steps(log_project(tmp_path), NOON).sources[0].totals.sampled == 1


def test_a_store_of_a_later_format_is_refused_untouched(tmp_path):
    (tmp_path / "format.json").write_text('{"format": 4}')
    with pytest.raises(StoreError, match="has format 4, but this release reads formats up to 3"):
        Store(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["format.json"]
