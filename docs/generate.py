"""Writes the pages of `docs/reference/` from the code: `python -m docs.generate`."""

import ast
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date, datetime
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import polars as pl
import typer
from pydantic.fields import FieldInfo

from substrate_pipeline import config
from substrate_pipeline.base.records import Record
from substrate_pipeline.base.settings import Settings
from substrate_pipeline.calls import formats as built_in_formats
from substrate_pipeline.calls.contracts import ModelContract
from substrate_pipeline.calls.fields import LOGGED, STORED
from substrate_pipeline.calls.prices import Price
from substrate_pipeline.catalog import all_rules
from substrate_pipeline.chain.fields import FIELDS, OWN_FIELDS, WRITABLE
from substrate_pipeline.chain.rules import built_ins
from substrate_pipeline.chain.rules.base import ChainRule
from substrate_pipeline.chain.rules.sql import FUNCTIONS
from substrate_pipeline.chain.verdict_table import DOUBT_MEANINGS, OUTCOME_MEANINGS
from substrate_pipeline.cli.commands import app
from substrate_pipeline.comparing.layout import Layout
from substrate_pipeline.findings.waivers import Waiver
from substrate_pipeline.pipeline.lanes import GRAPHS
from substrate_pipeline.pipeline.report import AuditReport
from substrate_pipeline.results.calls import ProofResult, VerifyResult
from substrate_pipeline.results.comparison import CompareResult
from substrate_pipeline.results.history import OpenFindings, WhyResult
from substrate_pipeline.results.plans import AuditResult
from substrate_pipeline.results.replay import ReplayResult
from substrate_pipeline.results.verdicts import RunResult
from substrate_pipeline.store.store import FORMAT
from substrate_pipeline.symptoms.own_checks import OwnCheck

_MARK = "<!-- Written by `python -m docs.generate`. Edit the code, not this page. -->"
_SECTIONS: dict[str, type[Settings]] = {
    "Top level": config.Config,
    "`[sources.NAME]`": config.Source,
    "`[formats.NAME]`": built_in_formats.Format,
    "`[[contracts]]`": ModelContract,
    "`[[checks]]`": OwnCheck,
    "`[[prices]]`": Price,
    "`[schedule]`": config.Schedule,
    "`[webhook]`": config.Webhook,
    "`[cluster]`": config.Cluster,
    "A profile": Layout,
    "`[[waiver]]`, in the waivers file": Waiver,
}
_JSON_TYPES: dict[object, str] = {
    int: "number",
    float: "number",
    str: "text",
    bool: "true or false",
    type(None): "null",
    date: "date",
    datetime: "time",
}
_FORMAT_FOLDERS = {
    "providers": "Providers' responses and streams",
    "tools": "Gateways, tracers, frameworks and agents",
    "other": "Flat rows, and rows that are passed over",
}


def commands() -> Iterator[str]:
    yield "# Commands"
    yield str(app.info.epilog)
    group: Any = typer.main.get_command(app)
    for name, command in group.commands.items():
        yield f"## `substrate {name}`"
        yield command.help
        shown = (it for it in command.params if not getattr(it, "hidden", False))
        rows = [(_names(it.opts), getattr(it, "help", None) or "") for it in shown]
        yield _table(("Option", "Meaning"), rows)


def findings() -> Iterator[str]:
    yield "# Findings"
    for lane in ("reading", "contract", "symptoms", "chain", "replay", "plans"):
        rules = [rule for rule in all_rules().values() if rule.lane == lane]
        rules.sort(key=lambda rule: rule.severity)
        yield f"## {lane.title()}"
        rows = [
            (f"`{it.name}`", it.severity, f"{it.meaning} {it.details}".strip(), it.advice)
            for it in rules
        ]
        yield _table(("Rule", "Severity", "Meaning", "What to do"), rows)


def tables() -> Iterator[str]:
    yield "# Tables"
    yield (
        "Each table is plain Parquet at `STORE/<name>/**/*.parquet`, and is the Dagster asset of "
        "that name. Every row also has a `source` or a `plan` column. A `?` marks a column that "
        f"may be null, and times are UTC. This is store format {FORMAT}. A later release may add "
        "columns and tables, and may change the names of files and all that is in `STORE/state`."
    )
    parents = {
        step.table: [parent.name for parent in graph.parents[step]]
        for graph in GRAPHS.values()
        for step in graph.declared
    } | {AuditReport: [graph.verdict_step.name for graph in GRAPHS.values()]}
    seen: dict[tuple[str, ...], str] = {}
    for table, made_from in parents.items():
        yield f"## `{(name := table.table_name())}`"
        yield inspect.cleandoc(table.__doc__ or "")
        yield f"It is made from {_names(made_from) or 'your files'}."
        if (twin := seen.setdefault(tuple(table.dtypes()), name)) != name:
            yield f"Its columns are those of `{twin}`."
            continue
        rows = [
            (f"`{key}`", _type(table.dtypes()[key]) + "?" * column.nullable, column.description)
            for key, column in table.to_schema().columns.items()
        ]
        yield _table(("Column", "Type", "Meaning"), rows)


def settings() -> Iterator[str]:
    yield "# Settings"
    yield (
        "These are the keys of `substrate.toml`. Paths are relative to that file. Keys may be in "
        "any letter case, and an unknown key is refused."
    )
    for heading, model in _SECTIONS.items():
        yield f"## {heading}"
        rows = [(f"`{key}`", _default(f), f.description) for key, f in model.model_fields.items()]
        yield _table(("Key", "Default", "Meaning"), rows)


def log_formats() -> Iterator[str]:
    yield "# Log formats"
    yield "Each name links to the file that lists the format's keys."
    package = Path(built_in_formats.__file__).parent
    for folder, heading in _FORMAT_FOLDERS.items():
        yield f"## {heading}"
        yield ", ".join(
            f"[`{file.stem}`](../../{file.relative_to(package.parents[2])})"
            for file in sorted((package / folder).glob("*.toml"))
        )
    yield "## Fields"
    yield "A format can map these fields. The last column says where `call_fixtures` keeps each."
    rows = [(f"`{it.key}`", it.logged, f"`{it.name}`" * bool(it.stored)) for it in LOGGED.values()]
    yield _table(("Field", "Meaning", "Column"), rows)


def chains() -> Iterator[str]:
    yield "# Chains"
    yield "## Built-in rules"
    yield "Settings in parentheses are optional."
    yield _table(("Rule", "Side", "Does", "Settings"), map(_rule_row, built_ins().values()))
    yield "Every rule also takes these:"
    yield _meanings("Setting", {n: it.description for n, it in ChainRule.model_fields.items()})
    yield "## Expressions"
    yield (
        f"`before` rules write {_names(WRITABLE['before'])}, and `after` rules write "
        f"{_names(WRITABLE['after'])}. An expression can read these fields:"
    )
    rows = [
        (
            f"`{name}`",
            OWN_FIELDS.get(name) or STORED[name].stored,
            _names(field.kind.allowed or ()),
            "Any" if field.stage == "request" else "`after`",
        )
        for name, field in FIELDS.items()
    ]
    yield _table(("Field", "Meaning", "Values", "Rules"), rows)
    yield f"The functions are {_names(sorted(FUNCTIONS))}."
    yield "## What production did"
    yield _meanings("Outcome", OUTCOME_MEANINGS)
    yield _meanings("Reason", DOUBT_MEANINGS)


def json() -> Iterator[str]:
    yield "# JSON"
    yield "With `--json`, a command prints one object. A `?` marks a key that may be left out."
    printed = VerifyResult, ReplayResult, AuditResult, CompareResult, RunResult
    models: list[type[Record]] = [*printed, OpenFindings, WhyResult, ProofResult]
    for model in models:
        yield f"## {model.__name__}"
        yield inspect.cleandoc(model.__doc__ or "")
        told, rows = _field_docstrings(model), []
        for name, field in model.model_fields.items():
            if not field.exclude:
                holds = _json_type(field.annotation, models)
                key = f"`{field.alias or name}`" + "?" * (not field.is_required())
                rows.append((key, holds, told.get(name, "")))
        yield _table(("Key", "Holds", "Meaning"), rows)


PAGES: dict[Path, Callable[[], Iterator[str]]] = {
    Path(__file__).parent / "reference" / f"{page.__name__.replace('_', '-')}.md": page
    for page in (commands, findings, settings, log_formats, chains, tables, json)
}


def current_text(page: Path) -> str:
    return "\n\n".join([_MARK, *PAGES[page]()]) + "\n"


def _table(headings: tuple[str, ...], rows: Iterable[tuple[object, ...]]) -> str:
    cells = ([str(cell).replace("|", r"\|") for cell in row] for row in (headings, *rows))
    lines = [f"| {' | '.join(row)} |" for row in cells]
    return "\n".join([lines[0], "|" + "---|" * len(headings), *lines[1:]])


def _meanings(heading: str, meanings: Mapping[str, object]) -> str:
    return _table((heading, "Meaning"), ((f"`{name}`", it) for name, it in meanings.items()))


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _rule_row(rule: Any) -> tuple[object, ...]:
    side = "before" if rule(name="x", **rule.example).writes & {*WRITABLE["before"]} else "after"
    own = [
        (f"`{name}`" if field.is_required() else f"(`{name}`)") + f": {field.description}"
        for name, field in rule.model_fields.items()
        if name not in ChainRule.model_fields
    ]
    return f"`{rule.kind}`", side, rule.__doc__, "<br>".join(own) or "None."


def _field_docstrings(model: type[Record]) -> dict[str, str]:
    told = {}
    for base in (it for it in reversed(model.__mro__) if issubclass(it, Record)):
        [definition] = ast.parse(inspect.getsource(base)).body
        for statement in pairwise(getattr(definition, "body", [])):
            match statement:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    told[name] = " ".join(text.split())
    return told


def _json_type(kind: Any, models: list[type[Record]]) -> str:
    """Describe a field's type, and add to `models` any record that it holds."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return " or ".join(f"`{value}`" for value in parts)
    if origin is Annotated:
        return _json_type(parts[0], models)
    if origin in (list, dict):
        return f"{'list' if origin is list else 'object'} of {_json_type(parts[-1], models)}"
    if origin:
        return " or ".join(_json_type(part, models) for part in parts)
    if not (isinstance(kind, type) and issubclass(kind, Record)):
        return _JSON_TYPES.get(kind, "any value")
    if kind not in models:
        models.append(kind)
    return f"[{kind.__name__}](#{kind.__name__.lower()})"


def _type(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.Enum):
        return " or ".join(f"`{value}`" for value in dtype.categories)
    return dtype.base_type().__name__


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.default
    if field.default_factory or value is None or isinstance(value, tuple):
        return ""
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(current_text(path), encoding="utf-8")
