"""A chain as the store keeps it: the `dispatch_chain` table, and what changed since a verdict."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandera.polars as pa
import polars as pl

from substrate_pipeline.base.tables import Table, holds
from substrate_pipeline.chain.chain import Chain, short_hash
from substrate_pipeline.chain.chain_file import parse_chain
from substrate_pipeline.chain.fields import FIELDS, WRITABLE
from substrate_pipeline.chain.rules import built_ins
from substrate_pipeline.chain.rules.custom import CustomRule

# The prefix of a group's key in `chain_settings`. It cannot clash, as rules' names are lower case.
_GROUP = "Group "
_REQUEST = [name for name, field in FIELDS.items() if field.stage == "request"]


class DispatchChain(Table):
    """One row per rule of a source's chain, in the order in which they run."""

    name: str = pa.Field(unique=True, description="What messages and gates call the rule.")
    rule: str = pa.Field(isin=[*built_ins(), CustomRule.kind], description="Its kind.")
    side: str = pa.Field(isin=list(WRITABLE), description="`before` or `after` the model call.")
    step: int = pa.Field(ge=1, description="Its place on that side; parallel rules share one.")
    settings: str = pa.Field(str_matches=r"^\{.*\}$", description="What the file sets, as JSON.")
    reads: list[str] = pa.Field(description="The fields that it reads.")
    writes: list[str] = pa.Field(description="The fields that it writes.")

    @pa.dataframe_check
    @classmethod
    def fields_belong_to_its_side(cls, data: pa.PolarsData) -> pl.LazyFrame:
        def fits(reads: list[str], writes: tuple[str, ...]) -> pl.Expr:
            stray_reads = pl.col("reads").list.set_difference(reads).list.len()
            return stray_reads + pl.col("writes").list.set_difference(list(writes)).list.len() == 0

        before, after = fits(_REQUEST, WRITABLE["before"]), fits([*FIELDS], WRITABLE["after"])
        return holds(data, pl.when(pl.col("side") == "before").then(before).otherwise(after))


def chain_table(chain: Chain) -> pl.DataFrame:
    """Return a chain's rules as rows of `DispatchChain`."""
    return DispatchChain.of(
        {
            "name": rule.name,
            "rule": rule.kind,
            "side": side,
            "step": step,
            "settings": json.dumps(rule.settings(), ensure_ascii=False, sort_keys=True),
            "reads": sorted(rule.reads),
            "writes": sorted(rule.writes),
        }
        for side, step, rule in chain.placed()
    )


def chain_from_table(
    table: pl.DataFrame,
    file: Path | None,
    reference: str | None,
    groups: Mapping[str, Sequence[str]],
) -> Chain:
    """Return the chain that `chain_table` was given. `file` is where its reference is found."""
    steps: dict[tuple[str, int], list[dict[str, Any]]] = {}
    for row in table.to_dicts():
        rule = {"rule": row["rule"], "name": row["name"], **json.loads(row["settings"])}
        steps.setdefault((row["side"], row["step"]), []).append(rule)
    document = {
        str(side): [{"parallel": rules} for (on, _), rules in sorted(steps.items()) if on == side]
        for side in WRITABLE
    }
    return parse_chain({"reference": reference, "groups": groups, **document}, file)


def chain_settings(chain: Chain) -> dict[str, Any]:
    """Return everything that `Chain.content_hash` covers, as one flat JSON object."""
    settings: dict[str, Any] = {"given": chain.given}
    if chain.function:
        settings["reference"] = chain.function.name
        settings["reference_source"] = short_hash("\n".join(chain.function.sources))
    settings |= {_GROUP + name: list(its) for name, its in chain.groups.members.items()}
    for side, step, rule in chain.placed():
        settings[f"{rule.name}:rule"] = rule.kind
        settings[f"{rule.name}:step"] = f"{side} {step}"
        for key, value in rule.settings().items():
            entries = value.items() if isinstance(value, dict) else [("", value)]
            for entry, item in entries:
                settings[f"{rule.name}:{key}{entry and '.'}{entry}"] = item
    return settings


def describe_change(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    """Say how two results of `chain_settings` differ, such as "factor 4 → 2". Empty if alike."""
    old_rules, new_rules = _by_rule(old), _by_rule(new)
    changes = [f"added {name}" for name in new_rules if name not in old_rules]
    changes += [f"removed {name}" for name in old_rules if name not in new_rules]
    kept = [name for name in new_rules if name in old_rules]
    if not changes and any(old_rules[name]["step"] != new_rules[name]["step"] for name in kept):
        changes.append("the order of the rules changed")
    for name in kept:
        was, now = old_rules[name], new_rules[name]
        for key in sorted((was.keys() | now.keys()) - {"step"}):
            is_shared = sum(key in rule for rule in new_rules.values()) > (key in now)
            changes += _changed(f"{name} {key}" if is_shared else key, was.get(key), now.get(key))
    for key in sorted(key for key in old.keys() | new.keys() if key.startswith(_GROUP)):
        changes += _changed(f"group {key.removeprefix(_GROUP)}", old.get(key), new.get(key))
    if old.get("given") != new.get("given"):
        changes.insert(0, "a chain file was given" if new.get("given") else "back to the default")
    renamed = _changed("reference", old.get("reference"), new.get("reference"))
    if not renamed and old.get("reference_source") != new.get("reference_source"):
        changes.append(f"the source of {new.get('reference')} changed")
    return "; ".join(changes + renamed)


def _by_rule(settings: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    rules: dict[str, dict[str, Any]] = {}
    for key, value in settings.items():
        name, colon, setting = key.partition(":")
        if colon and not key.startswith(_GROUP):
            rules.setdefault(name, {})[setting] = value
    return rules


def _changed(label: str, was: Any, now: Any) -> list[str]:
    shown = ["none" if value is None else value for value in (was, now)]
    return [f"{label} {shown[0]} → {shown[1]}"] if was != now else []
