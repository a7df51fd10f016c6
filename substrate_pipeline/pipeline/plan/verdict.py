"""The step `plan_history`: a plan's verdict, and why it differs from the last one."""

from dataclasses import dataclass
from pathlib import Path
from posixpath import basename

import polars as pl
from pydantic import Field

from substrate_pipeline.findings.finding import as_json
from substrate_pipeline.findings.levels import Levels, leveled
from substrate_pipeline.findings.unreadable import NOTHING_CHECKED, UNREADABLE_INPUT
from substrate_pipeline.findings.waivers import read_waivers, waive
from substrate_pipeline.pipeline.history import (
    NOT_CHECKED,
    SUPERSEDED,
    PlanHistory,
    as_rows,
    differences,
)
from substrate_pipeline.pipeline.levels import levels_of
from substrate_pipeline.pipeline.plan.steps import PROFILE, Audits, PlanFindings, open_findings
from substrate_pipeline.pipeline.steps import Step, StepIO, need
from substrate_pipeline.pipeline.verdict import (
    SEEN_FINDINGS,
    TIME,
    Audited,
    SavedVerdict,
    record,
    waivers_changed,
)
from substrate_pipeline.plans.api import DEFAULT_PROFILE, PreservationAudits
from substrate_pipeline.plans.changes import FORMULA_CHANGED, UNIT_CHANGED, VALUE_CHANGED
from substrate_pipeline.plans.losses import SIGNAL_LOST
from substrate_pipeline.plans.risk_band import RISK_BAND_UNEARNED, is_better
from substrate_pipeline.results.plans import PairTotals, VersionPair
from substrate_pipeline.results.verdicts import PlanVerdict, VersionStep
from substrate_pipeline.store.products import WorkTable

_NAMED_IN_A_CAUSE = 2
_STEPS_KEPT = 20
_ALTERATIONS = (VALUE_CHANGED.name, UNIT_CHANGED.name, FORMULA_CHANGED.name)
_IDENTITY = pl.struct("rule", "subject", "version")
# The next version has these findings itself, unless it has repaired them.
_OF_ONE_VERSION = (UNREADABLE_INPUT.name, NOTHING_CHECKED.name, "invalid_drop")
SEEN_SIGNALS = WorkTable("seen_signals", dict.fromkeys(("version", "subject", "state"), pl.String))
"""What the last verdict saw become of each signal in each version."""


class SavedPlanVerdict(PlanVerdict, SavedVerdict):
    """A plan's verdict as the store keeps it."""

    came_together: list[str] = Field([])
    """The versions that were new when the latest one was first audited."""


@dataclass
class _AuditedPlan(Audited):
    files_before: dict[str, str]
    newest_version: str
    main_files: tuple[str, ...]
    stored: pl.DataFrame
    """The findings of all versions."""
    audits: Audits

    def ending(self) -> pl.Expr:
        """A later version supersedes what it does not repair, and a broken one hides it."""
        unreadable = self.stored.filter(rule=UNREADABLE_INPUT.name)["version"]
        standing = _unrepaired(self.stored, self.audits).select(_IDENTITY).to_series()
        is_standing = _IDENTITY.is_in(standing.implode())
        return (
            pl.when(is_standing)
            .then(pl.lit(SUPERSEDED))
            .when(pl.col("version").is_in(unreadable.implode()))
            .then(pl.lit(NOT_CHECKED))
        )

    def explain(self, ingredient: str, items: pl.DataFrame) -> str:
        """Say what one file did, such as "version 58: `parameters.json` lost `x`"."""
        if ingredient == TIME:
            return ""
        if ingredient == PROFILE:
            return "the profile changed" if self.files_before else ""
        version, *_, name = ingredient.split("/")
        is_main = version == self.newest_version and name in self.main_files
        if not self.files_before and not is_main:
            return ""
        verb = "was edited" if ingredient in self.ingredients else "is gone"
        verb = verb if ingredient in self.files_before else "is new"
        return f"version {version}: `{name}` {_effect(ingredient, verb, items)}"


def _record_verdict(io: StepIO, settings: tuple[Path | None, Levels]) -> None:
    last, audits = io.load(SavedPlanVerdict), need(io, Audits)
    latest, (waivers, levels) = audits.latest, settings
    stored, in_latest = io.read(PlanFindings), open_findings(io, PlanFindings)
    together = _came_together(last, audits.versions)
    unseen = _unrepaired(leveled(stored, levels), audits).filter(
        pl.col("version").is_in(together),
        ~pl.col("rule").is_in(_OF_ONE_VERSION),
        severity="error",
    )
    unseen = unseen.join(in_latest, on=["rule", "subject"], how="anti", maintain_order="left")
    audited = _AuditedPlan(
        findings=pl.concat([in_latest, unseen]),
        stored=stored,
        audits=audits,
        all_errors=0 if last else _unwaived_errors(io, leveled(stored, levels), waivers),
        facts={
            "version": audits.versions[-1],
            "risk_band": latest.risk_band.after if latest else None,
            "fates": latest.fates if latest else {},
        },
        items=_signal_changes(io),
        ingredients=audits.hashes,
        files_before=last.ingredients if last else {},
        newest_version=audits.versions[-1],
        main_files=(DEFAULT_PROFILE.main_file, basename(io.name)),
    )
    io.save(
        SavedPlanVerdict(
            **dict(record(io, "plan", last, audited, waivers, levels)),
            came_together=together,
            versions=audits.versions,
            audits=[PairTotals.model_validate(pair, from_attributes=True) for pair in audits.pairs],
            latest=latest,
            signal_map=audits.signal_map,
            steps=[_step(pair, stored) for pair in audits.pairs[-_STEPS_KEPT:]],
            tally=audits.tally,
        )
    )


def _step(pair: VersionPair, findings: pl.DataFrame) -> VersionStep:
    altered = findings.filter(pl.col("rule").is_in(_ALTERATIONS), version=pair.current_version)
    told = altered.group_by("subject", maintain_order=True).agg(pl.coalesce("brief", "message"))
    moved = (it for it in pair.details if it.successors and it.fate != "kept")
    band = pair.risk_band
    return VersionStep(
        prior_version=pair.prior_version,
        version=pair.current_version,
        risk_band=band,
        earned=is_better(band.before, band.after) and not band.unearned,
        fates=pair.fates,
        successors={detail.prior_name: detail.successors for detail in moved},
        changed=dict(told.rows()),
    )


def _came_together(last: SavedPlanVerdict | None, versions: list[str]) -> list[str]:
    if last is None:
        return []
    if versions[-1] in last.versions:
        return last.came_together
    known = [number for number, version in enumerate(versions) if version in last.versions]
    return versions[max(known, default=0) + 1 :]


def _unrepaired(findings: pl.DataFrame, audits: Audits) -> pl.DataFrame:
    """Leave out the findings whose signal has come back, or whose band has been given up."""
    is_back = [
        any(
            audits.signal_map.get(subject, {}).get(later) == "returned"
            for later in audits.versions[audits.versions.index(version) + 1 :]
        )
        for subject, version in findings.select("subject", "version").rows()
    ]
    band = as_json(audits.latest.risk_band.after if audits.latest else None)
    is_given_up = (pl.col("rule") == RISK_BAND_UNEARNED.name) & pl.col("after").ne_missing(band)
    return findings.filter(~pl.Series(is_back, dtype=pl.Boolean), ~is_given_up)


def _unwaived_errors(io: StepIO, findings: pl.DataFrame, waivers: Path | None) -> int:
    accepted = read_waivers(waivers).within({"plan": io.name})
    return waive(findings, accepted, io.as_of.date()).filter(severity="error", waived=False).height


def _signal_changes(io: StepIO) -> pl.DataFrame:
    successor = pl.when(pl.col("fate") != "kept").then(pl.col("successors").list.first())
    fate = pl.concat_str("fate", successor, separator=" → ", ignore_nulls=True)
    now = io.read(PreservationAudits).select(
        version="current_version",
        subject="prior_name",
        state=pl.format("{} ({})", fate, "status"),
        fate="fate",
    )
    changes = differences(
        io.read(SEEN_SIGNALS).with_columns(fate=pl.lit(None, pl.String)),
        now,
        ["version", "subject"],
    )
    io.publish(SEEN_SIGNALS, now)
    # The signals that a new version keeps are no change.
    stayed = pl.col("before").is_null() & pl.col("fate").eq_missing("kept")
    return as_rows(changes.filter(~stayed), "signal")


def _effect(file: str, verb: str, items: pl.DataFrame) -> str:
    """Tell of the findings in a file that came and went, as in "lost `x`, which fed gate `y`"."""
    version, *_, name = file.split("/")
    path = pl.col("file").str
    is_committed = path.starts_with(f"{version}:") & path.ends_with(name)
    findings = items.filter(pl.col("level") == "finding", path.ends_with(file) | is_committed)
    new = findings.filter(pl.col("before").is_null()).sort(
        pl.col("rule") != SIGNAL_LOST.name, "severity", maintain_order=True
    )
    told = new["brief"].fill_null(new["message"]).head(_NAMED_IN_A_CAUSE).to_list()
    if new.height > len(told):
        told.append(f"and {new.height - len(told)} more findings")
    if told and new["rule"][0] == SIGNAL_LOST.name:
        return "; ".join(told)
    resolved = findings.filter(pl.col("after").is_null(), pl.col("ending").is_null())
    gone = [f"{row['rule']} `{row['subject']}` is resolved" for row in resolved.to_dicts()]
    told += gone[: max(_NAMED_IN_A_CAUSE - len(told), 0)]
    return f"{verb}: {'; '.join(told)}" if told else verb


PLAN_HISTORY = Step(
    outputs=(PlanHistory, SavedPlanVerdict, SEEN_SIGNALS, SEEN_FINDINGS),
    inputs=(PreservationAudits, Audits, PlanFindings),
    version=4,
    function=_record_verdict,
    settings=lambda subject: (subject.config.waivers, levels_of(subject.config)),
    outside_changed=lambda io, settings: waivers_changed(io, "plan", settings[0]),
)
