"""The commands of `substrate`, and how an error in one reaches the user."""

import sys
from typing import Annotated

import typer

from substrate_pipeline.base.errors import InputError, StoreError, describe_error
from substrate_pipeline.cli import checks, compare, pipeline, replay
from substrate_pipeline.reports.formatting import printable

app = typer.Typer(
    help="Audit a system with an LLM in the middle, from the files it already writes.",
    epilog="Exit status: 0 it ran; 1 a finding reached --fail-on; 2 bad usage or unreadable input.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(checks.verify, checks.audit, compare.compare, pipeline.init, pipeline.run, pipeline.ui),
    *(pipeline.worker, pipeline.findings, pipeline.why, pipeline.report, pipeline.baseline),
    *(pipeline.check_store, pipeline.hand_over, checks.prove, checks.print_chain, checks.ledger),
    replay.scenarios,
):
    app.command()(command)
app.command(cls=replay.WithACommand)(replay.replay)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"substrate {version('substrate-pipeline')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the release and exit.")
    ] = False,
) -> None:
    pass


def run_command() -> None:
    """Run the command that the program's arguments name."""
    try:
        app(prog_name="substrate")
    except (InputError, StoreError, OSError) as error:
        print(f"substrate: {printable(describe_error(error))}", file=sys.stderr)
        sys.exit(2)
