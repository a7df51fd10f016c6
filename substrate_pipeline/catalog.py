"""Every rule, gathered from the modules that declare them, so that a new one needs no listing."""

import pkgutil
from collections.abc import Callable
from functools import cache
from importlib import import_module

from substrate_pipeline.findings.finding import Rule
from substrate_pipeline.findings.waivers import Waiver

_PACKAGES = ("findings", "calls", "logs", "symptoms", "chain", "comparing", "plans")


@cache
def all_rules() -> dict[str, Rule]:
    """Return every rule by its name."""
    rules = {}
    for name in _PACKAGES:
        package = import_module(f"substrate_pipeline.{name}")
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            declared = vars(import_module(found.name)).values()
            rules.update({rule.name: rule for rule in declared if isinstance(rule, Rule)})
    return dict(sorted(rules.items()))


def is_for(*lanes: str) -> Callable[[Waiver], bool]:
    """Return whether a waiver is for a rule of these lanes, or for one that does not exist."""
    return lambda waiver: waiver.rule not in all_rules() or all_rules()[waiver.rule].lane in lanes
