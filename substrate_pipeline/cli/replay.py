"""The commands that take scenarios from logs, and run the user's code through them."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.cli import options as o
from substrate_pipeline.cli.progress_bar import progress_bar
from substrate_pipeline.reports.formatting import counted, printable

if TYPE_CHECKING:
    from substrate_pipeline.config import Config
    from substrate_pipeline.pipeline.replay import Production


class WithACommand(TyperCommand):
    """Keeps the words after `--` apart from the files before it, in `context.meta`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["command"] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND..."]


def scenarios(
    logs: Annotated[
        list[str], typer.Argument(metavar="LOG", help="Files, folders or globs, local or s3://.")
    ],
    out: Annotated[Path | None, o.file_option("--out", help="Default: standard output.")] = None,
    config: o.ConfigFile = None,
) -> None:
    """Write the sequences of outcomes that requests met, as a file for `replay`."""
    from substrate_pipeline.config import find_config, load_config
    from substrate_pipeline.replay.scenarios import as_file, holds_scenarios

    if out and out.is_file() and out.stat().st_size and not holds_scenarios(out):
        raise InputError("this file holds something other than scenarios; give another name", out)
    found = _production(logs, load_config(find_config(config))).scenarios
    o.write_report(out, as_file(found))
    if out:
        requests = counted(sum(scenario.requests for scenario in found), "request")
        told = f"Wrote {counted(len(found), 'scenario')} for {requests} to {out}."
        print(printable(told), file=sys.stderr)


def replay(
    context: typer.Context,
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="LOG_OR_SCENARIOS", help="Logs, or a file that `scenarios` wrote."),
    ],
    chain: o.ChainFile = None,
    explore: Annotated[
        bool, typer.Option("--explore", help="Add the outcomes that production has not met yet.")
    ] = False,
    only: Annotated[str | None, typer.Option(metavar="ID", help="Replay one scenario.")] = None,
    answer: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What the stand-in's answers say.")
    ] = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0.1, max=86400, help="Stop a run after this.")
    ] = 60,
    jobs: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=256, help="Runs at a time. Default: two a core."),
    ] = None,
    config: o.ConfigFile = None,
    waivers: o.WaiversFile = None,
    strict: o.Strict = False,
    fail_on: o.FailOn = None,
    verbose: o.Verbose = False,
    as_json: o.Json = False,
) -> None:
    """Run your dispatch code, given after `--`, against what production has met."""
    if not (words := context.meta["command"]):
        raise InputError(
            "end with `--` and a command that makes one request, as in -- python ask.py"
        )
    from substrate_pipeline.config import find_config, load_config
    from substrate_pipeline.findings.baseline import WaiverFiles
    from substrate_pipeline.pipeline.replay import replay as replay_command
    from substrate_pipeline.replay.runs import Command
    from substrate_pipeline.reports.text.replay import replay_lines

    settings = load_config(find_config(config))
    given = {"--chain": chain, "--config": config, "--answer": answer}
    given |= {"--timeout": None if timeout == 60 else f"{timeout:g}"}
    same = [str(word) for pair in given.items() if pair[1] is not None for word in pair]
    result = replay_command(
        _production(inputs, settings),
        Command(tuple(words), None, timeout, answer, jobs),
        settings,
        o.moment(None),
        WaiverFiles(waivers or settings.waivers),
        chain_file=chain,
        explore=explore,
        only=only,
        repeat=lambda it: shlex.join(
            ["substrate", "replay", *inputs, *same, "--only", it, "--", *words]
        ),
    )
    o.show(result, as_json, replay_lines(result, verbose=verbose))
    o.exit_on_findings(result.unwaived, strict, fail_on)


def _production(inputs: list[str], config: "Config") -> "Production":
    from substrate_pipeline.pipeline.replay import production_of

    with progress_bar():
        production = production_of(inputs, config, o.moment(None))
    if rejected := production.rejected_lines:
        told = f"Left out {counted(rejected, 'line')} that could not be read; `verify` says why."
        print(told, file=sys.stderr)
    return production
