"""Whether a chain's rules fit where they stand, judged from the fields that they declare."""

from collections.abc import Iterator
from itertools import combinations

from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.fields import FIELDS, WRITABLE, Side
from substrate_pipeline.chain.rule import BuiltIn, ChainRule
from substrate_pipeline.errors import did_you_mean


def type_errors(chain: Chain) -> Iterator[str]:
    """Each begins by naming its rule. Only the first is sure not to follow from another."""
    earlier: set[str] = set()
    sides: tuple[Side, ...] = ("before", "after")
    for side in sides:
        for step in chain.steps(side):
            for rule in step:
                for check in (_adapter(rule), _side(rule, side), _gates(rule, earlier)):
                    yield from (f"{side} rule `{rule.name}`: {problem}" for problem in check)
            for one, other in combinations(step, 2):
                for field in sorted(one.writes & other.writes):
                    yield f"parallel rules `{one.name}` and `{other.name}` both write `{field}`"
            earlier.update(rule.name for rule in step)


def _adapter(rule: ChainRule) -> Iterator[str]:
    own = {*rule.inputs(), *rule.assignments()}
    for field, instead in rule.adapter.items():
        if field not in own:
            yield f"the adapter does not fit: the rule has no `{field}`{did_you_mean(field, own)}"
        elif instead not in FIELDS:
            yield f"adapter: unknown field `{instead}`{did_you_mean(instead, FIELDS)}"
        elif FIELDS[field].kind != FIELDS[instead].kind:
            yield (
                f"the adapter does not fit: `{field}` holds the {FIELDS[field].kind}, "
                f"but `{instead}` holds the {FIELDS[instead].kind}"
            )


def _side(rule: ChainRule, side: Side) -> Iterator[str]:
    if side == "before":
        for field in sorted(rule.reads):
            if FIELDS[field].part != "request":
                yield f"it reads `{field}`, but there is no response yet; move it to [[after]]"
    for field in sorted(rule.writes - set(WRITABLE[side])):
        problem = f"it writes `{field}`, but {side} rules write {', '.join(WRITABLE[side])}"
        if f"next_{field}" in WRITABLE[side] and not isinstance(rule, BuiltIn):
            problem += f"; did you mean `next_{field}`?"
        elif f"next_{field}" in WRITABLE[side]:
            problem += f'; move it to [[before]], or add adapter = {{ {field} = "next_{field}" }}'
        yield problem


def _gates(rule: ChainRule, earlier: set[str]) -> Iterator[str]:
    for key, gate in (("only_if", rule.only_if), ("unless", rule.unless)):
        if gate is not None and gate not in earlier:
            yield f"{key}: no earlier rule is named `{gate}`{did_you_mean(gate, earlier)}"
