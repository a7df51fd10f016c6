"""Finding plans, which lie in `ROOT/<version>/<plan>/`."""

import os
import re
from pathlib import Path

from substrate_pipeline.errors import InputError
from substrate_pipeline.files import describe_os_error, path_text

PARAMETERS = "parameters.json"
SIMULATION = "montecarlo.json"
BOUNDS = "bounds.json"
DIGEST = "extract_parameters_input.md"
PLAN_FILES = (PARAMETERS, SIMULATION, BOUNDS, DIGEST)


def find_plans(root: Path) -> dict[str, list[Path]]:
    """Each plan's version folders, oldest first."""
    plans: dict[str, list[Path]] = {}
    for version in _subfolders(root):
        for folder in filter(_holds_a_plan, _subfolders(version)):
            plans.setdefault(path_text(Path(folder.name)), []).append(folder)
    return dict(sorted(plans.items()))


def require_plans(root: Path) -> dict[str, list[Path]]:
    if plans := find_plans(root):
        return plans
    raise InputError(f"holds no <version>/<plan>/{PARAMETERS}", root)


def plan_folders(root: Path, plan: str) -> list[Path]:
    """One plan's version folders, oldest first."""
    return [version / plan for version in _subfolders(root) if _holds_a_plan(version / plan)]


def natural_order(name: str) -> tuple[list[int | str], str]:
    """A sort key that puts `v9` before `v10`."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _subfolders(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            names = [e.name for e in entries if e.is_dir() and not e.name.startswith(".")]
    except OSError as error:
        raise InputError(describe_os_error(error), folder) from None
    return [folder / name for name in sorted(names, key=natural_order)]


def _holds_a_plan(folder: Path) -> bool:
    try:
        return any(entry.name in PLAN_FILES for entry in folder.iterdir())
    except PermissionError:
        return True  # So that reading it reports the problem, on that plan alone.
    except OSError:
        return False
