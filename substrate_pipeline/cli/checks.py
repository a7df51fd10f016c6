"""The commands that check logs, plans and chains without a store."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.files import read_text
from substrate_pipeline.cli import options as o
from substrate_pipeline.cli.progress_bar import progress_bar
from substrate_pipeline.reports.formatting import counted, printable

if TYPE_CHECKING:
    from substrate_pipeline.findings.baseline import WaiverFiles

_PLAN_VERSION = "A parameters.json, or its folder, which brings its sibling files."


def verify(
    logs: Annotated[
        list[str], typer.Argument(metavar="LOG", help="Files, folders or globs, local or s3://.")
    ],
    chain: o.ChainFile = None,
    against: Annotated[
        Path | None, o.file_option("--against", help="An older chain: show what would change.")
    ] = None,
    finished: Annotated[
        bool, typer.Option("--finished", help="The log is complete: wait for no retry.")
    ] = False,
    by: o.By = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only the calls from this day or time on.")
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Only those up to this day, or before this time."),
    ] = None,
    config: o.ConfigFile = None,
    waivers: o.WaiversFile = None,
    write_baseline: o.WriteBaseline = None,
    as_of: o.AsOf = None,
    strict: o.Strict = False,
    fail_on: o.FailOn = None,
    verbose: o.Verbose = False,
    as_json: o.Json = False,
) -> None:
    """Check logs against each provider's contract and your chain."""
    from substrate_pipeline.config import find_config, load_config
    from substrate_pipeline.findings.baseline import WaiverFiles
    from substrate_pipeline.pipeline.source.narrowing import Window
    from substrate_pipeline.pipeline.verify import verify as verify_logs
    from substrate_pipeline.reports.text.calls import verify_lines

    settings, now = load_config(find_config(config)), o.moment(as_of)
    waiver_files = WaiverFiles(waivers or settings.waivers, write_baseline)
    with progress_bar():
        result = verify_logs(
            *(logs, settings, now, waiver_files, chain, against),
            finished=finished,
            by=by or (),
            window=Window.of(since, until),
        )
    _announce_baseline(waiver_files)
    o.show(result, as_json, verify_lines(result, verbose=verbose))
    o.exit_on_findings(result.unwaived, strict, fail_on)


def audit(
    current: Annotated[
        Path,
        typer.Option(
            "--current", "--parameters", metavar="PATH", help=_PLAN_VERSION, readable=False
        ),
    ],
    prior: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The version before it.", readable=False)
    ] = None,
    digest: Annotated[
        Path | None, o.file_option("--digest", help="The text that it was extracted from.")
    ] = None,
    report_json: Annotated[
        Path | None, o.file_option("--report-json", help="Also write the JSON report here.")
    ] = None,
    config: o.ConfigFile = None,
    waivers: o.WaiversFile = None,
    write_baseline: o.WriteBaseline = None,
    as_of: o.AsOf = None,
    strict: o.Strict = False,
    fail_on: o.FailOn = None,
    verbose: o.Verbose = False,
    as_json: o.Json = False,
) -> None:
    """Say what a new version of a plan lost or changed."""
    from substrate_pipeline.config import find_config
    from substrate_pipeline.findings.baseline import WaiverFiles
    from substrate_pipeline.pipeline.audit import audit as audit_pair
    from substrate_pipeline.pipeline.audit import waivers_and_levels
    from substrate_pipeline.reports.text.plans import audit_lines

    waivers, levels = waivers_and_levels(find_config(config), waivers)
    waiver_files = WaiverFiles(waivers, write_baseline)
    result = audit_pair(prior, current, digest, waiver_files, o.moment(as_of).date(), levels)
    _announce_baseline(waiver_files)
    if report_json:
        o.write_report(report_json, json.dumps(result.as_json(), indent=2) + "\n")
    o.show(result, as_json, audit_lines(result, verbose=verbose))
    o.exit_on_findings(result.unwaived, strict, fail_on)


def ledger(
    prior: Annotated[Path, typer.Option(metavar="PATH", help=_PLAN_VERSION, readable=False)],
    append_to: Annotated[
        Path | None,
        o.file_option("--append-to", help="Put it at the end of this digest, replacing any other."),
    ] = None,
    digest: Annotated[
        Path | None,
        o.file_option("--digest", help="Also list the claims of this digest, with their ids."),
    ] = None,
) -> None:
    """Write the Prior Signal Ledger of a plan's version, or of a JSON or YAML file."""
    from substrate_pipeline.config import find_config, load_config
    from substrate_pipeline.pipeline.ledger import ledger_markdown, paths_ledger, with_ledger
    from substrate_pipeline.plans.discovery import Choice, is_another_layout
    from substrate_pipeline.plans.reading import read_claims, read_paths, read_version
    from substrate_pipeline.store.atomic import replace_file

    if not digest and prior.is_file() and is_another_layout(prior):
        layout = Choice.of(load_config(find_config(None)).profile).layout
        markdown = paths_ledger(read_paths(prior, layout))
    else:
        signals = read_version(prior).signals
        markdown = ledger_markdown(signals, read_claims(digest) if digest else ())
    if append_to and append_to.suffix.lower() in (".json", ".yaml", ".yml"):
        raise InputError("the ledger goes at the end of the digest, which is Markdown", append_to)
    if append_to:
        replace_file(append_to.resolve(), with_ledger(read_text(append_to), markdown).encode())
        print(printable(f"Wrote the ledger at the end of {append_to}."), file=sys.stderr)
    else:
        print(markdown, end="")


def prove(
    chain: o.ChainFile = None,
    strict: o.Strict = False,
    fail_on: o.FailOn = None,
    as_json: o.Json = False,
) -> None:
    """Check how rules compose, against their Python reference."""
    from substrate_pipeline.chain import proof
    from substrate_pipeline.chain.chain_file import load_chain
    from substrate_pipeline.config import find_config, load_config
    from substrate_pipeline.findings.finding import as_table
    from substrate_pipeline.findings.totals import totals_of
    from substrate_pipeline.findings.waivers import Policy
    from substrate_pipeline.pipeline.levels import levels_of
    from substrate_pipeline.reports.text.calls import proof_lines

    proved = proof.prove(load_chain(chain))
    policy = Policy(levels_of(load_config(find_config(None))))
    result = proved.result(totals_of(policy.applied(as_table(proved.findings))))
    o.show(result, as_json, proof_lines(result))
    o.exit_on_findings(result.unwaived, strict, fail_on)


def print_chain(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="LiteLLM's config.yaml, or a chain.", callback=o.local),
    ],
) -> None:
    """Print a LiteLLM config as the chain that it stands for."""
    from substrate_pipeline.chain.chain_file import as_toml, load_chain

    print(as_toml(load_chain(file)), end="")


def _announce_baseline(files: "WaiverFiles") -> None:
    if files.baseline:
        print(f"Added {counted(files.added, 'waiver')} to {files.baseline}.", file=sys.stderr)
