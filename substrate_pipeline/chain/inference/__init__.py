"""Infers a starting chain from a log, and replays it there to see how much it explains."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import polars as pl

from substrate_pipeline.calls.error_classes import HAS_FAILED
from substrate_pipeline.calls.formats import formats_that
from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.chain_file import (
    DEFAULT_RULE,
    groups_as_toml,
    parse_chain,
    step_as_toml,
)
from substrate_pipeline.chain.earlier_attempts import with_earlier_attempts
from substrate_pipeline.chain.groups import Groups
from substrate_pipeline.chain.inference import failures
from substrate_pipeline.chain.inference.budgets import escalation
from substrate_pipeline.chain.inference.guess import Guess, is_name, share
from substrate_pipeline.chain.inference.models import aliases_and_groups
from substrate_pipeline.chain.linking import IS_CLEAR, at, link
from substrate_pipeline.chain.verdicts import judge
from substrate_pipeline.chain.witnesses.production import with_next_attempt

_HEADER = """\
# The policy that your dispatcher should follow, as far as its log shows it.
# Review it: a bug that most of the traffic shares is inferred as policy.
"""
# A rule that condemns a larger share of its calls than this has probably misread the policy.
_MOST_WRONG = 0.2
_NO_RETRY = {"rule": "length_escalation", "factor": 1, "max_attempts": 1}
_IS_TRUNCATED, _IS_FILTERED = pl.col("finish") == "length", pl.col("finish") == "filtered"


@dataclass(frozen=True)
class Inferred:
    """An inferred chain as the text of its file, with the evidence for each rule."""

    toml: str
    notes: list[str]
    judged: int
    """How many of the log's calls it can judge."""


@dataclass(frozen=True)
class _Draft:
    """Rules for some linked calls, which can be replayed on them."""

    linked: pl.DataFrame
    groups: dict[str, list[str]]
    guesses: list[Guess]

    def adding(self, *guesses: Guess) -> "_Draft":
        return replace(self, guesses=[*self.guesses, *guesses])

    @cached_property
    def replayed(self) -> pl.DataFrame:
        """Each call's `production`, and whether what followed it `is_condemned`."""
        sides = {s: [g.table for g in self.guesses if g.side == s] for s in ("before", "after")}
        sides["after"] = sides["after"] or [_NO_RETRY]
        chain = parse_chain({"groups": self.groups, **sides}, Path("chain.toml"))
        verdicts = judge(self.linked, chain, as_of=datetime.now(UTC), pending=None).verdicts
        went_astray = at("following", "wrong_model").fill_null(False)
        return verdicts.hstack(self.linked.select("following")).select(
            "production", is_condemned=pl.col("fault").is_not_null() | went_astray
        )

    def count(self, *outcomes: str) -> int:
        return int(self.replayed["production"].cast(pl.String).is_in(outcomes).sum())


def infer_chain(calls: pl.DataFrame, *, link_by_order: bool = False) -> Inferred:
    """Infer the groups, aliases, retries and fallbacks that these calls follow."""
    linked = link(calls, link_by_order=link_by_order)
    aliases, groups = aliases_and_groups(linked)
    known = Chain(groups=Groups({name: tuple(models) for name, models in groups.items()}))
    facts = with_next_attempt(with_earlier_attempts(known, linked))
    # A router follows its config, so a call of its that a rule condemns shows a wrong rule.
    routed = calls["format"].is_in(formats_that("links_attempts"))
    is_routed = bool(len(routed)) and routed.fill_null(False).all()
    draft = _with_truncation_rule(_Draft(linked, groups, aliases), facts)
    draft = _with_failure_rules(draft, facts, is_routed=is_routed)
    if not any(guess.side == "after" for guess in draft.guesses):
        draft = draft.adding(_placeholder(facts.filter(IS_CLEAR), is_routed=is_routed))
    return _written(draft)


def _with_truncation_rule(draft: _Draft, facts: pl.DataFrame) -> _Draft:
    is_meant = facts.select(IS_CLEAR & _IS_TRUNCATED).to_series().fill_null(False)
    tried = draft.adding(*escalation(facts.filter(is_meant)))
    wrong, total = int(tried.replayed["is_condemned"].filter(is_meant).sum()), int(is_meant.sum())
    if wrong <= total * _MOST_WRONG:
        return tried
    table = {"rule": "cannot_tell", "name": "unexplained_truncations", "allows": "anything"}
    why = f"left out `length_escalation`, which condemns {share(wrong, total, 'truncated calls')}"
    return draft.adding(Guess(table | {"finish": "length"}, [why]))


def _with_failure_rules(draft: _Draft, facts: pl.DataFrame, *, is_routed: bool) -> _Draft:
    """Add the rules that fit the failures best, and set aside the groups that they do not fit."""
    filtered = facts.filter(IS_CLEAR, _IS_FILTERED)
    has_failed = HAS_FAILED
    if filtered["retried"].sum() * 2 > (0 if is_routed else filtered.height):
        fit = share(int(filtered["retried"].sum()), filtered.height, "filtered answers")
        draft = draft.adding(Guess({"rule": "give_up_on_filter"}, [f"{fit} count as failures"]))
        has_failed |= _IS_FILTERED
    failed = facts.filter(IS_CLEAR, has_failed)
    choices = [failures.by_error(failed, 1 if is_routed else max(2, failed.height // 50))]
    choices[:0] = [] if is_routed else [failures.by_attempt(failed)]
    best = min((draft.adding(*rules) for rules in choices), key=lambda each: each.count("wrong"))
    counts = (
        facts.hstack(best.replayed)
        .filter(IS_CLEAR, pl.col("error_class").is_not_null())
        .group_by(pl.when(is_name("model_group")).then("model_group"))
        .agg(wrong=pl.col("is_condemned").sum(), total=pl.len())
    )
    misfits = counts.filter(pl.col("wrong") > pl.col("total") * (0 if is_routed else _MOST_WRONG))
    if misfits.is_empty():
        return best
    condemned = share(int(misfits["wrong"].sum()), int(misfits["total"].sum()), "failed calls")
    table = {"rule": "cannot_tell", "name": "unexplained_failures", "allows": "anything"}
    if misfits.height == counts.height or misfits["model_group"].has_nulls():
        why = f"left out the rules for failures, since the best condemn {condemned}"
        return draft.adding(Guess(table, [why]))
    names = sorted(misfits["model_group"])
    why = f"left out failures on {', '.join(names)}, since the best rules condemn {condemned} there"
    return best.adding(Guess(table | {"groups": names}, [why]))


def _placeholder(clear: pl.DataFrame, *, is_routed: bool) -> Guess:
    """Return a rule for a log that shows no retry, since a chain needs one."""
    if is_routed and not clear["error_class"].count():
        table = {"rule": "cannot_tell", "name": "unseen_failures", "allows": "anything"}
        return Guess(table, ["no call failed, so the log does not show the router's retries"])
    if is_routed or clear["is_traced"].any():
        return Guess(_NO_RETRY, ["no retry, since the log shows none that follows a rule"])
    if truncated := clear.filter(_IS_TRUNCATED).height:
        return Guess(_NO_RETRY, [f"no retry, which fits most of {truncated:,} truncated calls"])
    why = "no linked call was truncated" if clear.height else "the log does not link attempts"
    return Guess(DEFAULT_RULE, [f"an example to edit, since {why}"])


def _written(draft: _Draft) -> Inferred:
    notes = [f"group {name}: {', '.join(models)}" for name, models in draft.groups.items()]
    sections = [_HEADER, groups_as_toml(draft.groups)]
    for guess in draft.guesses:
        notes += [f"{guess.table['rule']}: {line}" for line in guess.evidence]
        # A line break in a model's name must not end its comment.
        lines = (line if line.isprintable() else ascii(line) for line in guess.evidence)
        comment = "".join(f"# {line}\n" for line in lines)
        sections.append(comment + step_as_toml(guess.side, guess.table))
    if judged := draft.count("as_expected", "wrong"):
        fit = share(draft.count("as_expected"), draft.linked.height, "calls")
        rest = f"{draft.count('wrong'):,} wrong, {draft.count('cannot_tell'):,} cannot tell"
        notes.append(f"Replayed, this chain explains {fit}: {rest}.")
    return Inferred("\n".join(filter(None, sections)), notes, judged)
