"""`assets/` keeps to the parts of Dagster that its makers promise not to break."""

import ast
import inspect
from pathlib import Path

import dagster as dg
import pytest
from dagster._annotations import is_public

ASSETS = Path(__file__).parents[2] / "assets"
NOT_PUBLIC = {
    "report_run_failed": (
        "Nothing public fails a run from outside it. Run monitoring cannot see that a Celery "
        "worker has died, or name it, and GraphQL can only cancel."
    ),
    "report_run_canceled": (
        "GraphQL's terminateRun needs a server or a process that takes seconds to start, which "
        "an interrupted command does not have, and which would slow every run after a kill."
    ),
    "report_engine_event": (
        "It names the worker in a run's log. The public loggers exist only inside a step, so "
        "they would miss a run that fails before its first one."
    ),
    "run_launcher": (
        "It is the only way to the Celery app and queue that `dagster.yaml` configures, which a "
        "worker listens on and the command measures and revokes tasks from."
    ),
}


def unsupported_uses(source):
    """The members of DagsterInstance that the source uses and that are not marked public."""
    members = set(dir(dg.DagsterInstance)) - set(dir(object))
    # A one-word name, such as `info`, may be any object's. Longer ones count on every object.
    used = {
        node.attr
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Attribute) and node.attr in members
        if "_" in node.attr.strip("_") or "instance" in ast.unparse(node.value).lower()
    }
    return {n for n in used if not is_public(inspect.getattr_static(dg.DagsterInstance, n))}


def private_imports(source):
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return {name for name in names if name.startswith("dagster") and "._" in name}


def found_in_assets(scan):
    return {name for file in ASSETS.rglob("*.py") for name in scan(file.read_text())}


def test_the_instance_is_used_through_its_public_methods_but_for_those_listed():
    assert found_in_assets(unsupported_uses) == NOT_PUBLIC.keys()


def test_nothing_private_is_imported():
    assert found_in_assets(private_imports) == set()


@pytest.mark.parametrize(
    ("scan", "source", "expected"),
    [
        (unsupported_uses, "context.instance.get_runs()", {"get_runs"}),
        (unsupported_uses, "call(renamed.launch_run)", {"launch_run"}),
        (unsupported_uses, "dg.DagsterInstance.from_config(home)", {"from_config"}),
        (unsupported_uses, "instance.upgrade(); log.info('')", {"upgrade"}),
        (unsupported_uses, "dg.DagsterInstance.get().get_run_records()", set()),
        (private_imports, "import dagster._core.events", {"dagster._core.events"}),
        (private_imports, "from dagster import _check, asset", {"dagster._check"}),
    ],
)
def test_the_scans_find_what_they_look_for(scan, source, expected):
    assert scan(source) == expected
