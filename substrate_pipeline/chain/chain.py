"""A chain, which is the rules before and after the model call, and its type check."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import combinations
from pathlib import Path

from substrate_pipeline.base.errors import did_you_mean
from substrate_pipeline.chain.fields import FIELDS, WRITABLE, Side
from substrate_pipeline.chain.groups import NO_GROUPS, Groups
from substrate_pipeline.chain.rules.base import BuiltIn, ChainRule
from substrate_pipeline.chain.user_function import UserFunction

Step = tuple[ChainRule, ...]
"""Rules that see the same input. Most steps hold one."""


@dataclass(frozen=True)
class Chain:
    """A dispatcher's policy: its steps on each side of the call, and the user's function."""

    before: tuple[Step, ...] = ()
    after: tuple[Step, ...] = ()
    function: UserFunction | None = None
    file: Path | None = None
    groups: Groups = NO_GROUPS

    @property
    def given(self) -> bool:
        """Whether it came from the user's file. Only then is production judged against it."""
        return self.file is not None

    @property
    def witness(self) -> str:
        """What it is compared with: the user's function by name, `built-in` or `none`."""
        if self.function:
            return self.function.name
        return "built-in" if all(rule.has_reference for rule in self.rules()) else "none"

    @cached_property
    def content_hash(self) -> str:
        """A hash of all that affects its decisions. Layout and comments do not change it."""
        rules = [
            (side, number, rule.kind, rule.name, rule.settings())
            for side, number, rule in self.placed()
        ]
        function = self.function and (self.function.name, self.function.sources)
        groups = [self.groups.members] if self.groups.members else []
        return short_hash(json.dumps([self.given, rules, function, *groups], sort_keys=True))

    @cached_property
    def reads(self) -> frozenset[str]:
        """The fields that any of its rules reads."""
        return frozenset(field for rule in self.rules() for field in rule.reads)

    @property
    def handles_failures(self) -> bool:
        """Whether any rule reads a field that is about failures."""
        return bool(self.reads & {"failed", "error", "error_class", "status", "first_error"})

    @property
    def counts_tries(self) -> bool:
        """Whether a rule reads earlier attempts, so that a retry differs from a fallback."""
        return bool(self.reads & {"tries", "first_error", "route"})

    @cached_property
    def changes_at(self) -> list[datetime]:
        """The instants at which a rule starts or ends, in order."""
        return sorted({at for rule in self.rules() for at in (rule.starts, rule.ends) if at})

    def steps(self, side: Side) -> tuple[Step, ...]:
        """Return the steps on one side of the model call, in order."""
        return self.before if side == "before" else self.after

    def placed(self) -> Iterator[tuple[Side, int, ChainRule]]:
        """Yield each rule with its side and its step's number on that side, from 1."""
        for side in WRITABLE:
            for number, step in enumerate(self.steps(side), 1):
                yield from ((side, number, rule) for rule in step)

    def rules(self, side: Side | None = None) -> list[ChainRule]:
        """Return the rules of one side, or of both, in order."""
        return [rule for its_side, _, rule in self.placed() if side in (None, its_side)]

    def writers(self, field: str) -> list[ChainRule]:
        """Return the rules that write a field."""
        return [rule for rule in self.rules() if field in rule.writes]


def short_hash(text: str) -> str:
    """Return the first 16 hexadecimal digits of the text's SHA-256."""
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def type_errors(chain: Chain) -> Iterator[str]:
    """Yield a message, naming the rule, for each way in which a rule does not fit its place.

    A later message may be only a consequence of the first.
    """
    earlier: set[str] = set()
    for side in WRITABLE:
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
        elif FIELDS[field].kind.name != FIELDS[instead].kind.name:
            yield (
                f"the adapter does not fit: `{field}` holds the {FIELDS[field].kind.name}, "
                f"but `{instead}` holds the {FIELDS[instead].kind.name}"
            )


def _side(rule: ChainRule, side: Side) -> Iterator[str]:
    if side == "before":
        for field in sorted(rule.reads):
            if FIELDS[field].stage != "request":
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
