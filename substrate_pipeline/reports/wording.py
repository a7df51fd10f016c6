"""The sentences that every format shares. They are plain text: each format escapes them."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from substrate_pipeline.reports.findings_text import place, totals
from substrate_pipeline.reports.terminal import counted, in_words, printable

Record = Mapping[str, Any]

LONGEST_TEXT = 600
LONGEST_NAME = 120
CHANGE_KINDS = ("new", "resolved", "waived", "changed")
FULL_LISTING = {
    "source": "`substrate verify LOG --verbose`",
    "plan": "`substrate audit --prior P --current C --verbose`",
}
_BAND_CAUSES = 5
_STATUS_PHRASES = {
    "error": "with errors",
    "stale": "stale",
    "warning": "with warnings",
    "clean": "clean",
}


def clipped(text: object, longest: int = LONGEST_TEXT) -> str:
    """One printable line of bounded length, whatever a log or a plan held."""
    line = printable(str(text)[: longest + 1])
    return line if len(line) <= longest else line[: longest - 1] + "…"


def first_few(lines: list[str], listed: int) -> list[str]:
    left_out = len(lines) - listed
    return [*lines[:listed], f"… and {left_out:,} more"] if left_out > 0 else lines


def moment(timestamp: str) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share * 100:.4g}%"


def place_under(folder: str, item: Record) -> str:
    return relative(place(item), folder)


def relative(path: str, folder: str) -> str:
    if not folder:
        return path
    return "." if path == folder else path.removeprefix(folder.rstrip("/") + "/")


def shared_folder(items: Iterable[Record]) -> str:
    """The folder that holds all of their files, to be named once. Empty if there is none."""
    files = {item["file"] for item in items if "file" in item}
    folders = map(str, PurePath(min(files, default="")).parents)
    return next((f for f in folders if all(file.startswith(f"{f}/") for file in files)), "")


def run_url(change: Record, ui_url: str | None) -> str | None:
    """Relative without `ui_url`, which is right on Dagster's own pages."""
    if not change["run_id"]:
        return None
    base = quote((ui_url or "").rstrip("/"), safe=":/%[]")
    return f"{base}/runs/{quote(change['run_id'], safe='')}"


def overall(overview: Record) -> str:
    """The report's title. It says that all is well only if the status does."""
    if overview["status"] == "clean":
        return "All clean"
    if not overview["sources"] and not overview["plans"]:
        return "Nothing was audited"
    return ("Stale: " if overview["status"] == "stale" else "") + totals(overview)


def coverage(overview: Record) -> str:
    """Such as "2 sources and 3 plans: 3 with errors, 2 clean"."""
    lanes = [counted(len(overview[f"{lane}s"]), lane) for lane in ("source", "plan")]
    statuses = [f"{n:,} {_STATUS_PHRASES[s]}" for s, n in overview["statuses"].items() if n]
    return f"{' and '.join(lanes)}: {', '.join(statuses) or 'nothing to show'}"


def headline_text(headline: Record | None) -> str:
    """One side of a change, such as "error (5 errors, 4 warnings; version v3)"."""
    if not headline:
        return "not audited"
    counts = [counted(headline["errors"], "error"), counted(headline["warnings"], "warning")]
    counts += [f"{headline['waived']:,} waived"] if headline["waived"] else []
    return f"{headline['status']} ({', '.join(counts)}; {headline_facts(headline)})"


def headline_facts(headline: Record) -> str:
    if "calls" in headline:
        return counted(headline["calls"], "call")
    band = f", risk band {headline['risk_band']}" if headline["risk_band"] else ""
    return f"version {headline['version']}{band}"


def change_counts(change: Record) -> str:
    """Such as "2 new findings, 1 resolved, 3 signals changed"."""
    counts = change["counts"]
    phrases = {
        "new": counted(counts["new"], "new finding"),
        "resolved": f"{counts['resolved']:,} resolved",
        "waived": f"{counts['waived']:,} waived",
        "changed": counted(counts["changed"], "call" if "calls" in change["after"] else "signal")
        + " changed",
    }
    return ", ".join(phrase for kind, phrase in phrases.items() if counts[kind])


def status_change(change: Record) -> str:
    before, after = (change["before"] or {}).get("status"), change["after"]["status"]
    if before is None:
        return f"first audit, {after}"
    return f"still {after}" if before == after else f"{before} → {after}"


def transition(item: Record) -> str:
    """What became of a call or a signal."""
    sides = [item["before"]] if "before" in item else []
    text = " ⇒ ".join([*sides, item.get("after", "gone")])
    return f"in version {item['version']}: {text}" if "version" in item else text


def names_subject(item: Record, message: str) -> bool:
    """Whether the subject would only be repeated, if it were shown beside the message."""
    return f"`{item['subject']}`" in message


def gate_names(gate: Record) -> list[str]:
    """Its name, or its old and its new one."""
    return list(dict.fromkeys(filter(None, (gate["prior_name"], gate["name"]))))


def plan_facts(pair: Record) -> Iterator[tuple[str, str]]:
    """One pair's audit, as labelled sentences."""
    by_name = dict(pair["summary"])
    total = by_name.pop("prior_total")
    yield "Compared", f"version {pair['current_version']} against {pair['prior_version']}"
    yield "Risk band", _band_text(pair["risk_band"])
    yield from (("", cause) for cause in first_few(pair["risk_band"]["causes"], _BAND_CAUSES))
    yield "By meaning", f"{in_words(pair['fates']) or 'none'}, of {counted(total, 'prior signal')}"
    yield "By name", in_words(by_name) or "none"
    yield from (("Not checked", what) for what in pair["not_checked"])


def _band_text(band: Record) -> str:
    before, after = band["before"], band["after"]
    if before == after:
        return f"{after}, as before" if after else "not checked"
    change = f"{before} → {after or 'not checked'}" if before else after
    return f"{change}, unearned" if band["unearned"] else str(change)
