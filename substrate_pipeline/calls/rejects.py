"""What could not be read: the `rejected_lines` table, and the logs that gave no call."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import pandera.polars as pa
import polars as pl

from substrate_pipeline.calls.reading.batch import LINE_KINDS
from substrate_pipeline.calls.reading.log_file import FileReading
from substrate_pipeline.errors import InputError
from substrate_pipeline.findings.finding import Rule
from substrate_pipeline.results.calls import LineCounts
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

    line_key: pl.UInt64 = pa.Field(
        unique=True, description="A hash of its text and its line number."
    )
    file: str = pa.Field(str_length={"min_value": 1}, description="The file it was last seen in.")
    line: int = pa.Field(ge=1, description="Its line there.")
    reason: str = pa.Field(str_length={"min_value": 1}, description="Why it was rejected.")
    day: pl.Date = pa.Field(description="The day it was first read.")
    present: bool = pa.Field(description="Whether a log still holds it.")
    lineage: str = pa.Field(
        nullable=True, description="That log's `file_id`, while it holds the line."
    )

    @pa.dataframe_check
    @classmethod
    def only_a_present_line_has_a_lineage(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return holds(data, pl.col("present") == pl.col("lineage").is_not_null())


def reject_findings(rejected: pl.DataFrame) -> pl.DataFrame:
    """Return a finding for each row of `RejectedLines`."""
    subject = pl.format("line-{}", "line_key")
    return UNREADABLE_LINE.rows(rejected, subject=subject, message=pl.col("reason"))


def line_counts(files: Iterable[FileReading]) -> LineCounts:
    """Return where the lines of these logs went."""
    lines = sum((file.lines for file in files), Counter[str]())
    return LineCounts(total=lines.total(), **{kind: lines[kind] for kind in LINE_KINDS})


def unread_files(files: Sequence[FileReading], strays: Iterable[str] = ()) -> Iterator[InputError]:
    """Yield why each log that gave no call, or was cut short, could not be read.

    Where other logs have calls, two kinds are excused: `strays`, and a log that holds only the
    kinds of other events that those logs hold too, as one that was just rotated may.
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
