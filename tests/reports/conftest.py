"""Overviews to render, made by the pipeline's own steps so that they cannot go out of date."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from substrate_pipeline.pipeline.overview import overview
from substrate_pipeline.pipeline.scan import record_scan
from substrate_pipeline.project import Project
from tests.reports.overviews import DATA, HOSTILE, varied
from tests.support.steps import run_steps


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return shutil.copytree(DATA, tmp_path_factory.mktemp("samples") / "data")


@pytest.fixture(scope="session")
def sample(data):
    """The sample project, as if it had been run from the repository's root."""
    project = Project.open(data / "store", data / "substrate.toml")
    return varied(run_steps(project), folder=str(data.parent))


@pytest.fixture(scope="session")
def second_run(data, sample):
    """The samples, run again after an edit to the chain, a new waiver and a new plan version."""
    chain, waivers = data / "chain.toml", data / "waivers.toml"
    chain.write_text(chain.read_text().replace("max_attempts = 2", "max_attempts = 3"))
    waiver = '[[waiver]]\nrule = "wrong_model"\nsubject = "req-39c0df362bea#1"\nreason = "Known."\n'
    waivers.write_text(f"{waivers.read_text()}\n{waiver}")
    shutil.copytree(data / "plans/v3", data / "plans/v4")
    project = Project.open(data / "store", data / "substrate.toml")
    return run_steps(project, sample.at + timedelta(hours=25))


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    """Two samples, with markup in a model, a request, a signal, a label and a waiver's reason."""
    data = shutil.copytree(DATA, tmp_path_factory.mktemp("hostile") / "data")
    for plan in data.glob("plans/*/*"):
        if plan.name != "harbour_ferry":
            shutil.rmtree(plan)
    marked = ("SmolLM2-360M", "req-", "charging_window_minutes", "Accepted as chance")
    for path in [*data.glob("logs/*.jsonl"), *data.rglob("parameters.json"), data / "waivers.toml"]:
        text = path.read_text()
        for word in (*marked, '"label": "'):
            text = text.replace(word, word + json.dumps(HOSTILE)[1:-1])
        path.write_text(text)
    logs = {"dispatcher_buggy": str(data / "logs/solve_history_buggy.jsonl")}
    return run_steps(Project.open(data / "store", data / "substrate.toml", logs=logs))


@pytest.fixture(scope="session")
def invoices(tmp_path_factory):
    """Two versions of some JSON files that are not plans."""
    return run_steps(Project.open(tmp_path_factory.mktemp("store"), plans=DATA / "invoices"))


@pytest.fixture(scope="session")
def ragged(tmp_path_factory):
    """A source that drifted and then fell silent, and plans with one version or none to read."""
    folder = tmp_path_factory.mktemp("ragged")
    start = datetime(2026, 3, 1, tzinfo=UTC)
    calls = [
        {
            "timestamp": (start + timedelta(days=day, minutes=index)).isoformat(),
            "model": "small",
            "finish_reason": "length" if index < truncated else "stop",
        }
        for day, truncated in {0: 2, 1: 3, 3: 60}.items()
        for index in range(100)
    ]
    (folder / "app.jsonl").write_text("".join(f"{json.dumps(call)}\n" for call in calls))
    shutil.copytree(DATA / "plans/v1/library_solar", folder / "plans/v1/lone")
    (folder / "plans/v1/broken").mkdir()
    (folder / "plans/v1/broken/parameters.json").write_text("{")
    (folder / "waivers.toml").write_text(
        '[[waiver]]\nrule = "signal_lost"\nsubject = "long_gone"\nreason = "Agreed in May."'
    )
    project = Project.open(
        folder / "store",
        logs={"app": str(folder / "app.jsonl")},
        plans=folder / "plans",
        waivers=folder / "waivers.toml",
    )
    return run_steps(project, start + timedelta(days=9))


@pytest.fixture
def unaudited(tmp_path):
    """Plans that a run has found, but not yet audited."""
    project = Project.open(tmp_path / "store", plans=DATA / "plans")
    record_scan(project, None)
    return overview(project.store, datetime.now(UTC))
