"""The command `compare`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from substrate_pipeline.cli import options as o

_COMPARED = "A table, a JSON or YAML file, a plan, or a folder of them; or REV:path in git."


def compare(
    old: Annotated[str, typer.Argument(metavar="OLD", help=_COMPARED)],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The same, as it is now.")],
    key: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD", help="What pairs a table's rows. Repeatable. Default: inferred."
        ),
    ] = None,
    noise: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A second run of the old version. Repeatable."),
    ] = None,
    truth: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A table of right values for some rows and fields."),
    ] = None,
    profile: Annotated[
        str | None,
        typer.Option(metavar="P", help="`planexe`, `generic` or a TOML file. Default: by content."),
    ] = None,
    source: Annotated[
        Path | None, o.file_option("--source", help="The text that both were made from.")
    ] = None,
    out: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Also write a .md, .html or JUnit .xml. Repeatable."),
    ] = None,
    config: o.ConfigFile = None,
    waivers: o.WaiversFile = None,
    strict: o.Strict = False,
    fail_on: o.FailOn = None,
    verbose: o.Verbose = False,
    as_json: o.Json = False,
) -> None:
    """Say whether regenerated tables, JSON, YAML or plans got better or worse."""
    formats = {file: o.report_format(file) for file in out or ()}
    from substrate_pipeline.config import find_config
    from substrate_pipeline.pipeline.compare import compare as compare_versions
    from substrate_pipeline.reports.text.comparison import compare_lines

    files = {"source": source, "waivers": waivers, "config": find_config(config)}
    today = datetime.now(UTC).date()
    result = compare_versions(
        old, new, today, profile=profile, key=key or (), noise=noise or (), truth=truth, **files
    )
    for file, chosen in formats.items():
        from substrate_pipeline.reports import html, junit, markdown

        renderers = {"html": html.compare_html, "junit": junit.compare_junit}
        o.write_report(file, renderers.get(chosen, markdown.compare_markdown)(result))
    o.show(result, as_json, compare_lines(result, verbose=verbose))
    o.exit_on_findings(result.unwaived, strict, fail_on)
