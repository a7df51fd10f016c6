"""A table in the nightly run, where each field is a signal.

No cell may be stored, so versions are compared as they are read. In place of a table's text,
`plan_files` gets its counts and hashes, and how it differs from the versions before it.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import lru_cache

import polars as pl
import pydantic

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.hashes import hash_of
from substrate_pipeline.base.records import Record
from substrate_pipeline.comparing.chance import FALSE_ALARM_RATE, PairedCounts
from substrate_pipeline.comparing.document import ROOT
from substrate_pipeline.comparing.files import MISSING, File, VersionFiles
from substrate_pipeline.comparing.layout import Layout
from substrate_pipeline.comparing.profile import ALL_UNREAD, Compared
from substrate_pipeline.comparing.tables import TableProfile, runs_by_profile
from substrate_pipeline.comparing.trees import Target
from substrate_pipeline.findings.finding import Finding
from substrate_pipeline.findings.unreadable import unreadable
from substrate_pipeline.plans.model import Signal
from substrate_pipeline.plans.tables import PlanFiles
from substrate_pipeline.plans.versions import Version
from substrate_pipeline.results.plans import SignalDetail
from substrate_pipeline.tabular.cells import is_filled
from substrate_pipeline.tabular.comparison import Options, compare_tables
from substrate_pipeline.tabular.reading import opened, read_table
from substrate_pipeline.tabular.rules import FIELD_CHANGED, FIELD_LOST, ROWS_MISSING
from substrate_pipeline.tabular.table import Column, Table

# An open finding is judged again against its own prior version, which is among the last few.
_PRIORS_OF_THE_NEWEST = 5


class StoredField(Record):
    """One field of one version."""

    filled: int
    hash: str
    """Of all its cells, in their order."""


class StoredTable(Record):
    """What `plan_files` holds of one version of a table."""

    id: str = ""
    """A hash of the table and of the files beside it."""
    rows: int = 0
    fields: dict[str, StoredField] = pydantic.Field({})
    against: dict[str, Compared] = pydantic.Field({})
    """Its comparison with some earlier versions, by their `id`."""

    @classmethod
    def of(cls, version: VersionFiles, profile: TableProfile) -> "StoredTable":
        """Return the record in a version's files."""
        # A release that knew no tables may have stored such a file as a document.
        with suppress(pydantic.ValidationError):
            return cls.model_validate_json(version.text(profile.main_file))
        return cls()

    def signals(self) -> Iterator[Signal]:
        """Yield each field, with the number of its filled rows as its value."""
        for name, it in sorted(self.fields.items()):
            notes = f"Of {self.rows:,} rows. The hash of its cells is {it.hash}."
            yield Signal(name, ROOT, value=it.filled, unit="filled rows", notes=notes)

    def compared_with(self, old: "StoredTable", file: str) -> Compared:
        """Return the comparison that was made, or else one of the counts alone."""
        if old.id in self.against:
            return self.against[old.id]
        notes = ["single rows (the earlier version is gone, and only its counts were kept)"]
        return Compared(TableProfile.name, list(self._by_counts(old, file)), notes)

    def fates(self, old: "StoredTable", compared: Compared) -> Iterator[SignalDetail]:
        """Yield what became of each old field."""
        changes = compared.table.fields if compared.table else {}
        for name, was in old.fields.items():
            change, now = changes.get(name), self.fields.get(name)
            fate, successors = "kept", [name]
            evidence = f"changed in {change.changed:,} rows" if change else "unchanged"
            if change and change.new_name:
                fate, successors, evidence = "renamed", [change.new_name], "it has the same values"
            elif now is None and not (change and not change.patterns):
                fate, successors, evidence = "lost", [], "no row has it"
            elif not compared.table and now != was:
                fate, evidence = "reworked", "its cells differ, and could not be paired"
            yield SignalDetail(
                prior_name=name,
                prior_kind="id",
                prior_section=ROOT,
                status="preserved_by_id" if fate == "kept" else "absent_unexplained",
                fate=fate,
                successors=successors,
                evidence=evidence,
            )

    def _by_counts(self, old: "StoredTable", file: str) -> Iterator[Finding]:
        if self.rows < old.rows:
            message = f"the table has {self.rows:,} rows, and had {old.rows:,}"
            yield ROWS_MISSING.finding(ROOT, message, file=file, cause=message)
        for name, was in old.fields.items():
            now = self.fields.get(name, StoredField(filled=0, hash=""))
            gaps = PairedCounts.of_two(self.rows - now.filled, old.rows - was.filled)
            is_thinner = not now.filled or gaps.p_value <= FALSE_ALARM_RATE / len(old.fields)
            if is_thinner and now.filled < was.filled:
                message = f"`{name}` has a value in {now.filled:,} rows, and had {was.filled:,}"
                yield FIELD_LOST.finding(name, message, file=file, after="emptied", cause=message)
            elif now != was:
                cause = "the earlier version is gone, so rows that differ could not be paired"
                message = f"`{name}` differs, and {cause}"
                yield FIELD_CHANGED.finding(
                    name, message, severity="warning", file=file, cause=cause
                )


def table_files(
    plan: str, versions: Sequence[Version], layout: Layout, *, compares: bool = True
) -> pl.DataFrame:
    """Return a table's rows of `PlanFiles`. Without `compares`, only their hashes are of use."""
    read = lru_cache(maxsize=4)(lambda target: read_table(target, layout))

    def compared(old: Target, new: Target) -> Compared:
        runs = runs_by_profile(old, new, layout)
        try:
            noise, truth = [*map(read, runs.noise)], runs.truth and read(runs.truth)
            options = Options(layout=layout, is_private=True)
            return compare_tables(read(old), read(new), noise, truth, options)
        except InputError as error:
            return Compared(TableProfile.name, [unreadable(error, plan)], [ALL_UNREAD])

    files: dict[str, list[File]] = {}
    readable: list[tuple[str, Target, StoredTable]] = []
    for tree, item in versions:
        main, *beside = (_file(name, Target(tree, it)) for name, it in item.paths_in(tree).items())
        files[tree.version], target = [main, *beside], Target(tree, item.main)
        if main.problem or not compares:
            continue
        try:
            stored = _counted(read(target), hash_of([it.digest for it in (main, *beside)]))
        except InputError as error:
            files[tree.version][0] = _with_problem(main, error)
            continue
        stored.against.update({it.id: compared(old, target) for _, old, it in readable[-1:]})
        readable.append((tree.version, target, stored))
    for _, old, prior in readable[-1 - _PRIORS_OF_THE_NEWEST : -2]:
        _, target, stored = readable[-1]
        if prior.id not in stored.against:
            stored.against[prior.id] = compared(old, target)
    for version, _, stored in readable:
        content = stored.model_dump_json(exclude_unset=True)
        files[version][0] = replace(files[version][0], content=content)
    return PlanFiles.of(
        {"plan": plan, "version": version, **asdict(it)}
        for version in files
        for it in files[version]
    )


def _file(name: str, target: Target) -> File:
    """Return the record of a file, with the hash of its bytes and none of its content."""
    file = File(name, target.tree.path(target.file or ""), "", content="{}")
    try:
        if not target.tree.has(target.file or ""):
            raise InputError(MISSING)
        with opened(target) as stream:
            digest = hashlib.sha256()
            while block := stream.read(2**20):
                digest.update(block)
    except InputError as error:
        file = _with_problem(file, error)
        digest = hashlib.sha256(error.problem.encode())
    return replace(file, digest=digest.hexdigest())


def _with_problem(file: File, error: InputError) -> File:
    return replace(file, content=None, problem=error.problem, problem_line=error.line)


def _counted(table: Table, id_: str) -> StoredTable:
    fields = {name: _field(column) for name, column in table.columns.items()}
    return StoredTable(id=id_, rows=table.height, fields=fields, against={})


def _field(column: Column) -> StoredField:
    cells = column.values.cast(pl.String).fill_null("").str.join("\0").item()
    return StoredField(filled=int(is_filled(column.values).sum()), hash=hash_of(cells))
