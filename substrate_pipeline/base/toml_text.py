"""Spells TOML on one line, as people do. `tomli_w` spreads a value over several tables."""

from typing import Any

import tomli_w


def inline_toml(value: Any) -> str:
    """Return a value as it is written after `=`."""
    if isinstance(value, dict):
        pairs = (f"{toml_key(key)} = {inline_toml(each)}" for key, each in value.items())
        return "{ " + ", ".join(pairs) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(inline_toml, value))}]"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").removesuffix("\n")


def toml_key(key: str) -> str:
    """Return a key, in quotes if it needs them."""
    return tomli_w.dumps({key: 0}).removesuffix(" = 0\n")
