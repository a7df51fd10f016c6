"""Rewrites the reference part of four pages from the code: `python -m docs.generate`."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import polars as pl
from pydantic.fields import FieldInfo

from substrate_pipeline import config
from substrate_pipeline.calls.contracts import ModelContract
from substrate_pipeline.calls.fields import LOGGED
from substrate_pipeline.calls.formats import Format
from substrate_pipeline.calls.prices import Price
from substrate_pipeline.catalog import all_rules
from substrate_pipeline.findings.waivers import Waiver
from substrate_pipeline.pipeline.lanes import GRAPHS
from substrate_pipeline.pipeline.report import AuditReport
from substrate_pipeline.plans.documents.layout import Layout
from substrate_pipeline.settings import Settings
from substrate_pipeline.symptoms.own_checks import OwnCheck

MARK = "<!-- The rest of this page is written by `python -m docs.generate`. -->"
_SECTIONS: dict[str, type[Settings]] = {
    "Top level": config.Config,
    "`[sources.NAME]`": config.Source,
    "`[formats.NAME]`": Format,
    "`[[contracts]]`": ModelContract,
    "`[[checks]]`": OwnCheck,
    "`[[prices]]`": Price,
    "`[schedule]`": config.Schedule,
    "`[webhook]`": config.Webhook,
    "`[cluster]`": config.Cluster,
    "A profile": Layout,
    "`[[waiver]]`, in the waivers file": Waiver,
}


def findings() -> Iterator[str]:
    for lane in ("reading", "contract", "symptoms", "chain", "plans"):
        rules = [rule for rule in all_rules().values() if rule.lane == lane]
        rules.sort(key=lambda rule: rule.severity)
        yield f"## {lane.title()}"
        rows = [(f"`{rule.name}`", rule.severity, rule.meaning, rule.advice) for rule in rules]
        yield _table(("Rule", "Severity", "Meaning", "What to do"), rows)


def tables() -> Iterator[str]:
    seen: dict[tuple[str, ...], str] = {}
    for table in (
        *(step.table for graph in GRAPHS.values() for step in graph.declared),
        AuditReport,
    ):
        name = table.table_name()
        yield f"## `{name}`"
        yield inspect.cleandoc(table.__doc__ or "")
        if (twin := seen.setdefault(tuple(table.dtypes()), name)) != name:
            yield f"Its columns are those of `{twin}`."
            continue
        rows = [
            (f"`{key}`", _type(table.dtypes()[key]) + "?" * column.nullable, column.description)
            for key, column in table.to_schema().columns.items()
        ]
        yield _table(("Column", "Type", "Meaning"), rows)


def configuration() -> Iterator[str]:
    for heading, model in _SECTIONS.items():
        yield f"## {heading}"
        rows = [(f"`{key}`", _default(f), f.description) for key, f in model.model_fields.items()]
        yield _table(("Key", "Default", "Meaning"), rows)


def log_formats() -> Iterator[str]:
    rows = [
        (
            f"`{field.key}`",
            field.logged,
            f"`{field.name}`" if field.stored else "",
            {"request": "Any", "response": "`after`", None: ""}[field.in_rules],
        )
        for field in LOGGED.values()
    ]
    yield _table(("Field", "Meaning", "Column", "Rules"), rows)


PAGES: dict[Path, Callable[[], Iterator[str]]] = {
    Path(__file__).with_name(f"{part.__name__.replace('_', '-')}.md"): part
    for part in (findings, tables, configuration, log_formats)
}


def current_text(page: Path) -> str:
    written = page.read_text(encoding="utf-8").partition(MARK)[0]
    return written + "\n\n".join([MARK, *PAGES[page]()]) + "\n"


def _table(headings: tuple[str, ...], rows: Iterable[tuple[object, ...]]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(headings), *lines[1:]])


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
