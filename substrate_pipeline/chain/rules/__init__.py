"""The built-in rules, one to a file. A new file here is a new rule: nothing else lists them."""

import pkgutil
from functools import cache
from importlib import import_module

from substrate_pipeline.chain.rules.base import BuiltIn


@cache
def built_ins() -> dict[str, type[BuiltIn]]:
    modules = [
        import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)
    ]
    return {
        rule.kind: rule
        for module in modules
        for rule in vars(module).values()
        if isinstance(rule, type) and issubclass(rule, BuiltIn) and rule is not BuiltIn
    }
