"""Made-up log lines, and projects around them."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from substrate_pipeline.project import Project

DATA = Path(__file__).parents[2] / "data"
NOON = datetime(2026, 3, 10, 12, tzinfo=UTC)
CHAIN = '[[after]]\nrule = "length_escalation"\nfactor = 4\nmax_attempts = 2\n'


def call(request, at=NOON, **fields):
    row = {
        "ts": at and at.isoformat(),
        "request_id": str(request),
        "attempt": 1,
        "model": "m-1",
        "max_tokens": 100,
        "prompt_tokens": 10,
        "completion_tokens": 5,
        "finish_reason": "stop",
    }
    return json.dumps(row | fields) + "\n"


def truncated(request, at=NOON, **fields):
    return call(request, at, **{"finish_reason": "length", "completion_tokens": 100} | fields)


def after(**span):
    return NOON + timedelta(**span)


def append(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(lines)


def log_project(folder, settings=""):
    """A project with one source, `app`, which is every log in `folder/logs`."""
    (folder / "logs").mkdir(exist_ok=True)
    for name, text in (("chain.toml", CHAIN), ("waivers.toml", "")):
        if not (folder / name).exists():
            (folder / name).write_text(text)
    source = '[sources.app]\nlogs = "logs"\nchain = "chain.toml"\n'
    (folder / "substrate.toml").write_text(f'waivers = "waivers.toml"\n{settings}\n{source}')
    return Project.open(folder / "store", folder / "substrate.toml")


def released_project(kept, folder):
    """A kept store and its inputs, as if their release had run in `folder`."""
    shutil.copytree(kept, folder, dirs_exist_ok=True)
    for state in folder.glob("store/state/**/*.json"):
        state.write_text(state.read_text().replace("/srv/audit", str(folder)))
    return Project.open(folder / "store", folder / "inputs" / "substrate.toml")


def table(store, name):
    """As any Parquet reader would see it."""
    files = sorted((Path(store) / name).rglob("*.parquet"))
    return pl.concat([pl.read_parquet(file.read_bytes()) for file in files]) if files else None
