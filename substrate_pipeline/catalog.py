"""Every rule, gathered from the modules that declare them, so that a new one needs no listing."""

import pkgutil
import re
from collections.abc import Callable
from functools import cache
from importlib import import_module

from substrate_pipeline.findings.finding import Rule
from substrate_pipeline.findings.waivers import Waiver
from substrate_pipeline.replay import rules as of_a_replay

_PACKAGES = ("findings", "calls", "logs", "symptoms", "chain", "comparing", "plans", "tabular")


@cache
def all_rules() -> dict[str, Rule]:
    """Return every rule by its name."""
    # The rest of `replay/` would bring a web server and pytest.
    modules = [of_a_replay]
    for name in _PACKAGES:
        package = import_module(f"substrate_pipeline.{name}")
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            modules.append(import_module(found.name))
    declared = (it for module in modules for it in vars(module).values() if isinstance(it, Rule))
    return dict(sorted({rule.name: rule for rule in declared}.items()))


def is_for(*lanes: str) -> Callable[[Waiver], bool]:
    """Return whether a waiver is for a rule of these lanes, or for one that does not exist.

    One that names a scenario is for a replay, whatever its rule.
    """

    def is_for_them(waiver: Waiver) -> bool:
        if re.match(of_a_replay.SCENARIO_ID, waiver.subject):
            return "replay" in lanes
        return waiver.rule not in all_rules() or all_rules()[waiver.rule].lane in lanes

    return is_for_them
