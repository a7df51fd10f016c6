"""What is open for a plan, and what shows that one of its findings was repaired.

Versions are deleted, edited and inserted, so the latest pair alone cannot show a repair. The store
keeps the version that each open finding was raised against, and the newest is audited against that.
"""

from collections.abc import Container
from dataclasses import replace
from functools import cached_property
from posixpath import basename
from typing import NamedTuple

import polars as pl

from substrate_pipeline.base.hashes import hash_of
from substrate_pipeline.comparing.document import overlap
from substrate_pipeline.comparing.files import natural_order
from substrate_pipeline.comparing.layout import Layout
from substrate_pipeline.comparing.rules import FILE_MISSING
from substrate_pipeline.comparing.secrets import SEALED_APART, sealed_apart
from substrate_pipeline.findings.finding import as_table, known_rule
from substrate_pipeline.findings.levels import Levels, leveled
from substrate_pipeline.findings.unreadable import UNREADABLE_INPUT
from substrate_pipeline.pipeline.endings import REPAIRED
from substrate_pipeline.pipeline.history import NOT_CHECKED, SUPERSEDED
from substrate_pipeline.pipeline.plan.audits import PlanAudit, audit_table
from substrate_pipeline.pipeline.plan.steps import Audits
from substrate_pipeline.pipeline.steps import need
from substrate_pipeline.plans.tables import PlanFiles
from substrate_pipeline.plans.versions import profile_of
from substrate_pipeline.store.products import Readable, WorkTable

_PRIOR, _NEWEST, _REACHED = "1", "2", "reached"
_STANDS = "stands"
_UNUSABLE = (UNREADABLE_INPUT.name, FILE_MISSING.name)
BASES = WorkTable("bases", {"basis": pl.String, "is_prior": pl.Boolean, **PlanFiles.dtypes()})
"""What each open finding was judged against, which is called its basis.

A basis has the files of the prior version, and only the names and hashes of the finding's own
version. The basis `_REACHED` has the files of the newest version that could be read.
"""


class Reached(NamedTuple):
    """The newest version that a verdict could read, and a hash of its files."""

    version: str
    digest: str | None


class Versions:
    """A plan's versions as they are now, beside those of its last verdict."""

    def __init__(
        self, place: Readable, layout: Layout, known: list[str], reached: Reached | None
    ) -> None:
        self._known, self._last = known, reached
        files, self._signals = place.read(PlanFiles), need(place, Audits).signal_map
        self._profile = profile_of(files, layout)
        self._files = {version: rows for (version,), rows in files.group_by("version")}
        self._names = sorted(self._files, key=natural_order)
        self._digests = {version: _digest(rows) for version, rows in self._files.items()}
        usable = set(files.filter(name=self._profile.main_file).drop_nulls("content")["version"])
        self._readable = [version for version in self._names if version in usable]
        self._stored = place.read(BASES)
        self._audits: dict[object, PlanAudit] = {}

    @property
    def reached(self) -> Reached | None:
        """The newest readable version, or the last verdict's if that has since become unusable."""
        if self._has_broken or not self._readable:
            return self._last
        return Reached(self._readable[-1], self._digests[self._readable[-1]])

    def raised(self, findings: pl.DataFrame, levels: Levels) -> pl.DataFrame:
        """Return those of all versions' findings that are open, each with its `basis`.

        These are the latest pair's findings, and the unrepaired errors of any other version that
        has arrived since the last verdict.
        """
        latest = self._names
        if self._has_broken and self._readable:
            # A version that broke does not reopen the findings of the one before it.
            latest = _after(self._readable[-1], self._names)
        elif len(self._readable) > 1:
            latest = self._names[self._names.index(self._readable[-1]) :]
        version = pl.col("version")
        findings = findings.filter(version.is_in([*latest, *self._arrivals]))
        keys = {name: self._basis(name)["basis"][0] for name in set(findings["version"])}
        findings = findings.with_columns(
            basis=version.replace_strict(keys, default=None, return_dtype=pl.String)
        )
        unseen = leveled(findings, levels).filter(~version.is_in(latest), severity="error")
        unseen = unseen.filter(self._shown(unseen).fill_null(_STANDS) == _STANDS)
        raised = findings.filter(version.is_in(latest))
        for more in (unseen, self._since_a_pruned_version(levels)):
            more = more.join(raised, on=["rule", "subject"], how="anti", maintain_order="left")
            raised = pl.concat([raised, more])
        return raised

    def evidence(self, gone: pl.DataFrame) -> pl.Series:
        """Return how each finding ended. A new version supersedes those that it does not repair."""
        unrepaired = dict.fromkeys((_STANDS, NOT_CHECKED), SUPERSEDED)
        return self._shown(gone).replace(unrepaired if self._arrivals else {_STANDS: None})

    def bases(self, findings: pl.DataFrame) -> pl.DataFrame:
        """Return the rows of `BASES` that these findings, and the next version, need."""
        found = (self._rows(*it) for it in findings.select("basis", "version").unique().rows())
        reached = self._stored.filter(basis=_REACHED)
        if self._readable and not self._has_broken:
            reached = self._files[self._readable[-1]].with_columns(
                basis=pl.lit(_REACHED), is_prior=True
            )
        rows = pl.concat([reached.select(BASES.dtypes().names()), *found])
        return rows.unique().sort("basis", "is_prior", "name", "version", "file")

    def _since_a_pruned_version(self, levels: Levels) -> pl.DataFrame:
        """Audit what has arrived against the last verdict's newest version, if that one is gone."""
        found, key = [], None
        pruned = self._stored.filter(basis=_REACHED).select(PlanFiles.dtypes().names())
        is_gone = self._last is not None and self._last.version not in self._readable
        if self._arrivals and is_gone and pruned.height:
            newest = self._readable[-1]
            self._stored = pl.concat([self._stored, basis := self._basis(newest, pruned)])
            key = basis["basis"][0]
            # Whether a secret has changed cannot be known without the old file.
            found = [
                replace(it, version=newest)
                for it in self._audit(basis).findings
                if it.severity == "error" or SEALED_APART not in str(it.before)
            ]
        findings = leveled(as_table(found), levels).with_columns(basis=pl.lit(key, pl.String))
        return findings if len(self._arrivals) == 1 else findings.filter(severity="error")

    @cached_property
    def _arrivals(self) -> list[str]:
        """The readable versions after the last verdict's newest, which may have been renamed."""
        if self._last is None:
            return self._readable if self._known else []
        last, digest = self._last
        later = _after(last, self._readable)
        unknown = [name for name in self._readable if name in later or name not in self._known]
        renamed = [name for name in unknown if self._digests[name] == digest]
        return _after(renamed[0], unknown) if renamed and last not in self._names else later

    @property
    def _has_broken(self) -> bool:
        """Whether the last verdict's newest version, and each later one, is unusable or gone."""
        if self._last is None or self._arrivals or self._names[-1] in self._readable:
            return False
        return self._last.version not in self._readable

    def _basis(self, version: str, prior: pl.DataFrame | None = None) -> pl.DataFrame:
        """Return the rows of `BASES` for a finding that this version has now."""
        before = [self._files[it] for it in _before(version, self._readable)[-1:]]
        own = self._files[version].with_columns(is_prior=False, content=pl.lit(None, pl.String))
        priors = (it.with_columns(is_prior=True) for it in (before if prior is None else [prior]))
        rows = pl.concat([*priors, own])
        key = hash_of(rows.select("is_prior", "name", "digest").sort(pl.all()).rows())
        return rows.with_columns(basis=pl.lit(key)).select(BASES.dtypes().names())

    def _rows(self, basis: str | None, version: str | None) -> pl.DataFrame:
        """Return what a finding was judged against, or no rows if that cannot be known."""
        if basis and (stored := self._stored.filter(basis=basis)).height:
            return stored
        if version is None or version not in self._files:
            return BASES.of()
        now = self._basis(version)
        # An older store kept no basis, so the prior version must at least be the one that it knew.
        is_as_known = _before(version, self._known)[-1:] == _before(version, self._names)[-1:]
        return now if now["basis"][0] == basis or (basis is None and is_as_known) else BASES.of()

    def _shown(self, findings: pl.DataFrame) -> pl.Series:
        """Return `REPAIRED`, `NOT_CHECKED` or `_STANDS` for each, or null if a file is missing."""
        bases = {it: self._rows(*it) for it in findings.select("basis", "version").unique().rows()}
        rows = findings.select("rule", "subject", "file", "basis", "version").rows()
        shown = [
            self._shown_of(rule, about, file, bases[it, at]) for rule, about, file, it, at in rows
        ]
        return pl.Series(shown, dtype=pl.String)

    def _shown_of(
        self, rule: str, subject: str, file: str | None, basis: pl.DataFrame
    ) -> str | None:
        if not (self._arrivals or self._names[-1] in self._readable):
            # The newest version is unusable, and raises that as a finding of its own.
            return SUPERSEDED if rule in _UNUSABLE else None
        if basis.is_empty():
            return _STANDS
        had = basis.filter(pl.col("problem").is_null(), is_prior=False)["name"]
        lacking = set(had) - set(self._files[self._readable[-1]].drop_nulls("content")["name"])
        # An error rests on the file that shows it. A warning may rest on any, such as the ranges.
        if (known := known_rule(rule)) and known.severity == "error":
            if basename(file or "").rpartition(":")[2] in lacking:
                return None
        elif lacking:
            return _STANDS
        if (key := basis["basis"][0]) not in self._audits:
            self._audits[key] = self._audit(basis)
        return _shown_by(self._audits[key], rule, subject, self._signals)

    def _audit(self, basis: pl.DataFrame) -> PlanAudit:
        """Audit the newest readable version against a basis."""
        newest = self._files[self._readable[-1]]
        prior = basis.filter("is_prior").select(newest.columns)
        # A version that is still there has the same seals as the newest. A stored one may not.
        digest = _digest(prior)
        present = (self._files[name] for name in self._names if self._digests[name] == digest)
        prior = next(present, prior.with_columns(sealed_apart(pl.col("content"))))
        sides = (
            prior.with_columns(version=pl.lit(_PRIOR)),
            newest.with_columns(version=pl.lit(_NEWEST)),
        )
        return audit_table(pl.concat(sides), profile=self._profile)


def _shown_by(audit: PlanAudit, rule: str, subject: str, signals: Container[str]) -> str | None:
    """Return what an audit shows of one finding. `signals` has the names of all versions."""
    about_it = (it for it in audit.findings if overlap(it.subject, subject))
    # The stored basis may have a broken file that has since been repaired.
    rules = {it.rule: it.severity for it in about_it if it.rule != UNREADABLE_INPUT.name}
    fates = audit.signal_map.get(subject, {})
    repaired_by = known.repaired_by if (known := known_rule(rule)) else "subject"
    if rule in rules or "error" in rules.values() or fates.get(_NEWEST) in ("lost", "reworked"):
        return None if repaired_by == "file" else _STANDS
    if repaired_by == "carrier":
        claims = audit.newest and audit.newest.claims
        is_sound = any(it.id == subject and (it.carried_by or it.excused) for it in claims or ())
    else:
        is_sound = repaired_by != "nothing" and (_NEWEST in fates or subject not in signals)
    return REPAIRED if is_sound else NOT_CHECKED


def _after(version: str, names: list[str]) -> list[str]:
    return [name for name in names if natural_order(name) > natural_order(version)]


def _before(version: str, names: list[str]) -> list[str]:
    return [name for name in names if natural_order(name) < natural_order(version)]


def _digest(files: pl.DataFrame) -> str:
    return hash_of(sorted(files.select("name", "digest").rows()))
