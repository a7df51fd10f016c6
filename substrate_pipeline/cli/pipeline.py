"""The commands that work on a store."""

import json
import shlex
import socket
import sys
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from substrate_pipeline.base.errors import InputError, StoreError
from substrate_pipeline.cli import options as o
from substrate_pipeline.cli.progress_bar import progress_bar
from substrate_pipeline.reports.formatting import counted, printable

if TYPE_CHECKING:
    from substrate_pipeline.project import Project

Logs = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[NAME=]PATH",
        help="One source's file, folder or glob, local or s3://. Repeat for more.",
    ),
]
Plans = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="The folder of <version>/<plan>/.", readable=False, callback=o.local
    ),
]
PlanName = Annotated[str | None, typer.Option(metavar="NAME", help="A plan.")]
SourceName = Annotated[str | None, typer.Option(metavar="NAME", help="A source.")]


class ReportFormat(StrEnum):
    """The values of `--format`."""

    HTML = "html"
    MARKDOWN = "markdown"
    JUNIT = "junit"


def init(
    logs: Logs = None,
    plans: Plans = None,
    request_key: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="What links attempts, if the log does not number them."),
    ] = None,
) -> None:
    """Write substrate.toml here, with a chain inferred from each log."""
    from substrate_pipeline.pipeline.init_files import initialize
    from substrate_pipeline.project import named_logs

    for line in initialize(named_logs(logs or []), plans, request_key, datetime.now(UTC)):
        print(printable(line))


def run(
    config: o.ConfigFile = None,
    logs: Logs = None,
    chain: o.ChainFile = None,
    finished: Annotated[
        bool, typer.Option("--finished", help="The logs are complete: never stale, no retry due.")
    ] = False,
    plans: Plans = None,
    plan: Annotated[
        str | None, typer.Option(metavar="NAME", help="Audit only this plan, changed or not.")
    ] = None,
    by: o.By = None,
    store: o.StoreDir = None,
    waivers: o.WaiversFile = None,
    as_of: o.AsOf = None,
    strict: o.Strict = False,
    fail_on: o.FailOn = None,
    as_json: o.Json = False,
) -> None:
    """Audit what has changed, through Dagster, and keep the results."""
    from substrate_pipeline.pipeline.levels import levels_of
    from substrate_pipeline.project import Project, named_logs

    given = {"chain": chain, "plans": plans, "waivers": waivers}
    project = Project.open(
        store, config, logs=named_logs(logs or []), finished=finished, resume=bool(plan), **given
    )
    project.require_inputs(plan)
    levels_of(project.config)
    pretended = o.moment(as_of) if as_of else None

    from substrate_assets.launch.run_command import run_changed
    from substrate_pipeline.pipeline.overview import overview, with_breakdowns
    from substrate_pipeline.pipeline.report import report_page
    from substrate_pipeline.reports.text.verdicts import run_lines, run_result
    from substrate_pipeline.results.verdicts import Materialized

    with progress_bar():
        ran = run_changed(project, plan, pretended, _progress)
    latest = with_breakdowns(overview(project.store, o.moment(as_of)), project, by or ())
    materialized = Materialized(**ran.materialized)
    result = run_result(latest, materialized)
    page = str(_near(report_page(project.store)))
    # The commands that it suggests need --store, unless they would find the store without it.
    is_found = not store and not (config and project.config.store)
    option = "" if is_found else f" --store {shlex.quote(str(_near(project.store.root)))}"
    o.show(result, as_json, run_lines(latest, materialized, page, option))
    if ran.failures:
        raise StoreError(ran.failures[0])
    [unwaived] = [it.unwaived for it in latest.plans if it.name == plan] or [latest.unwaived]
    is_stale = not plan and any(verdict.stale for verdict in latest.verdicts)
    o.exit_on_findings(unwaived, strict, fail_on, is_stale=is_stale)


def findings(
    plan: PlanName = None,
    source: SourceName = None,
    rule: Annotated[str | None, typer.Option(metavar="NAME", help="Only this rule's.")] = None,
    config: o.ConfigFile = None,
    store: o.StoreDir = None,
    as_json: o.Json = False,
) -> None:
    """List every open finding of a source or a plan."""
    if bool(plan) == bool(source):
        raise InputError("give --plan NAME or --source NAME")
    from substrate_pipeline.pipeline.lanes import open_for_reading
    from substrate_pipeline.pipeline.open_findings import open_findings_of
    from substrate_pipeline.reports.text.verdicts import finding_lines

    with open_for_reading(store, config) as project:
        result = open_findings_of(project, "plan" if plan else "source", plan or source or "", rule)
    o.show(result, as_json, finding_lines(result))


def why(
    plan: PlanName = None,
    source: SourceName = None,
    request: Annotated[
        str | None, typer.Option(metavar="ID", help="Follow one request of that source.")
    ] = None,
    config: o.ConfigFile = None,
    store: o.StoreDir = None,
    verbose: o.Verbose = False,
    as_json: o.Json = False,
) -> None:
    """Show each change of a verdict, with its causes."""
    if bool(plan) == bool(source) or (plan and request):
        raise InputError("give --plan NAME, or --source NAME with an optional --request ID")
    from substrate_pipeline.pipeline import why as history
    from substrate_pipeline.pipeline.lanes import open_for_reading
    from substrate_pipeline.reports.text.verdicts import why_lines

    with open_for_reading(store, config) as project:
        result = history.why(project, "plan" if plan else "source", plan or source or "", request)
    o.show(result, as_json, why_lines(result, verbose=verbose))


def report(
    config: o.ConfigFile = None,
    store: o.StoreDir = None,
    format_: Annotated[
        ReportFormat | None,
        typer.Option(
            "--format", case_sensitive=False, help="Default: by --out's ending, else html."
        ),
    ] = None,
    out: Annotated[Path | None, o.file_option("--out", help="Default: standard output.")] = None,
    as_of: o.AsOf = None,
) -> None:
    """Render the latest results."""
    from substrate_pipeline.pipeline.lanes import open_for_reading
    from substrate_pipeline.pipeline.overview import overview
    from substrate_pipeline.reports.html import html_report
    from substrate_pipeline.reports.junit import junit_report
    from substrate_pipeline.reports.markdown import markdown_report

    renderers = {"html": html_report, "markdown": markdown_report, "junit": junit_report}
    if not (chosen := format_ or o.REPORT_ENDINGS.get(out.suffix.lower() if out else ".html")):
        raise InputError("give --format, or a name that ends in .html, .md or .xml", out)
    with open_for_reading(store, config) as project:
        latest = overview(project.store, o.moment(as_of))
    o.write_report(out, renderers[chosen](latest))


def baseline(
    config: o.ConfigFile = None,
    store: o.StoreDir = None,
    out: Annotated[
        Path | None, o.file_option("--out", help="Default: the config's, else ./waivers.toml.")
    ] = None,
) -> None:
    """Waive every open finding, to fail only on new ones."""
    from substrate_pipeline.findings.baseline import append_waivers
    from substrate_pipeline.findings.waivers import read_waivers
    from substrate_pipeline.pipeline.overview import store_baseline

    project = _last_project(store, config)
    out = out or project.config.waivers or Path("waivers.toml")
    known = read_waivers(out if out.exists() else None)
    entries = store_baseline(project.store, known, datetime.now(UTC).date())
    append_waivers(out, entries)
    print(printable(f"Added {counted(len(entries), 'waiver')} to {_near(out)}."))
    if not project.config.waivers or project.config.waivers.resolve() != out.resolve():
        setting = f"waivers = {json.dumps(str(_near(out)))}"
        print(printable(f"To use them, pass --waivers, or put {setting} atop substrate.toml."))


def ui(
    config: o.ConfigFile = None,
    store: o.StoreDir = None,
    port: Annotated[int, typer.Option(metavar="N", min=1, max=65535, help="The port.")] = 3000,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The UI has no login: keep it local.")
    ] = "127.0.0.1",
) -> None:
    """Serve Dagster's web UI, and run the nightly schedule."""
    project = _last_project(store, config)
    project.require_inputs()

    from substrate_assets.launch.ui_command import serve

    serve(project, host, port, _progress)


def worker(
    config: o.ConfigFile = None,
    store: o.StoreDir = None,
    name: Annotated[
        str | None, typer.Option(metavar="N", help="Unique in the cluster. Default: the host's.")
    ] = None,
    concurrency: Annotated[
        int, typer.Option(metavar="N", min=1, help="Sources and plans it takes at once.")
    ] = 1,
) -> None:
    """Do a cluster's work on this machine."""
    from substrate_assets.launch.worker_command import become_worker

    project = _last_project(store, config)
    become_worker(project, name or socket.gethostname(), concurrency)


def check_store(config: o.ConfigFile = None, store: o.StoreDir = None) -> None:
    """Read every stored file, and name those that are damaged or missing."""
    from substrate_pipeline.pipeline.damage import check_every_file
    from substrate_pipeline.pipeline.lanes import open_for_reading

    with open_for_reading(store, config) as project:
        checked, damaged = check_every_file(project.store.require())
    for error in damaged:
        print(printable(error))
    if damaged:
        raise StoreError(
            f"{counted(len(damaged), 'file')} cannot be read; {checked:,} were checked"
        )
    print(f"Checked {counted(checked, 'file')}; none is damaged.")


def hand_over(
    source: Annotated[str, typer.Option(metavar="NAME", help="The source that a log has left.")],
    to: Annotated[str, typer.Option(metavar="NAME", help="The source that has it now.")],
    config: o.ConfigFile = None,
    store: o.StoreDir = None,
) -> None:
    """Count a moved log's calls under its new source alone."""
    if source == to:
        raise InputError("give two different sources")
    from substrate_pipeline.pipeline.lanes import mark_unfinished, open_for_writing
    from substrate_pipeline.pipeline.source import moved
    from substrate_pipeline.pipeline.why import audited

    project = _last_project(store, config)
    (giver, _), (taker, _) = (audited(project, "source", name) for name in (source, to))
    open_for_writing(project.store)
    first, second = sorted((giver, taker), key=lambda partition: partition.name)
    with first.locked(), second.locked():
        if dropped := moved.hand_over(giver, taker, datetime.now(UTC)):
            mark_unfinished(giver)
    told = f"`{source}` gave up {counted(dropped, 'call')} that `{to}` stores."
    print(printable(told + " The next run updates its verdict." * bool(dropped)))


def _last_project(store: Path | None, config: Path | None) -> "Project":
    """Return the project whose inputs the store's last run had, unless a config is given."""
    from substrate_pipeline.project import Project

    return Project.open(store, config, resume=True)


def _progress(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def _near(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
