"""Waivers: a reviewed file in which each entry accepts one finding, with a reason."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Any

import polars as pl
import pydantic

from substrate_pipeline.base.files import file_signature, read_toml
from substrate_pipeline.base.hashes import hash_of
from substrate_pipeline.base.settings import Day, Settings
from substrate_pipeline.findings.finding import as_json
from substrate_pipeline.findings.levels import Levels, leveled
from substrate_pipeline.results.findings import StaleWaiver

_Text = Annotated[str, pydantic.StringConstraints(strip_whitespace=True, min_length=1)]
_MATCH = dict.fromkeys(
    ("rule", "subject", "only_after", "only_call", "only_gate", "only_plan", "reason"), pl.String
)


class Waiver(Settings):
    """One entry of the waivers file."""

    rule: Annotated[_Text, pydantic.AfterValidator(str.lower)] = pydantic.Field(
        description="The finding's rule."
    )
    subject: str = pydantic.Field(description="The finding's subject, exactly.")
    reason: _Text = pydantic.Field(description="Why it is acceptable.")
    expires: Day | None = pydantic.Field(None, description="The last UTC day on which it holds.")
    source: str | None = pydantic.Field(None, description="Limits it to one source.")
    plan: str | None = pydantic.Field(None, description="Limits it to one plan.")
    after: pydantic.JsonValue = pydantic.Field(
        None, description="Limits it to a finding with this `after`."
    )
    call: str | None = pydantic.Field(
        None, description="Limits it to the call with this `call_key`."
    )
    gate: str | None = pydantic.Field(None, description="Limits it to a finding with this `gate`.")

    @pydantic.field_validator("subject", "source", "plan", "call", mode="before")
    @classmethod
    def _number_as_text(cls, name: Any) -> Any:
        return str(name) if isinstance(name, int) else name

    @cached_property
    def key(self) -> str:
        """A hash of what it accepts."""
        limits = (self.source, self.plan, as_json(self.after), self.call)
        # `gate` is hashed only if it is given, so that keys in older stores stay valid.
        return hash_of(self.rule, self.subject, *limits, *filter(None, [self.gate]))

    @property
    def lacks_its_gate(self) -> bool:
        """Whether it was meant for one unearned band, but would accept every later one too."""
        is_for_one = self.after is not None or self.reason.startswith("Baseline of")
        return self.rule == "risk_band_unearned" and is_for_one and not self.gate

    def expired(self, today: date) -> bool:
        """Return whether its last day has passed."""
        return self.expires is not None and self.expires < today

    def __str__(self) -> str:
        return f"{self.rule} `{self.subject}`"


class _WaiverFile(Settings):
    waiver: list[Waiver] = pydantic.Field(default_factory=list)


class Waivers(list[Waiver]):
    """A file's waivers, indexed so that a long baseline does not slow every plan down."""

    @cached_property
    def _index(self) -> dict[str, dict[str, list[Waiver]]]:
        index: dict[str, dict[str, list[Waiver]]] = {}
        for waiver in self:
            index.setdefault(waiver.rule, {}).setdefault(waiver.subject, []).append(waiver)
        return index

    def within(
        self, scope: Mapping[str, str], fired: Mapping[str, list[str] | None] | None = None
    ) -> list[Waiver]:
        """Return those for one source or plan.

        `fired` limits them to its rules, and to each rule's subjects unless those are None.
        """
        named = [
            waiver
            for rule, subjects in (dict.fromkeys(self._index) if fired is None else fired).items()
            for subject in dict.fromkeys(subjects or self._index.get(rule, ()))
            for waiver in self._index.get(rule, {}).get(subject, ())
        ]
        return [
            waiver
            for waiver in named
            if waiver.source in (None, scope.get("source"))
            and waiver.plan in (None, scope.get("plan"))
        ]


def read_waivers(path: Path | None) -> Waivers:
    """Read a waivers file. It is parsed again only if it has changed."""
    return Waivers() if path is None else _parsed(path, file_signature(path))


@lru_cache(maxsize=4)
def _parsed(path: Path, signature: str) -> Waivers:
    return Waivers(_WaiverFile.parse(read_toml(path), path).waiver)


@dataclass
class Policy:
    """What the user has said of findings: their `[rules]`, and the waivers that concern them."""

    levels: Levels = field(default_factory=dict)
    waivers: Sequence[Waiver] = ()
    today: date = date.min
    used: dict[int, Waiver] = field(default_factory=dict, init=False)
    """The waivers that have matched a finding, expired or not, by their index in `waivers`."""

    def applied(self, findings: pl.DataFrame) -> pl.DataFrame:
        """Return the findings at the user's severities, with `waived` and `waiver_reason`.

        If they have the column `plan`, a waiver for one plan accepts only that plan's.
        """
        findings = leveled(findings, self.levels)
        if not self.waivers:
            return findings.with_columns(waiver_reason=pl.lit(None, pl.String), waived=False)
        matches = self._matches(findings)
        self.used |= {place: self.waivers[place] for place in matches["waiver"].unique().sort()}
        first = matches.drop_nulls("reason").unique("finding", keep="first", maintain_order=True)
        reason = pl.Series("waiver_reason", dtype=pl.String).extend_constant(None, findings.height)
        if first.height:
            reason = reason.scatter(first["finding"], first["reason"])
        return findings.with_columns(reason, waived=reason.is_not_null())

    def stale(self, could_match: Callable[[Waiver], bool]) -> list[StaleWaiver]:
        """Return the waivers that expired or matched nothing, of those whose check was run."""
        keys = {waiver.key for waiver in self.used.values()}
        return stale_waivers(filter(could_match, self.waivers), keys, self.today)

    def _matches(self, findings: pl.DataFrame) -> pl.DataFrame:
        rows = [
            (
                None if w.lacks_its_gate else w.rule,
                w.subject,
                as_json(w.after),
                w.call,
                w.gate,
                w.plan,
                None if w.expired(self.today) else w.reason,
            )
            for w in self.waivers
        ]
        entries = pl.DataFrame(rows, _MATCH, orient="row").with_row_index("waiver")
        own = {
            "after": pl.col("after").str.strip_suffix(".0"),
            "call": pl.col("call_key").cast(pl.String),
            "gate": pl.col("gate"),
        } | ({"plan": pl.col("plan")} if "plan" in findings.columns else {})
        return (
            findings.select("rule", "subject", **own)
            .with_row_index("finding")
            .join(
                entries.with_columns(pl.col("only_after").str.strip_suffix(".0")),
                on=["rule", "subject"],
            )
            .filter(pl.col(f"only_{n}").is_null() | (pl.col(f"only_{n}") == pl.col(n)) for n in own)
            .sort("finding", "waiver")
        )


def hash_of_waivers(waivers: Iterable[Waiver]) -> str:
    """Return a hash of what the waivers accept, why, and for how long, in any order."""
    return hash_of(sorted(hash_of(w.key, w.reason, w.expires) for w in waivers))


def stale_waivers(
    waivers: Iterable[Waiver], used: Container[str], today: date
) -> list[StaleWaiver]:
    """Return those that have expired, or whose key is not among `used`."""
    return [
        StaleWaiver(**waiver.model_dump(exclude_none=True), why=_why_stale(waiver, today))
        for waiver in waivers
        if waiver.expired(today) or waiver.lacks_its_gate or waiver.key not in used
    ]


def _why_stale(waiver: Waiver, today: date) -> str:
    if waiver.lacks_its_gate:
        return "names no `gate`, so it accepts nothing; write the baseline again"
    return f"expired on {waiver.expires}" if waiver.expired(today) else "matches no finding"
