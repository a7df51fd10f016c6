"""The files of a plan's versions, read once, so that all later steps see the same content."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandera.polars as pa
import polars as pl

from substrate_pipeline.errors import InputError
from substrate_pipeline.files import read_text
from substrate_pipeline.plans.discovery import BOUNDS, DIGEST, PARAMETERS, PLAN_FILES, SIMULATION
from substrate_pipeline.plans.documents import (
    parse_bounds,
    parse_digest,
    parse_parameters,
    parse_simulation,
)
from substrate_pipeline.tables import Table, holds

NOT_EMPTY = {"min_value": 1}

_PARSERS: dict[str, Callable[[str, object], Any]] = {
    PARAMETERS: parse_parameters,
    SIMULATION: parse_simulation,
    BOUNDS: parse_bounds,
    DIGEST: parse_digest,
}


class VersionTable(Table):
    """The columns that place a row in one version of one plan."""

    plan: str = pa.Field(str_length=NOT_EMPTY, description="The name of the plan's folder.")
    version: str = pa.Field(str_length=NOT_EMPTY, description="The name of the version's folder.")


class PlanFiles(VersionTable):
    """One row per version of a plan and file of that version."""

    name: str = pa.Field(isin=PLAN_FILES, description="Which of a plan's files this is.")
    file: str = pa.Field(str_length=NOT_EMPTY, description="The path that it was read from.")
    digest: str = pa.Field(
        str_matches=r"^[0-9a-f]{64}$",
        description="SHA-256 of the text without BOM or CR, or of the problem if there is no text.",
    )
    content: str = pa.Field(nullable=True, description="The text, unless there is a problem.")
    problem: str = pa.Field(nullable=True, description="Why the file cannot be used.")
    problem_line: int = pa.Field(nullable=True, ge=1, description="The line of that problem.")

    class Config:
        unique = ("plan", "version", "name")

    @pa.dataframe_check
    @classmethod
    def has_content_or_a_problem(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return holds(data, pl.col("content").is_null() != pl.col("problem").is_null())


def read_plan_files(plan: str, folders: list[Path]) -> pl.DataFrame:
    """Every version's files. One that cannot be used has a `problem` in place of its content."""
    return PlanFiles.of(
        read_plan_file(plan, folder.parent.name, name, path)
        for folder in folders
        for name, path in files_at(folder).items()
    )


def files_at(path: Path) -> dict[str, Path]:
    """A `parameters.json` alone, or a folder's `parameters.json` and the siblings that it has."""
    if not os.path.isdir(path):  # noqa: PTH112 - `Path.is_dir` raises where access is denied.
        return {PARAMETERS: path}
    present = [name for name in PLAN_FILES if name == PARAMETERS or os.path.lexists(path / name)]
    return {name: path / name for name in present}


def read_plan_file(plan: str, version: str, name: str, path: Path) -> dict[str, Any]:
    file = os.fsencode(path).decode(errors="replace")
    row: dict[str, Any] = {"plan": plan, "version": version, "name": name, "file": file}
    text = None
    try:
        text = read_text(path)
        _PARSERS[name](text, path)
        row["content"] = text
    except InputError as error:
        row |= {"problem": error.problem, "problem_line": error.line}
    fingerprinted = row["problem"] if text is None else text
    return row | {"digest": hashlib.sha256(fingerprinted.encode()).hexdigest()}


def documents(files: pl.DataFrame, name: str) -> dict[tuple[str, str], Any]:
    """The parsed content of each readable file called `name`, by plan and version."""
    readable = files.filter(pl.col("name") == name, pl.col("problem").is_null())
    rows = readable.select("plan", "version", "content", "file").rows()
    return {(plan, version): _PARSERS[name](text, file) for plan, version, text, file in rows}


def problems(files: pl.DataFrame) -> dict[str, InputError]:
    """What is wrong with the files of one version, by file name."""
    rows = files.drop_nulls("problem").select("name", "problem", "file", "problem_line").rows()
    return {name: InputError(problem, file, line) for name, problem, file, line in rows}
