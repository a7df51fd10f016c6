"""What could not be read: the `rejected_lines` table, and the logs that gave no call."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import pandera.polars as pa
import polars as pl

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.tables import Table, holds
from substrate_pipeline.calls.formats import Format
from substrate_pipeline.findings.finding import Finding, Rule
from substrate_pipeline.logs.files.rows import LINE_KINDS
from substrate_pipeline.logs.other_rows import OtherRowsSeen
from substrate_pipeline.logs.reader import MOST_REJECTS, FileReading
from substrate_pipeline.logs.storage.finding import kind_suffix
from substrate_pipeline.results.calls import LineCounts

_PLAIN_TEXT = "it is plain text, and no line holds a call in JSON or as `key=value` pairs"

UNREADABLE_LINE = Rule(
    "unreadable_line",
    "reading",
    "warning",
    meaning="A line is not valid JSON or CSV, or is past a limit. The rest of its file was read.",
    advice="Look for two writers sharing the file, or a crash in mid-line.",
)
UNRECOGNISED_LINES = Rule(
    "unrecognised_lines",
    "reading",
    "warning",
    meaning="A log's calls stop where rows with new, unknown keys begin, so its logger may have "
    "changed. It is an error if those keys speak of tokens or a finish reason.",
    advice="Map the new rows under `[formats]`, or mark them there with `is_call = false`.",
    details="It takes 20 such rows at the end of a log.",
)
CLOCK_AHEAD = Rule(
    "clock_ahead",
    "reading",
    "warning",
    meaning="Calls are dated more than a day in the future. Their findings do not close, and they "
    "count as a sign of life only when their lines arrive.",
    advice="Set the clock of the machine that writes the log, or check the unit of its times.",
)
_KEYS_SHOWN = 12
_COUNT_OF = r"(^|[._])({0})[._]?(tok|count|len)|(tok\w*|us\w+|n)[._]({0})$"
_LIKELY_KEYS = {
    "finish_reason": r"finish|stop|why|(end|done)\w?reason|(^|[._])ended",
    "input_tokens": _COUNT_OF.format("in|input|prompt") + "|^in$",
    "output_tokens": _COUNT_OF.format("out|output|completion|generated") + "|^out$",
    "model": r"(model|engine|llm)(.?(name|id))?$",
}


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


def reject_findings(
    rejected: pl.DataFrame, counts: Mapping[str, int], wanted: pl.Expr
) -> pl.DataFrame:
    """Return a finding for each wanted row of `RejectedLines`.

    `counts` has each log's number of bad lines. Its last row stands for those that have no row.
    """
    subject, log = pl.format("line-{}", "line_key"), pl.col("lineage")
    total = log.replace_strict(counts, default=0, return_dtype=pl.Int64)
    further = total - pl.len().over(log)
    is_last = (
        (total > MOST_REJECTS) & (further > 0) & (pl.col("line") == pl.col("line").max().over(log))
    )
    told = pl.when(is_last).then(pl.format("; {} later lines are rejected too", further))
    rejected = rejected.with_columns(
        stands_for=pl.when(is_last).then(further + 1),
        message=pl.concat_str("reason", told, ignore_nulls=True),
    )
    # A line that no log holds any more gets an empty file id.
    return UNREADABLE_LINE.rows(rejected.filter(wanted), subject=subject, file_id=log.fill_null(""))


def line_counts(files: Iterable[FileReading]) -> LineCounts:
    """Return where the lines of these logs went."""
    lines = sum((file.lines for file in files), Counter[str]())
    return LineCounts(total=lines.total(), **{kind: lines[kind] for kind in LINE_KINDS})


def unrecognised_findings(file: str, others: OtherRowsSeen) -> Iterator[Finding]:
    """Yield a finding if rows of an unknown shape have taken the place of a log's calls."""
    if shapes := others.in_place_of_calls():
        rows = sum(shape.rows_after_last_call for shape in shapes)
        brief = f"no call since line {others.last_call_line:,}, but {rows:,} rows with new keys"
        yield UNRECOGNISED_LINES.finding(
            Path(file).name,
            f"{brief}. {_nearest_fix([key for shape in shapes for key in shape.keys])}",
            severity="error" if any(shape.is_like_a_call for shape in shapes) else "warning",
            file=file,
            line=shapes[0].first_line,
            brief=brief,
        )


def unread_files(
    files: Sequence[FileReading], formats: Mapping[str, Format], strays: Iterable[str] = ()
) -> Iterator[InputError]:
    """Yield why each log that gave no call, or was cut short, could not be read.

    Where other logs have calls, two kinds are excused: `strays`, and a log that holds only the
    kinds of other events that those logs hold too, as one that was just rotated may.
    """
    with_calls = [file for file in files if file.lines["call"]]
    familiar = set[str]().union(*(file.others.keys for file in with_calls))
    excused = set(strays) if with_calls else set()
    for file in files:
        is_known = with_calls and file.others.formats and not file.others.shapes
        if file.problem and (file.file not in excused or kind_suffix(file.file) == ".json"):
            yield file.problem
        elif file.lines["call"] or file.file in excused or (is_known and not file.rejects):
            continue
        elif set(file.others.keys) - familiar:
            yield InputError(_refusal(file.others, formats), file.file)
        elif file.lines["rejected"] > file.lines["not_a_call"] or (file.rejects and not with_calls):
            reason, line = (
                (f"{file.rejects[0].reason}; ", file.rejects[0].line)
                if file.rejects
                else ("", None)
            )
            yield InputError(f"{reason}no line is a call in UTF-8 JSON or CSV", file.file, line)
        elif file.others.has_text and not with_calls:
            yield InputError(_PLAIN_TEXT, file.file)


def _refusal(others: OtherRowsSeen, formats: Mapping[str, Format]) -> str:
    known = (formats[name].passed_over_as for name in others.formats if name in formats)
    if why := next(filter(None, known), None):
        return f"no row is a call: {why}"
    return f"no row is in a known format. {_nearest_fix(others.keys)}"


def _nearest_fix(keys: Sequence[str]) -> str:
    """Return the keys that were seen, and a mapping of those that are named like a call's."""
    # A format is tried on each item of a list, so its paths start there.
    paths = list(dict.fromkeys(key.rpartition("[].")[2] for key in keys))
    guesses = {
        name: path
        for name, likely in _LIKELY_KEYS.items()
        if (path := next((p for p in paths if re.search(likely, p, re.IGNORECASE)), None))
    }
    if guesses.keys() <= {"model"}:
        guesses = {"finish_reason": "path.to.key"} | guesses
    mapping = ", ".join(f'{name} = "{path}"' for name, path in guesses.items())
    shown = list(dict.fromkeys(keys))
    more = f" and {len(shown) - _KEYS_SHOWN} more" if len(shown) > _KEYS_SHOWN else ""
    return (
        f"Keys seen: {', '.join(shown[:_KEYS_SHOWN])}{more}. "
        f"Map yours at the top of substrate.toml: formats.mine.fields = {{ {mapping} }}"
    )
