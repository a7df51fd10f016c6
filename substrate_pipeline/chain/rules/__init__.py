"""The rules of a chain. Each built-in rule is one file here, and nothing else lists them.

`base.py` has what all rules share; `custom.py` and `sql.py` serve those that users write.
"""

import pkgutil
from functools import cache
from importlib import import_module

from substrate_pipeline.chain.rules.base import BuiltIn


@cache
def built_ins() -> dict[str, type[BuiltIn]]:
    """Return every built-in rule's class by its kind, found by importing this package's files."""
    modules = [
        import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)
    ]
    return {
        rule.kind: rule
        for module in modules
        for rule in vars(module).values()
        if isinstance(rule, type) and issubclass(rule, BuiltIn) and rule is not BuiltIn
    }
