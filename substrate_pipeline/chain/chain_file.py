"""Reads and writes a chain file. A chain that loads has passed the type check."""

from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import pydantic
import tomli_w

from substrate_pipeline.base.errors import InputError, did_you_mean
from substrate_pipeline.base.files import read_toml
from substrate_pipeline.base.settings import Settings
from substrate_pipeline.base.toml_text import inline_toml, toml_key
from substrate_pipeline.chain.chain import Chain, Step, type_errors
from substrate_pipeline.chain.fields import WRITABLE, Side
from substrate_pipeline.chain.groups import Groups
from substrate_pipeline.chain.rules import built_ins
from substrate_pipeline.chain.rules.base import ChainRule, Text, Texts
from substrate_pipeline.chain.rules.custom import NO_BOUND, CustomRule
from substrate_pipeline.chain.user_function import load_function

Tables = list[dict[str, Any]]

DEFAULT_RULE = {"rule": "length_escalation", "factor": 8, "max_attempts": 2}


class _ChainFile(Settings):
    reference: Text | None = None
    groups: dict[Text, Texts] = pydantic.Field(default_factory=dict)
    before: Tables = pydantic.Field(default_factory=list)
    after: Tables = pydantic.Field(default_factory=list)

    @pydantic.field_validator("before", "after", mode="before")
    @classmethod
    def _one_table_as_a_list(cls, tables: Any) -> Any:
        return [tables] if isinstance(tables, dict) else tables


class _Parallel(Settings):
    parallel: Tables = pydantic.Field(min_length=1)


def load_chain(path: Path | None) -> Chain:
    """Load the chain in `path`, or with None the default one, which never judges production.

    A YAML file is read as LiteLLM's config.
    """
    if path and path.suffix.lower() in (".yaml", ".yml"):
        from substrate_pipeline.chain.litellm import as_chain_file

        return parse_chain(as_chain_file(path), path)
    return parse_chain({"after": [DEFAULT_RULE]} if path is None else read_toml(path), path)


def parse_chain(document: dict[str, Any], path: Path | None = None) -> Chain:
    """Build a chain from parsed TOML, or raise an InputError for its first mistake."""
    written = _ChainFile.parse(document, path)
    if not written.before and not written.after:
        raise InputError("no rules: add a [[before]] or an [[after]] table", path)
    names: set[str] = set()
    before = tuple(_step(table, "before", names, path) for table in written.before)
    after = tuple(_step(table, "after", names, path) for table in written.after)
    for problem in type_errors(Chain(before, after)):
        raise InputError(problem, path)
    function = load_function(written.reference, path) if written.reference and path else None
    return Chain(before, after, function, path, Groups(written.groups))


def _step(table: dict[str, Any], side: Side, names: set[str], path: Path | None) -> Step:
    is_group = "parallel" in map(str.lower, table)
    tables = _Parallel.parse(table, path, f"{side} step").parallel if is_group else [table]
    return tuple(_rule(member, side, names, path) for member in tables)


def _rule(table: dict[str, Any], side: Side, names: set[str], path: Path | None) -> ChainRule:
    """Build one rule from its table, and add its name to `names`."""
    lowered = {key.lower(): value for key, value in table.items()}
    rule_class = _rule_class(lowered, side, path)
    settings = {key: value for key, value in table.items() if key.lower() != "rule"}
    if "name" not in lowered:
        numbered = (rule_class.kind + (f"_{n}" if n > 1 else "") for n in count(1))
        lowered["name"] = settings["name"] = next(name for name in numbered if name not in names)
    within = f"{side} rule `{lowered['name']}`"
    if "reference" in lowered:
        raise InputError(f"{within}: move `reference` to the top of the file", path)
    try:
        rule = rule_class.parse(settings, path, within)
    except InputError as error:
        problem = error.problem.replace("max_attempts: field required", NO_BOUND)
        raise InputError(problem, path) from None
    if rule.name in names:
        raise InputError(f"{within}: another rule has this name", path)
    names.add(rule.name)
    return rule


def _rule_class(table: dict[str, Any], side: Side, path: Path | None) -> type[ChainRule]:
    known: dict[str, type[ChainRule]] = {**built_ins(), CustomRule.kind: CustomRule}
    if "rule" not in table and "set" not in table:
        keys = ", ".join(table) or "nothing"
        raise InputError(f"[[{side}]] needs `rule`, `set` or `parallel`, but has {keys}", path)
    kind = str(table.get("rule", CustomRule.kind)).strip().lower()
    if kind not in known:
        raise InputError(f"unknown {side} rule `{kind}`{did_you_mean(kind, known)}", path)
    return known[kind]


def as_toml(chain: Chain) -> str:
    """Return the text of a chain file that loads as this chain."""
    top = {"reference": chain.function.name} if chain.function else {}
    sections = [tomli_w.dumps(top), groups_as_toml(chain.groups.members)]
    for side in WRITABLE:
        for step in chain.steps(side):
            tables = [*map(_as_table, step)]
            table = tables[0] if len(step) == 1 else {"parallel": tables}
            sections.append(step_as_toml(side, table))
    return "\n".join(filter(None, sections))


def _as_table(rule: ChainRule) -> dict[str, Any]:
    name = {} if rule.name == rule.kind else {"name": rule.name}
    return {"rule": rule.kind, **name, **rule.settings()}


def groups_as_toml(groups: Mapping[str, Sequence[str]]) -> str:
    """Return the table `[groups]`, or nothing if there is no group."""
    return f"[groups]\n{_as_lines(groups)}" if groups else ""


def step_as_toml(side: Side, table: Mapping[str, Any]) -> str:
    """Return one step of a chain file."""
    return f"[[{side}]]\n{_as_lines(table)}"


def _as_lines(table: Mapping[str, Any], above: str = "") -> str:
    """Write each value on one line, as people do. `tomli_w` would give a rule several tables."""
    return "".join(
        _as_lines(value, f"{above}{toml_key(key)}.")
        if isinstance(value, dict) and value
        else f"{above}{toml_key(key)} = {inline_toml(value)}\n"
        for key, value in table.items()
    )
