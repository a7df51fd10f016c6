"""How a replay enters a source's history: what ends its findings, and why they changed."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from substrate_pipeline.base.hashes import hash_of
from substrate_pipeline.catalog import all_rules
from substrate_pipeline.findings.unreadable import NOTHING_CHECKED
from substrate_pipeline.pipeline.endings import REPAIRED, Evidence
from substrate_pipeline.pipeline.history import NOT_CHECKED
from substrate_pipeline.pipeline.source.replay import REPLAY, ReplayVerdicts, could_not_replay
from substrate_pipeline.replay.rules import COMMAND_STOPPED, SCENARIO_ID
from substrate_pipeline.reports.formatting import first_few
from substrate_pipeline.store.products import Readable

_SCENARIOS_TOLD = 3
_SUBJECT = pl.col("subject")
_IS_A_SCENARIOS = _SUBJECT.str.contains(SCENARIO_ID)


@dataclass(frozen=True)
class ReplayChanges:
    """Tonight's replay against the last one that a verdict saw."""

    verdicts: pl.DataFrame
    is_blind: bool
    before: Mapping[str, str]

    @classmethod
    def of(cls, place: Readable, before: Mapping[str, str]) -> "ReplayChanges":
        """Read tonight's replay. `before` is the last verdict's `behaviours`."""
        return cls(place.read(ReplayVerdicts), could_not_replay(place), before)

    @property
    def behaviours(self) -> dict[str, str]:
        """What the code does in each scenario, whatever the chain says of that."""
        # A retry that comes too early is made of the same calls as one that waits.
        now = {
            name: ", ".join([told, *(it for it in rules if all_rules()[it].lane == "symptoms")])
            for name, told, rules in self.verdicts.select("id", "behaviour", "rules").rows()
        }
        return dict(self.before) if self.is_blind else now

    @property
    def ingredients(self) -> dict[str, str]:
        """The hash by which a verdict knows that the replay differs, if there is one."""
        behaviours = self.behaviours
        return (
            {REPLAY: hash_of(behaviours, self.is_blind)[:16]} if behaviours or self.is_blind else {}
        )

    def evidence(self, gone: pl.DataFrame, of_the_logs: Evidence) -> pl.Series:
        """Return each ending. A replay's finding is repaired only if its scenario ran again."""
        rules = pl.col("rules").list
        cut_short = rules.contains(NOTHING_CHECKED.name) | rules.contains(COMMAND_STOPPED.name)

        def is_among(*conditions: pl.Expr) -> pl.Expr:
            return _SUBJECT.is_in(self.verdicts.filter(*conditions)["id"].implode())

        ending = (
            pl.when(_SUBJECT == REPLAY, pl.col("rule") == NOTHING_CHECKED.name)
            .then(pl.lit(NOT_CHECKED if self.verdicts.is_empty() else REPAIRED))
            .when(~_IS_A_SCENARIOS)
            .then(of_the_logs(gone))
            .when(is_among(cut_short) | self.is_blind)
            .then(None)
            .when(is_among(pl.col("doubt").is_null()))
            .then(pl.lit(REPAIRED))
            .otherwise(pl.lit(NOT_CHECKED))
        )
        return gone.select(ending).to_series()

    def explain(self, items: pl.DataFrame) -> str:
        """Say of the scenarios in these history rows whether they are new, or the code changed."""
        if self.is_blind:
            return "the code could not be replayed"
        if self.verdicts.is_empty():
            return "the code is no longer replayed"
        if not self.before:
            return "the code was replayed for the first time"
        touched = self.verdicts.filter(pl.col("id").is_in(items["subject"].implode()))
        now, told = self.behaviours, []
        for name, outcomes in touched.select("id", pl.col("outcomes").list.join(" → ")).rows():
            if name not in self.before:
                told.append(f"scenario {name} ({outcomes}) is new")
            elif self.before[name] != now[name]:
                change = f"it was `{self.before[name]}`, and is `{now[name]}`"
                told.append(
                    f"the code now treats scenario {name} ({outcomes}) differently: {change}"
                )
        return "; ".join(first_few(told, _SCENARIOS_TOLD))
