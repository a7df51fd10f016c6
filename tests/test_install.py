"""The package as others get it: built, installed, and run outside the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.logs import DATA

ROOT = DATA.parent
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
SOURCES = ("substrate_pipeline", "assets")
pytestmark = pytest.mark.services


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def files(folder):
    found = (path for path in folder.rglob("*.*") if "__pycache__" not in path.parts)
    return {path.relative_to(folder) for path in found}


def test_an_installed_package_runs_the_sample(tmp_path):
    copy, site = tmp_path / "copy", tmp_path / "site"
    for name in SOURCES:
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (("init", "-q"), ("add", "."), (*author, "commit", "-qm", "Copy")):
        run("git", *command, cwd=copy)
    # Pip builds a wheel from the repository and installs that, so this tests both.
    run(*PIP, "install", "--no-deps", "--target", site, f"git+{copy.as_uri()}")

    packages = {path.name for path in site.iterdir() if path.suffix != ".dist-info"} - {"bin"}
    assert packages == {"substrate_pipeline", "substrate_assets"}
    assert files(site / "substrate_pipeline") == files(ROOT / "substrate_pipeline")
    assert files(site / "substrate_assets") == files(ROOT / "assets")
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    printed = run(
        site / "bin/substrate", "run", "--config", DATA / "substrate.toml", "--json", **elsewhere
    )
    assert len(json.loads(printed)["audits"]) == 6


def test_the_workspace_file_loads(tmp_path):
    validate = ("-m", "dagster", "definitions", "validate", "-w", ROOT / "workspace.yaml")
    quiet = os.environ | {"DAGSTER_DISABLE_TELEMETRY": "1"}
    assert "All code locations passed" in run(
        sys.executable, *validate, cwd=tmp_path, env=quiet, stderr=subprocess.STDOUT
    )
