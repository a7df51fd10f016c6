"""The rules of a chain. Each subclass of `BuiltIn` in the modules imported here is one of them.

`base.py` has what all rules share; `custom.py` and `sql.py` serve those that users write.
"""

from substrate_pipeline.chain.rules import budgets, fallbacks, models, retries  # noqa: F401
from substrate_pipeline.chain.rules.base import BuiltIn


def built_ins() -> dict[str, type[BuiltIn]]:
    """Return every built-in rule's class by its kind."""
    return dict(sorted((rule.kind, rule) for rule in BuiltIn.__subclasses__()))
