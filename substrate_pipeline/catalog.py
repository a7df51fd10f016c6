"""Every rule, gathered from the modules that declare them, so that a new one needs no listing."""

import pkgutil
from functools import cache
from importlib import import_module

from substrate_pipeline.findings.finding import Rule

_PACKAGES = ("findings", "calls", "chain", "plans", "partitions")


@cache
def all_rules() -> dict[str, Rule]:
    rules = {}
    for name in _PACKAGES:
        package = import_module(f"substrate_pipeline.{name}")
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            declared = vars(import_module(found.name)).values()
            rules.update({rule.name: rule for rule in declared if isinstance(rule, Rule)})
    return dict(sorted(rules.items()))
