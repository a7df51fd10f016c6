"""A plan's verdict: the outcome of its latest audit, and why it differs from the last one."""

from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from substrate_pipeline.partitions.findings import PlanFindings
from substrate_pipeline.partitions.history import PlanHistory, as_rows, differences
from substrate_pipeline.partitions.ingredients import code_version
from substrate_pipeline.partitions.plan_steps import (
    FROM_FILES,
    audit_plan,
    file_digests,
    open_findings,
    signature_of,
)
from substrate_pipeline.partitions.snapshots import Snapshots, Verdict
from substrate_pipeline.partitions.verdict import Outcome, record
from substrate_pipeline.plans.discovery import PARAMETERS
from substrate_pipeline.plans.plan_files import PlanFiles, read_plan_files
from substrate_pipeline.plans.versions import PreservationAudits
from substrate_pipeline.project import Project
from substrate_pipeline.store.partition import WHOLE, Partition
from substrate_pipeline.tables import Table

PLAN_TABLES: tuple[type[Table], ...] = (
    PlanFiles,
    *FROM_FILES,
    PreservationAudits,
    PlanFindings,
    PlanHistory,
)
_NAMED_IN_A_CAUSE = 2


def plan_changed(verdict: Verdict, folders: list[Path]) -> bool:
    if verdict["folder"] != str(folders[-1]):
        return True
    if verdict["signature"] == signature_of(folders):
        digests = verdict["ingredients"]
    else:
        digests = file_digests(read_plan_files(verdict["name"], folders))
    now = digests | {"code": code_version("plan"), "waivers": verdict["ingredients"]["waivers"]}
    return bool(now != verdict["ingredients"])


def record_plan(
    project: Project, partition: Partition, as_of: datetime, run_id: str | None = None
) -> Verdict:
    partition.verify(PLAN_TABLES)
    audit, snapshots = audit_plan(partition), Snapshots(partition)
    files = partition.read(PlanFiles)
    digests = file_digests(files)
    before = snapshots.last["ingredients"] if snapshots.last else {}
    latest: dict[str, Any] = audit["pairs"][-1] if audit["pairs"] else {}
    keys = ("plan", "prior_version", "current_version", "summary")

    def explain(file: str, items: pl.DataFrame) -> str:
        if file == "time":
            return ""
        version, _, name = file.split("/")
        verb = "is new" if file not in before else "was edited" if file in digests else "is gone"
        if not before and (version != audit["versions"][-1] or name != PARAMETERS):
            return ""
        return f"version {version}: `{name}` {_effect(file, verb, items)}"

    outcome = Outcome(
        findings=open_findings(partition, audit),
        facts={
            "version": audit["versions"][-1],
            "risk_band": latest.get("risk_band", {}).get("after"),
            "fates": latest.get("fates", {}),
        },
        items=_signal_changes(partition, snapshots),
        ingredients=digests | {"code": code_version("plan")},
        explain=explain,
        details={
            "signature": partition.notes(PlanFiles)[WHOLE]["signature"],
            "folder": str(Path(files["file"][-1]).parent),
            "versions": audit["versions"],
            "audits": [{key: pair[key] for key in keys} for pair in audit["pairs"]],
            "latest": {key: value for key, value in latest.items() if key != "claims"},
            "signal_map": audit["signal_map"],
        },
    )
    return record(partition, snapshots, outcome, project.waivers, PLAN_TABLES, as_of, run_id)


def _signal_changes(partition: Partition, snapshots: Snapshots) -> pl.DataFrame:
    successor = pl.when(pl.col("fate") != "kept").then(pl.col("successors").list.first())
    now = partition.read(PreservationAudits).select(
        version="current_version",
        subject="prior_name",
        state=pl.format(
            "{} ({})",
            pl.concat_str("fate", successor, separator=" → ", ignore_nulls=True),
            "status",
        ),
    )
    changes = differences(snapshots.swap("signals", now), now, ["version", "subject"])
    # A new version's kept signals are no news.
    stayed = pl.col("before").is_null() & pl.col("after").str.starts_with("kept")
    return as_rows(changes.filter(~stayed), "signal")


def _effect(file: str, verb: str, items: pl.DataFrame) -> str:
    """Such as "lost `x`, which fed gate `y`", from the findings that came and went."""
    findings = items.filter(pl.col("level") == "finding", pl.col("file").str.ends_with(file))
    new = findings.filter(pl.col("before").is_null()).sort(
        pl.col("rule") != "signal_lost", "severity", maintain_order=True
    )
    told = [message.partition("; lost ")[0] for message in new["message"].head(_NAMED_IN_A_CAUSE)]
    if new.height > len(told):
        told.append(f"and {new.height - len(told)} more findings")
    if told and new["rule"][0] == "signal_lost":
        return "; ".join(told)
    resolved = findings.filter(pl.col("after").is_null())
    gone = [
        f"{rule} `{subject}` is resolved"
        for rule, subject in resolved.select("rule", "subject").rows()
    ]
    told += gone[: max(_NAMED_IN_A_CAUSE - len(told), 0)]
    return f"{verb}: {'; '.join(told)}" if told else verb
