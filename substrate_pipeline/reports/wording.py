"""The sentences that several formats share. They are plain text, which each format escapes."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol
from urllib.parse import quote

from substrate_pipeline.reports.formatting import (
    counted,
    dollars,
    first_few,
    in_words,
    listed,
    relative,
)
from substrate_pipeline.results.calls import SourceTotals
from substrate_pipeline.results.findings import (
    FindingTotals,
    Incident,
    ListedFinding,
    StaleWaiver,
)
from substrate_pipeline.results.history import Change, ChangeItem, Headline, Status
from substrate_pipeline.results.plans import GateMove, PairReport, RiskBand, VersionPair
from substrate_pipeline.results.verdicts import (
    DriftedDay,
    NamedIncident,
    Overview,
    SinceLastRun,
    SourceVerdict,
    VersionStep,
)

UNLINKED = "retries not checked: the log numbers no attempts; set `request_key` to link them"
NO_PAIR = "No two readable versions to compare yet."
_LOST_IN_A_PLAN = (
    "record a deliberate drop in `dropped_signals`. If a signal was lost in extraction, extract "
    "again with the Prior Signal Ledger; if before, repair the digest"
)
_BAND_CAUSES_SHOWN = 5
_STATUS_PHRASES: dict[Status, str] = {
    "error": "with errors",
    "stale": "stale",
    "warning": "with warnings",
    "clean": "clean",
}
SILENT = "no call since"


class Located(Protocol):
    """A finding, a call or a signal that may know where it was read."""

    @property
    def file(self) -> str | None:
        """The file that it was read from."""

    @property
    def line(self) -> int | None:
        """Its line in that file."""


def place(item: Located) -> str:
    """Return `file:line`, or as much of it as is known."""
    return ":".join(str(part) for part in (item.file, item.line) if part is not None)


def place_under(folder: str, item: Located) -> str:
    """Return the item's place, relative to `folder` if its file lies inside it."""
    return relative(place(item), folder)


def shared_folder(items: Iterable[Located]) -> str:
    """Return the deepest folder that holds the files of all the items, or "" if there is none."""
    files = {item.file for item in items if item.file is not None}
    # Not as a Path, which would join the two slashes of a URL.
    steps = min(files, default="").split("/")
    folders = ("/".join(steps[:end]) for end in reversed(range(len(steps))) if steps[end - 1])
    return next((f for f in folders if all(file.startswith(f"{f}/") for file in files)), "")


def command(store: str, name: str, **options: str) -> str:
    """Return a command that works on the store at this path, ready to paste into a shell."""
    given = options | {"store": store}
    words = (word for key, value in given.items() if value for word in (f"--{key}", value))
    return shlex.join(["substrate", name, *words])


def names_subject(item: ListedFinding | ChangeItem, message: str) -> bool:
    """Return whether the message names the item's subject, which then need not be shown again."""
    return f"`{item.subject}`" in message


def totals(result: FindingTotals | Overview) -> str:
    """Return the counts of findings, such as "5 errors, 1 warning, 2 waived"."""
    return _finding_counts(result.unwaived.error, result.unwaived.warning, result.waived)


def with_closed(source: SourceVerdict) -> str:
    """Return the counts of a source's findings over all stored days, if some are not open."""
    if source.totals is None or source.totals.finding_counts == source.finding_counts:
        return ""
    return "" if source.failed else f"{totals(source.totals)} over all stored days"


def _finding_counts(errors: int, warnings: int, waived: int) -> str:
    text = f"{counted(errors, 'error')}, {counted(warnings, 'warning')}"
    return text + (f", {waived:,} waived" if waived else "")


def incident_facts(incident: Incident) -> str:
    """Return an incident's size, start, place and cost, as far as they are known."""
    began = (incident.began or "") not in incident.summary and f"since {incident.began}"
    where = incident.where and f"mostly on {incident.where}"
    cost = incident.wasted_usd and f"wasted {dollars(incident.wasted_usd)}"
    size = f"{counted(incident.count, 'finding')} of {', '.join(incident.rules)}"
    return "; ".join(fact for fact in (size, began, where, cost) if fact)


def newness(incident: Incident) -> str:
    """Return "new" if all of an incident's findings are, or as in "2 new" how many of them are."""
    if incident.new == incident.count:
        return "new"
    return f"{incident.new:,} new" if incident.new else ""


def owner(incident: Incident) -> str:
    """Return the name of an incident's source or plan, if it is listed among those of several."""
    return incident.name if isinstance(incident, NamedIncident) else ""


def example(incident: Incident) -> str:
    """Return the message of an incident's example, unless its summary already says that."""
    return "" if incident.example.message in incident.summary else incident.example.message


def since_last_run_line(recent: SinceLastRun) -> str:
    """Return what is new and what has gone, as one sentence."""
    phrases = (
        (recent.new.error, counted(recent.new.error, "new error")),
        (recent.new.warning, counted(recent.new.warning, "new warning")),
        (recent.resolved, f"{recent.resolved:,} resolved"),
        (recent.closed_errors, f"{counted(recent.closed_errors, 'error')} closed unresolved"),
    )
    told = ", ".join(phrase for count, phrase in phrases if count)
    return f"Since the last run: {told or 'nothing new, and nothing resolved'}."


def turned_off(rules: Sequence[str]) -> list[str]:
    """Return a line that names the checks that are off, if any are."""
    return [f"Turned off under [rules]: {', '.join(rules)}."] if rules else []


def waiver_text(waiver: StaleWaiver) -> str:
    """Return what a stale waiver is for, and why it is stale."""
    scopes = {"source": waiver.source, "plan": waiver.plan}
    scope = "".join(f" in {lane} `{name}`" for lane, name in scopes.items() if name is not None)
    return f"{waiver.rule} `{waiver.subject}`{scope} {waiver.why}"


def overall(overview: Overview) -> str:
    """Return the report's title. It says that all is well only if the status is `clean`."""
    if overview.status == "clean":
        return "All clean"
    if not overview.verdicts:
        return "Nothing was audited"
    return ("Stale: " if overview.status == "stale" else "") + totals(overview)


def coverage(overview: Overview) -> str:
    """Return what the report covers, such as "2 sources and 3 plans: 3 with errors, 2 clean"."""
    lanes = f"{counted(len(overview.sources), 'source')} and {counted(len(overview.plans), 'plan')}"
    statuses = listed({_STATUS_PHRASES[status]: n for status, n in overview.statuses.items()})
    return f"{lanes}: {statuses or 'nothing to show'}"


def headline_text(headline: Headline | None) -> str:
    """Return one side of a change, such as "error (5 errors, 4 warnings; version v3)"."""
    if headline is None:
        return "not audited"
    counts = _finding_counts(headline.errors, headline.warnings, headline.waived)
    return f"{headline.status} ({counts}; {audited_text(headline)})"


def audited_text(headline: Headline) -> str:
    """Return what was audited: a source's number of calls, or a plan's version and risk band."""
    if headline.calls is not None:
        return counted(headline.calls, "call")
    if headline.gap:
        return headline.gap
    band = f", risk band {headline.risk_band}" if headline.risk_band else ""
    return f"version {headline.version}{band}"


def change_counts(change: Change) -> str:
    """Return the size of a change, such as "2 new findings, 1 resolved, 3 signals changed"."""
    counts, noun = change.counts, "signal" if change.after.calls is None else "call"
    phrases = (
        (counts.new, counted(counts.new, "new finding")),
        (counts.resolved, f"{counts.resolved:,} resolved"),
        (counts.closed, f"{counts.closed:,} closed unresolved"),
        (counts.waived, f"{counts.waived:,} waived"),
        (counts.changed, f"{counted(counts.changed, noun)} changed"),
    )
    return ", ".join(phrase for count, phrase in phrases if count)


def change_text(change: Change) -> str:
    """Return a change in one line, such as "clean → error; 2 new findings" or "still error"."""
    before, after = change.before and change.before.status, change.after.status
    move = f"still {after}" if before == after else f"{before} → {after}"
    parts = (move if before else f"first audit, {after}", change_counts(change))
    return "; ".join(filter(None, parts))


def item_text(item: ChangeItem) -> str:
    """Return the message of a change's finding, or what became of its call or signal."""
    if item.rule is not None:
        return item.message or ""
    after = "gone" if item.after is None else item.after
    text = after if item.before is None else f"{item.before} ⇒ {after}"
    return text if item.version is None else f"in version {item.version}: {text}"


def run_url(change: Change, ui_url: str | None) -> str | None:
    """Return the address of the Dagster run that recorded a change, if a run did.

    Without `ui_url` the address is relative, which works on Dagster's own pages.
    """
    if not change.run_id:
        return None
    base = quote((ui_url or "").rstrip("/"), safe=":/%[]")
    return f"{base}/runs/{quote(change.run_id, safe='')}"


def is_unlinked(source: SourceTotals) -> bool:
    """Return whether no call could be linked to the other attempts of its request."""
    return source.production.doubts.get("unlinked") == source.calls


def pair_lines(pair: VersionPair) -> Iterator[tuple[str, str]]:
    """Yield the audit of two versions, as a label and a text. An empty label adds to the last."""
    total, by_name = counts_by_name(pair)
    yield "Compared", f"version {pair.current_version} against {pair.prior_version}"
    if band := pair.risk_band:
        yield "Risk band", band_text(band, unearned_mark="unearned")
        yield from (("", cause) for cause in first_few(band.causes, _BAND_CAUSES_SHOWN))
    yield "By meaning", f"{in_words(pair.fates) or 'none'}, of {counted(total, 'prior signal')}"
    yield "By name", in_words(by_name) or "none"
    yield from (("Not checked", what) for what in pair.not_checked)
    if pair.profile == "planexe" and pair.fates.get("lost"):
        yield "Lost ones", _LOST_IN_A_PLAN


def counts_by_name(pair: PairReport) -> tuple[int, dict[str, int]]:
    """Return the number of prior signals, and how many of them have each status."""
    by_name = dict(pair.summary)
    return by_name.pop("prior_total"), by_name


def band_text(band: RiskBand, *, unearned_mark: str) -> str:
    """Return how the risk band moved, and if it improved, "earned" or the mark."""
    after = band.after or "not checked"
    if band.before == band.after:
        return f"{after}, as before" if band.after else after
    move = f"{band.before} → {after}" if band.before else after
    return move + (f", {unearned_mark}" if band.unearned else ", earned" * band.earned)


def drift_state(drift: DriftedDay) -> str:
    """Return whether a change still held on the last day that had enough calls to tell."""
    return (
        f"over since {drift.ended}" if drift.ended else f"still so on {drift.last_day or drift.day}"
    )


def step_counts(step: VersionStep) -> str:
    """Return what a version did with the signals, such as "20 kept, 1 lost; 2 changed"."""
    return (in_words(step.fates) or "none") + listed({"changed": len(step.changed)}, "; ")


def gate_names(gate: GateMove) -> list[str]:
    """Return a gate's name, or its old and its new name if it was renamed."""
    return list(dict.fromkeys(filter(None, (gate.prior_name, gate.name))))
