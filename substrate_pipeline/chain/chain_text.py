"""Writes a chain as the text of a chain file."""

from collections.abc import Mapping, Sequence
from typing import Any

import tomli_w

from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.fields import WRITABLE, Side


def as_toml(chain: Chain) -> str:
    """Return the text of a chain file that loads as this chain."""
    top = {"reference": chain.function.name} if chain.function else {}
    sections = [tomli_w.dumps(top), groups_as_toml(chain.groups.members)]
    for side in WRITABLE:
        for step in chain.steps(side):
            tables = [
                {"rule": rule.kind}
                | ({} if rule.name == rule.kind else {"name": rule.name})
                | rule.settings()
                for rule in step
            ]
            sections.append(
                step_as_toml(side, tables[0] if len(step) == 1 else {"parallel": tables})
            )
    return "\n".join(filter(None, sections))


def groups_as_toml(groups: Mapping[str, Sequence[str]]) -> str:
    """Return the table `[groups]`, or nothing if there is no group."""
    return f"[groups]\n{_as_lines(groups)}" if groups else ""


def step_as_toml(side: Side, table: Mapping[str, Any]) -> str:
    """Return one step of a chain file."""
    return f"[[{side}]]\n{_as_lines(table)}"


def _as_lines(table: Mapping[str, Any], above: str = "") -> str:
    """Write each value on one line, with dotted keys for the tables within a table."""
    return "".join(
        _as_lines(value, f"{above}{_key(key)}.")
        if isinstance(value, dict) and value
        else f"{above}{_key(key)} = {_inline(value)}\n"
        for key, value in table.items()
    )


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(k)} = {_inline(v)}" for k, v in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_inline, value))}]"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").removesuffix("\n")


def _key(key: str) -> str:
    return tomli_w.dumps({key: 0}).removesuffix(" = 0\n")
