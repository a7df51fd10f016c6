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
def sample(tmp_path_factory):
    """The sample project, as if it had been run from the repository's root."""
    project = Project.open(tmp_path_factory.mktemp("store"), DATA / "substrate.toml")
    return varied(run_steps(project), folder=str(DATA.parent))


@pytest.fixture(scope="session")
def second_run(tmp_path_factory):
    """The samples, run again after an edit to the chain, a new waiver and a new plan version."""
    data = shutil.copytree(DATA, tmp_path_factory.mktemp("second") / "data")
    first = datetime.now(UTC)
    run_steps(Project.open(data / "store", data / "substrate.toml"), first)
    chain, waivers = data / "chain.toml", data / "waivers.toml"
    chain.write_text(chain.read_text().replace("max_attempts = 2", "max_attempts = 3"))
    waiver = '[[waiver]]\nrule = "wrong_model"\nsubject = "req-39c0df362bea#1"\nreason = "Known."\n'
    waivers.write_text(f"{waivers.read_text()}\n{waiver}")
    shutil.copytree(data / "plans/v3", data / "plans/v4")
    project = Project.open(data / "store", data / "substrate.toml")
    return run_steps(project, first + timedelta(hours=25))


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    """The samples, with markup in a model, a request, a signal, a label and a waiver's reason."""
    data = shutil.copytree(DATA, tmp_path_factory.mktemp("hostile") / "data")
    marked = ("SmolLM2-360M", "req-", "charging_window_minutes", "Accepted as chance")
    for path in [*data.glob("logs/*.jsonl"), *data.rglob("parameters.json"), data / "waivers.toml"]:
        text = path.read_text()
        for word in (*marked, '"label": "'):
            text = text.replace(word, word + json.dumps(HOSTILE)[1:-1])
        path.write_text(text)
    return run_steps(Project.open(data / "store", data / "substrate.toml"))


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
