"""The fixture, as a project with Substrate installed would use it."""

import os
import re
import subprocess
import sys

from tests.replay.helpers import CHAIN, PROGRAMS, scenarios_file

PLUGIN = "substrate_pipeline.replay.pytest_plugin"
TESTS = """
import sys, time
import dispatcher, pytest

pytestmark = pytest.mark.substrate_replay("met.json", chain="chain.toml")

def ask(replay):
    assert dispatcher.ask(replay.model, replay.max_tokens)

def test_correct(substrate_replay):
    substrate_replay.run(ask, substrate_replay)
    assert "dagster" not in sys.modules

def test_async(substrate_replay):
    async def asking():
        ask(substrate_replay)
    substrate_replay.run(asking)

def test_mistaken(substrate_replay, monkeypatch):
    monkeypatch.setattr(dispatcher, "MISTAKE", "no retry of 503")
    substrate_replay.run(ask, substrate_replay)

def test_forgotten(substrate_replay):
    pass

@pytest.mark.substrate_replay("met.json", timeout=0.5)
def test_hanging(substrate_replay):
    substrate_replay.run(lambda: (dispatcher.call("m-1", 100), time.sleep(600)))

def test_endless(substrate_replay):
    substrate_replay.run(lambda: [dispatcher.call("m-1", 100) for _ in range(10**9)])
"""


def test_each_scenario_is_a_test(tmp_path):
    scenarios_file(tmp_path / "met.json", ["stop"], ["503", "stop"])
    (tmp_path / "chain.toml").write_text(CHAIN)
    (tmp_path / "test_app.py").write_text(TESTS)
    (tmp_path / "dispatcher.py").write_text((PROGRAMS / "dispatcher.py").read_text())
    printed = subprocess.run(
        [sys.executable, "-m", "pytest", "-v", "--strict-markers", "-p", PLUGIN],
        cwd=tmp_path,
        env=os.environ
        | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(PROGRAMS.parents[2])},
        capture_output=True,
        text=True,
    ).stdout
    results = re.findall(r"::test_(\w+)\[s-\w+: (.*?)\] (FAILED|ERROR)", printed)
    both = [
        (name, it) for name in ("forgotten", "hanging", "endless") for it in ("stop", "503 > stop")
    ]
    assert [found[:2] for found in results] == [("mistaken", "503 > stop"), *both], printed
    assert "missed_retry: Your code does not retry HTTP 503" in printed
    assert "it had not ended after 0.5 s" in printed
    assert "it made more than 50 calls" in printed


def test_loading_the_plugin_imports_nothing_heavy():
    script = f"import sys, {PLUGIN}; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"polars", "pydantic", "uvicorn", "dagster"} & set(imported)
