"""The options that several commands share, and how a command ends."""

import json
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.reports.formatting import printable

if TYPE_CHECKING:
    from substrate_pipeline.base.records import Record
    from substrate_pipeline.results.findings import Unwaived

REPORT_ENDINGS = {".html": "html", ".htm": "html", ".md": "markdown", ".xml": "junit"}


class Level(StrEnum):
    """The values of `--fail-on`."""

    ERROR = "error"
    WARNING = "warning"


def local(path: Path | None) -> Path | None:
    """Refuse a URL, which would be taken for a local folder called `s3:`."""
    from substrate_pipeline.logs.storage.finding import require_local

    return require_local(path)


def file_option(*names: str, help: str) -> Any:
    """Declare an option that names a file."""
    return typer.Option(*names, metavar="FILE", help=help, readable=False, callback=local)


Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="List everything.")]
Strict = Annotated[bool, typer.Option("--strict", help="The same as --fail-on error.")]
FailOn = Annotated[
    Level | None,
    typer.Option(case_sensitive=False, help="Exit 1 on an unwaived finding this severe."),
]
ConfigFile = Annotated[
    Path | None, file_option("--config", help="The settings. Default: ./substrate.toml, if any.")
]
ChainFile = Annotated[
    Path | None,
    file_option("--chain", help="Your dispatcher's policy: a chain, or LiteLLM's config.yaml."),
]
WaiversFile = Annotated[
    Path | None, file_option("--waivers", help="Accepted findings. Default: the config's.")
]
WriteBaseline = Annotated[
    Path | None,
    file_option("--write-baseline", help="Add a waiver to FILE for each current finding."),
]
By = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="Break the totals down by `model`, `day`, `hour`, `session` or a tag. Repeatable.",
    ),
]
AsOf = Annotated[
    str | None, typer.Option(metavar="TIME", help="Judge as if it were this time. Default: now.")
]
StoreDir = Annotated[
    Path | None,
    typer.Option(
        "--store", metavar="DIR", help="Default: the config's, else ./.substrate.", callback=local
    ),
]


def report_format(out: Path) -> str:
    """Return the format that a report's file name asks for."""
    if out.suffix.lower() not in REPORT_ENDINGS:
        raise InputError("give a name that ends in .html, .md or .xml", out)
    return REPORT_ENDINGS[out.suffix.lower()]


def write_report(out: Path | None, text: str) -> None:
    """Write a report to a file, or else to standard output, as UTF-8 whatever the locale."""
    data = text.encode(errors="replace")
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_bytes(data)
    else:
        sys.stdout.buffer.write(data)


def show(result: "Record", as_json: bool, lines: Iterator[str]) -> None:
    """Print a command's result, as JSON or as lines that cannot steer the terminal."""
    print(json.dumps(result.as_json(), indent=2) if as_json else "\n".join(map(printable, lines)))


def exit_on_findings(
    unwaived: "Unwaived", strict: bool, fail_on: Level | None, *, is_stale: bool = False
) -> None:
    """End with status 1 if a finding is as severe as the options ask. Stale counts as an error."""
    is_a_gate, has_an_error = strict or fail_on is not None, unwaived.error or is_stale
    if (is_a_gate and has_an_error) or (fail_on is Level.WARNING and unwaived.warning):
        raise typer.Exit(1)


def moment(as_of: str | None) -> datetime:
    """Return the time that `--as-of` names, or now."""
    from substrate_pipeline.base.dates import parse_moment

    try:
        at = parse_moment(as_of) if as_of else datetime.now(UTC)
    except ValueError as error:
        raise InputError(f"--as-of: {error}") from None
    if not 1970 <= at.year <= 3000:
        raise InputError("--as-of: give a time between the years 1970 and 3000")
    return at
