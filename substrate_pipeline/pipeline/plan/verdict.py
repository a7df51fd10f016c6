"""The step `plan_history`: a plan's verdict, and why it differs from the last one."""

from dataclasses import dataclass
from pathlib import Path
from posixpath import basename

import polars as pl

from substrate_pipeline.comparing.layout import Layout
from substrate_pipeline.comparing.rules import FILE_MISSING, SIGNAL_LOST, VALUE_CHANGED
from substrate_pipeline.findings.levels import Levels
from substrate_pipeline.pipeline.endings import SEEN_FINDINGS, settle
from substrate_pipeline.pipeline.history import PlanHistory, as_rows, differences
from substrate_pipeline.pipeline.levels import levels_of
from substrate_pipeline.pipeline.plan.evidence import BASES, Reached, Versions
from substrate_pipeline.pipeline.plan.steps import (
    AUDIT_FINDINGS,
    PROFILE,
    Audits,
    PlanFindings,
    layout_of,
)
from substrate_pipeline.pipeline.steps import Step, StepIO, Subject, need
from substrate_pipeline.pipeline.verdict import (
    TIME,
    Audited,
    SavedVerdict,
    policy_of,
    record,
    waivers_changed,
)
from substrate_pipeline.plans.changes import FORMULA_CHANGED, UNIT_CHANGED
from substrate_pipeline.plans.planexe.files import PARAMETERS
from substrate_pipeline.plans.tables import PlanFiles, PreservationAudits
from substrate_pipeline.results.plans import PairTotals, VersionPair
from substrate_pipeline.results.verdicts import PlanVerdict, VersionStep
from substrate_pipeline.store.products import Readable, WorkTable
from substrate_pipeline.tabular.rules import FIELD_CHANGED, FIELD_LOST

_NAMED_IN_A_CAUSE = 2
_STEPS_KEPT = 20
_ALTERATIONS = [
    it.name for it in (VALUE_CHANGED, UNIT_CHANGED, FORMULA_CHANGED, FIELD_CHANGED, FIELD_LOST)
]
SEEN_SIGNALS = WorkTable("seen_signals", dict.fromkeys(("version", "subject", "state"), pl.String))
"""What the last verdict saw become of each signal in each version."""


class SavedPlanVerdict(PlanVerdict, SavedVerdict):
    """A plan's verdict as the store keeps it."""

    reached: Reached | None = None


@dataclass(frozen=True)
class _Settings:
    waivers: Path | None
    levels: Levels
    layout: Layout


@dataclass
class _AuditedPlan(Audited):
    files_before: dict[str, str]
    newest_version: str
    main_files: tuple[str, ...]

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


def open_findings(place: Readable, subject: Subject) -> pl.DataFrame:
    """Return the findings that the next verdict will have open, before any waiver."""
    settings = _settings(subject)
    versions = _versions(place, place.load(SavedPlanVerdict), settings.layout)
    raised = versions.raised(place.read(AUDIT_FINDINGS), settings.levels)
    return settle(place, "plan", raised, versions.evidence, settings.levels).open


def _versions(place: Readable, last: SavedPlanVerdict | None, layout: Layout) -> Versions:
    if last is None:
        return Versions(place, layout, [], None)
    # An older store has only the name.
    named = last.latest.current_version if last.latest else last.versions[-1]
    has_it = "reached" in last.model_fields_set
    return Versions(place, layout, last.versions, last.reached if has_it else Reached(named, None))


def _record_verdict(io: StepIO, settings: _Settings) -> None:
    last, audits, stored = io.load(SavedPlanVerdict), need(io, Audits), io.read(PlanFindings)
    latest, waivers, levels = audits.latest, settings.waivers, settings.levels
    versions = _versions(io, last, settings.layout)
    audited = _AuditedPlan(
        findings=versions.raised(stored, levels),
        evidence=versions.evidence,
        all_errors=0 if last else _unwaived_errors(io, stored, settings),
        facts=_facts(audits, stored),
        items=_signal_changes(io),
        ingredients=audits.hashes,
        files_before=last.ingredients if last else {},
        newest_version=audits.versions[-1],
        main_files=(PARAMETERS, basename(io.name)),
    )
    verdict = record(io, "plan", last, audited, waivers, levels)
    io.publish(BASES, versions.bases(audited.findings))
    io.save(
        SavedPlanVerdict(
            **dict(verdict),
            reached=versions.reached,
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
    return VersionStep(
        prior_version=pair.prior_version,
        version=pair.current_version,
        risk_band=pair.risk_band,
        fates=pair.fates,
        successors={detail.prior_name: detail.successors for detail in moved},
        changed=dict(told.rows()),
    )


def _facts(audits: Audits, findings: pl.DataFrame) -> dict[str, object]:
    """Return the plan's fields of the headline. A band is never shown as another version's."""
    newest, latest = audits.versions[-1], audits.latest
    facts = {"version": newest, "fates": latest.fates if latest else {}}
    if newest == audits.last_readable:
        return facts | {"risk_band": audits.band if latest else None}
    is_missing = FILE_MISSING.name in findings["rule"]
    gap = f"{newest} {'missing' if is_missing else 'unreadable'}"
    before = f"; {audits.last_readable} was {audits.band}" if audits.band else ""
    return facts | {"risk_band": None, "gap": gap + before}


def _unwaived_errors(io: StepIO, findings: pl.DataFrame, settings: _Settings) -> int:
    policy = policy_of(io, "plan", settings.waivers, settings.levels)
    return policy.applied(findings).filter(severity="error", waived=False).height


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


def _settings(subject: Subject) -> _Settings:
    return _Settings(subject.config.waivers, levels_of(subject.config), layout_of(subject))


PLAN_HISTORY = Step(
    outputs=(PlanHistory, SavedPlanVerdict, SEEN_SIGNALS, SEEN_FINDINGS, BASES),
    inputs=(PlanFiles, PreservationAudits, Audits, PlanFindings),
    version=5,
    function=_record_verdict,
    settings=_settings,
    outside_changed=lambda io, settings: waivers_changed(io, "plan", settings.waivers),
)
