"""Waivers: a reviewed file in which each entry accepts one finding, with a reason."""

import json
from collections.abc import Iterable, Sequence
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import polars as pl
import pydantic

from substrate_pipeline.digests import digest_of
from substrate_pipeline.files import read_toml
from substrate_pipeline.findings.finding import as_json
from substrate_pipeline.settings import Day, Settings

_Text = Annotated[str, pydantic.StringConstraints(strip_whitespace=True, min_length=1)]
_MATCH = {"rule": pl.String, "subject": pl.String, "only_after": pl.String, "waiver": pl.Int64}


class Waiver(Settings):
    rule: Annotated[_Text, pydantic.AfterValidator(str.lower)] = pydantic.Field(
        description="The finding's rule."
    )
    subject: str = pydantic.Field(description="The finding's subject, exactly.")
    reason: _Text = pydantic.Field(description="Why it is acceptable.")
    expires: Day | None = pydantic.Field(None, description="The last UTC day on which it holds.")
    source: str | None = pydantic.Field(None, description="Limits it to one source.")
    plan: str | None = pydantic.Field(None, description="Limits it to one plan.")
    after: Any = pydantic.Field(None, description="Limits it to a finding with this `after`.")

    @pydantic.field_validator("subject", mode="before")
    @classmethod
    def _number_as_text(cls, subject: Any) -> Any:
        return str(subject) if isinstance(subject, int) else subject

    @cached_property
    def key(self) -> str:
        return digest_of(self.rule, self.subject, self.source, self.plan, self.after)

    def covers(self, source: str | None = None, plan: str | None = None) -> bool:
        return self.source in (None, source) and self.plan in (None, plan)

    def expired(self, today: date) -> bool:
        return self.expires is not None and self.expires < today

    def __str__(self) -> str:
        return f"{self.rule} `{self.subject}`"


class _WaiverFile(Settings):
    waiver: list[Waiver] = pydantic.Field(default_factory=list)


def read_waivers(path: Path | None) -> list[Waiver]:
    return [] if path is None else _WaiverFile.parse(read_toml(path), path).waiver


def waive(findings: pl.DataFrame, waivers: Sequence[Waiver], today: date) -> pl.DataFrame:
    """Add `waived`, and `waiver_reason` where it is true."""
    live = [waiver for waiver in waivers if not waiver.expired(today)]
    if not live:
        return findings.with_columns(waiver_reason=pl.lit(None, pl.String), waived=False)
    reasons = pl.Series([waiver.reason for waiver in live], dtype=pl.String)
    first = _matches(findings, live).unique("finding", keep="first", maintain_order=True)
    reason = pl.Series("waiver_reason", dtype=pl.String).extend_constant(None, findings.height)
    if first.height:
        reason = reason.scatter(first["finding"], reasons.gather(first["waiver"]))
    return findings.with_columns(reason, waived=reason.is_not_null())


def matching(findings: pl.DataFrame, waivers: Sequence[Waiver]) -> list[Waiver]:
    """The waivers that name one of `findings`, whether or not they have expired."""
    if not waivers:
        return []
    return [waivers[index] for index in _matches(findings, waivers)["waiver"].unique().sort()]


def _matches(findings: pl.DataFrame, waivers: Sequence[Waiver]) -> pl.DataFrame:
    entries = pl.DataFrame(
        [(w.rule, w.subject, _comparable(w.after), index) for index, w in enumerate(waivers)],
        schema=_MATCH,
        orient="row",
    )
    after = pl.col("after").str.strip_suffix(".0")
    return (
        findings.select("rule", "subject", "after")
        .with_row_index("finding")
        .join(entries, on=["rule", "subject"])
        .filter(pl.col("only_after").is_null() | (pl.col("only_after") == after))
        .sort("finding", "waiver")
    )


def _comparable(after: Any) -> str | None:
    text = as_json(str(after) if isinstance(after, date) else after)
    return text and text.removesuffix(".0")


def describe_stale(waiver: Waiver, today: date) -> dict[str, Any]:
    why = f"expired on {waiver.expires}" if waiver.expired(today) else "matches no finding"
    return waiver.model_dump(mode="json", exclude_none=True) | {"why": why}


def baseline(findings: pl.DataFrame, today: date, **scope: str) -> list[dict[str, Any]]:
    """A waiver for each finding that has none."""
    entries = []
    unwaived = findings.filter(~pl.col("waived")).select("rule", "subject", "after")
    for rule, subject, after in unwaived.unique(maintain_order=True).iter_rows():
        entry = {"rule": rule, "subject": subject, **scope, "reason": f"Baseline of {today}."}
        # Pinning the value keeps a second change of the same signal from passing unseen.
        if after and isinstance(value := json.loads(after), str | int | float):
            entry["after"] = value
        entries.append(entry)
    return entries


def append_waivers(path: Path, entries: Iterable[dict[str, Any]]) -> None:
    """Add to the file, leaving the entries and comments that people wrote as they are."""
    import tomli_w

    with path.open("a", encoding="utf-8") as file:
        file.writelines(f"\n[[waiver]]\n{tomli_w.dumps(entry)}" for entry in entries)
