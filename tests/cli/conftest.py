from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from substrate_pipeline.pipeline.lanes import GRAPHS
from substrate_pipeline.pipeline.scan import scan
from tests.support.steps import run_steps


@pytest.fixture
def without_dagster(monkeypatch):
    """`run` takes its steps directly, for tests of what it prints and how it exits."""

    def run_changed(project, only_plan, pretended, progress):
        assert only_plan is None
        now = pretended or datetime.now(UTC)
        project.remember()
        due = {f"{lane}s": scan(project, lane, now).due for lane in GRAPHS}
        run_steps(project, now)
        return SimpleNamespace(materialized=due, failures=[])

    monkeypatch.setattr("substrate_assets.launch.run_command.run_changed", run_changed)
