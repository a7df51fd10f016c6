"""A chain: the rules before and after the model call, and what it is compared with."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

from substrate_pipeline.chain.fields import Side
from substrate_pipeline.chain.rule import BuiltIn, ChainRule
from substrate_pipeline.chain.user_function import UserFunction

Step = tuple[ChainRule, ...]
"""Rules that see the same input. Most steps hold one."""


@dataclass(frozen=True)
class Chain:
    before: tuple[Step, ...] = ()
    after: tuple[Step, ...] = ()
    function: UserFunction | None = None
    file: Path | None = None

    @property
    def given(self) -> bool:
        """Whether it is the user's policy, so that production can be held to it."""
        return self.file is not None

    @property
    def witness(self) -> str:
        """What it is compared with: the user's function by name, `built-in` or `none`."""
        if self.function:
            return self.function.name
        has_reference = all(isinstance(rule, BuiltIn) and not rule.when for rule in self.rules())
        return "built-in" if has_reference else "none"

    @cached_property
    def digest(self) -> str:
        rules = [
            (side, number, rule.kind, rule.name, rule.settings())
            for side, number, rule in self.placed()
        ]
        function = self.function and (self.function.name, self.function.sources)
        return short_digest(json.dumps([self.given, rules, function], sort_keys=True))

    @cached_property
    def reads(self) -> frozenset[str]:
        return frozenset(field for rule in self.rules() for field in rule.reads)

    @property
    def handles_failures(self) -> bool:
        return bool(self.reads & {"failed", "error"})

    @cached_property
    def changes_at(self) -> list[datetime]:
        """The instants at which a rule starts or ends, in order."""
        return sorted({at for rule in self.rules() for at in (rule.starts, rule.ends) if at})

    def steps(self, side: Side) -> tuple[Step, ...]:
        return self.before if side == "before" else self.after

    def placed(self) -> Iterator[tuple[Side, int, ChainRule]]:
        """Each rule with its side and its step's number there, from 1."""
        sides: tuple[Side, ...] = ("before", "after")
        for side in sides:
            for number, step in enumerate(self.steps(side), 1):
                yield from ((side, number, rule) for rule in step)

    def rules(self, side: Side | None = None) -> list[ChainRule]:
        return [rule for its_side, _, rule in self.placed() if side in (None, its_side)]

    def writers(self, field: str) -> list[ChainRule]:
        return [rule for rule in self.rules() if field in rule.writes]


def short_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]
