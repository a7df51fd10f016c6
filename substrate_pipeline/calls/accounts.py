"""Where every line went: the `rejected_lines` table, and the files that gave no call."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import Any

import pandera.polars as pa
import polars as pl

from substrate_pipeline.calls.reading.batch import LINE_KINDS
from substrate_pipeline.calls.reading.log_file import FileReading
from substrate_pipeline.errors import InputError
from substrate_pipeline.findings.finding import Finding, Rule
from substrate_pipeline.findings.reading import NOTHING_CHECKED
from substrate_pipeline.tables import Table, holds

UNREADABLE_LINE = Rule(
    "unreadable_line",
    "reading",
    "warning",
    meaning="A line is not valid JSON or CSV, or is past a limit. The rest of its file was read.",
    advice="Look for two writers sharing the file, or a crash in mid-line.",
)


class RejectedLines(Table):
    """One row per line that could not be read."""

    line_key: pl.UInt64 = pa.Field(unique=True, description="Identity: its text and line number.")
    file: str = pa.Field(str_length={"min_value": 1}, description="The file it was last seen in.")
    line: int = pa.Field(ge=1, description="Its line there.")
    reason: str = pa.Field(str_length={"min_value": 1}, description="Why it was rejected.")
    day: pl.Date = pa.Field(description="The day it was first read.")
    present: bool = pa.Field(description="Whether a log still holds it.")
    lineage: str = pa.Field(nullable=True, description="Follows that log through renames.")

    @pa.dataframe_check
    @classmethod
    def only_a_present_line_has_a_lineage(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return holds(data, pl.col("present") == pl.col("lineage").is_not_null())


def rejected_lines(files: Iterable[FileReading], today: date) -> pl.DataFrame:
    rows = [
        (reject.line_key, file.file, reject.line, reject.reason, today, True, file.lineage)
        for file in files
        for reject in file.rejects
    ]
    frame = pl.DataFrame(rows, schema=RejectedLines.dtypes(), orient="row")
    return frame.unique("line_key", keep="first", maintain_order=True)


def reject_findings(rejected: pl.DataFrame) -> pl.DataFrame:
    subject = pl.format("line-{}", "line_key")
    return UNREADABLE_LINE.rows(rejected, subject=subject, message=pl.col("reason"))


def line_counts(files: Iterable[FileReading]) -> dict[str, int]:
    lines = sum((file.lines for file in files), Counter[str]())
    return {"total": lines.total()} | {kind: lines[kind] for kind in LINE_KINDS}


def nothing_sampled(source: str, summary: Mapping[str, Any]) -> list[Finding]:
    if summary["sampled"]:
        return []
    why = "no call has a finish reason" if summary["calls"] else "no call was found"
    return [NOTHING_CHECKED.finding(source, f"{why}, so nothing was checked")]


def nothing_linked(request_key: str | None, summary: Mapping[str, Any]) -> list[Finding]:
    """`summary` has the chain's verdicts, which say whether any call had the key."""
    if not request_key or summary["production"]["doubts"].get("unlinked") != summary["calls"]:
        return []
    problem = f"no call has the request_key `{request_key}`, so no retry was checked"
    return [NOTHING_CHECKED.finding(request_key, problem)]


def unread_files(files: Sequence[FileReading], strays: Iterable[str] = ()) -> Iterator[InputError]:
    """Why each file that gave no call, or was cut short, could not be read.

    Beside files with calls, these are no fault: `strays`, and a file with only the kinds of
    other events that those files also hold, as one just rotated may be.
    """
    with_calls = [file for file in files if file.lines["call"]]
    familiar = set[str]().union(*(file.other_keys for file in with_calls))
    excused = set(strays) if with_calls else set()
    for file in files:
        if file.problem:
            yield file.problem
        elif file.lines["call"] or file.file in excused:
            continue
        elif file.other_keys - familiar:
            keys = ", ".join(sorted(file.other_keys)[:20])
            yield InputError(
                f"no row is in a known format. Keys seen: {keys}. "
                "Map yours at the top of substrate.toml: "
                'formats.mine.fields = { finish_reason = "path.to.key" }',
                file.file,
            )
        elif file.lines["rejected"] > file.lines["not_a_call"] or (file.rejects and not with_calls):
            reason, line = (
                (f"{file.rejects[0].reason}; ", file.rejects[0].line)
                if file.rejects
                else ("", None)
            )
            yield InputError(f"{reason}no line is a call in UTF-8 JSON or CSV", file.file, line)
