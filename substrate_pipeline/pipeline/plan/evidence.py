"""What is open for a plan, and what shows that one of its findings was repaired.

Versions are deleted, edited and inserted, so the latest pair alone cannot show a repair. The store
keeps the version that each open finding was raised against, and the newest is audited against that.
"""

from collections.abc import Container
from functools import cached_property
from typing import NamedTuple

import polars as pl

from substrate_pipeline.comparing.document import overlap
from substrate_pipeline.comparing.layout import Layout
from substrate_pipeline.comparing.secrets import sealed_apart
from substrate_pipeline.findings.levels import Levels, leveled
from substrate_pipeline.findings.unreadable import UNREADABLE_INPUT
from substrate_pipeline.hashes import hash_of
from substrate_pipeline.pipeline.endings import REPAIRED
from substrate_pipeline.pipeline.history import NOT_CHECKED, SUPERSEDED
from substrate_pipeline.pipeline.plan.steps import Audits
from substrate_pipeline.pipeline.steps import need
from substrate_pipeline.plans.api import PlanAudit, PlanFiles, audit_table, natural_order
from substrate_pipeline.plans.losses import SIGNAL_RETURNED
from substrate_pipeline.plans.profiles.planexe.claims import CLAIM_NOT_CARRIED
from substrate_pipeline.plans.versions import profile_of
from substrate_pipeline.store.products import Readable, WorkTable

_PRIOR, _NEWEST = "1", "2"
BASES = WorkTable("bases", {"basis": pl.String, "is_prior": pl.Boolean, **PlanFiles.dtypes()})
"""For each open finding's `basis`, the files of its prior version and the names of its own."""


class Reached(NamedTuple):
    """The newest version that a verdict could read, and a hash of its files."""

    version: str
    digest: str | None


class Versions:
    """A plan's versions as they are now, beside those of its last verdict."""

    def __init__(
        self, place: Readable, layout: Layout, known: list[str], reached: Reached | None
    ) -> None:
        self._place, self._known, self._last = place, known, reached
        files, self._signals = place.read(PlanFiles), need(place, Audits).signal_map
        self._profile = profile_of(files, layout)
        self._files = {version: rows for (version,), rows in files.group_by("version")}
        self._names = sorted(self._files, key=natural_order)
        usable = set(files.filter(name=self._profile.main_file).drop_nulls("content")["version"])
        self._readable = [version for version in self._names if version in usable]
        self._audits: dict[object, PlanAudit | None] = {}

    @property
    def reached(self) -> Reached | None:
        """The newest readable version. One that has since broken keeps that place."""
        if self._has_broken or not self._readable:
            return self._last
        return Reached(self._readable[-1], _digest(self._files[self._readable[-1]]))

    def raised(self, findings: pl.DataFrame, levels: Levels) -> pl.DataFrame:
        """Return those of all versions' findings that are open, each with its `basis`.

        They are the latest pair's, and the unrepaired errors of the versions that came with it.
        """
        # That the newest version broke does not open the findings of the one before it again.
        priors = self._readable if self._has_broken else self._readable[:-1]
        latest = _after(priors[-1], self._names) if priors else self._names
        version = pl.col("version")
        findings = findings.filter(version.is_in([*latest, *self._arrivals]))
        keys = {name: self._basis(name)["basis"][0] for name in set(findings["version"])}
        findings = findings.with_columns(
            basis=version.replace_strict(keys, default=None, return_dtype=pl.String)
        )
        in_latest = findings.filter(version.is_in(latest))
        unseen = leveled(findings, levels).filter(~version.is_in(latest), severity="error")
        unseen = unseen.join(in_latest, on=["rule", "subject"], how="anti", maintain_order="left")
        return pl.concat([in_latest, unseen.filter(self._shown(unseen).is_null())])

    def evidence(self, gone: pl.DataFrame) -> pl.Series:
        """Return the ending of each. A later version supersedes what it does not repair."""
        shown = self._shown(gone)
        return shown.replace(NOT_CHECKED, None).fill_null(SUPERSEDED) if self._arrivals else shown

    def bases(self, findings: pl.DataFrame) -> pl.DataFrame:
        """Return the rows of `BASES` that these findings need."""
        found = (self._rows(*it) for it in findings.select("basis", "version").unique().rows())
        return pl.concat([BASES.of(), *found]).unique().sort("basis", "is_prior", "name")

    @cached_property
    def _arrivals(self) -> list[str]:
        """The readable versions that come after the last verdict's newest, even a renamed one."""
        if self._last is None:
            return self._readable if self._known else []
        last, digest = self._last
        later = _after(last, self._readable)
        unknown = [name for name in self._readable if name in later or name not in self._known]
        renamed = [name for name in unknown if _digest(self._files[name]) == digest]
        return _after(renamed[0], unknown) if renamed and last not in self._names else later

    @property
    def _has_broken(self) -> bool:
        """Whether the last verdict's newest version is now behind unusable ones only."""
        if self._last is None or self._arrivals or self._names[-1] in self._readable:
            return False
        return self._last.version not in self._readable

    def _basis(self, version: str) -> pl.DataFrame:
        """Return the rows of `BASES` for a finding that this version has now."""
        before = _before(version, self._readable)
        own = self._files[version].with_columns(is_prior=False, content=pl.lit(None, pl.String))
        prior = [self._files[it].with_columns(is_prior=True) for it in before[-1:]]
        rows = pl.concat([*prior, own])
        key = hash_of(rows.select("is_prior", "name", "digest").sort(pl.all()).rows())
        return rows.with_columns(basis=pl.lit(key)).select(BASES.dtypes().names())

    @cached_property
    def _stored(self) -> pl.DataFrame:
        return self._place.read(BASES)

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
        """Return `REPAIRED` for each, or `NOT_CHECKED` if what it was about is gone, or null."""

        def shown(rule: str, subject: str, basis: str | None, version: str | None) -> str | None:
            if (basis, version) not in self._audits:
                self._audits[basis, version] = self._audit(self._rows(basis, version))
            audit = self._audits[basis, version]
            return _shown_by(audit, rule, subject, self._signals) if audit else None

        rows = findings.select("rule", "subject", "basis", "version").rows()
        return pl.Series([shown(*row) for row in rows], dtype=pl.String)

    def _audit(self, basis: pl.DataFrame) -> PlanAudit | None:
        """Audit the newest version against a basis. Return None if it lacks a file to do so."""
        if basis.is_empty() or not (self._arrivals or self._names[-1] in self._readable):
            return None
        newest = self._files[self._readable[-1]]
        had = basis.filter(pl.col("problem").is_null(), is_prior=False)["name"]
        if set(had) - set(newest.drop_nulls("content")["name"]):
            return None
        prior = basis.filter("is_prior").select(newest.columns)
        present = (rows for rows in self._files.values() if _digest(rows) == _digest(prior))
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
    if rule in rules or "error" in rules.values() or fates.get(_NEWEST) in ("lost", "reworked"):
        return None
    if rule == CLAIM_NOT_CARRIED.name:
        claims = audit.newest and audit.newest.claims
        is_sound = any(it.id == subject and (it.carried_by or it.excused) for it in claims or ())
    else:
        # Only the versions before a pair show that a name has returned.
        is_sound = (_NEWEST in fates or subject not in signals) and rule != SIGNAL_RETURNED.name
    return REPAIRED if is_sound else NOT_CHECKED


def _after(version: str, names: list[str]) -> list[str]:
    return [name for name in names if natural_order(name) > natural_order(version)]


def _before(version: str, names: list[str]) -> list[str]:
    return [name for name in names if natural_order(name) < natural_order(version)]


def _digest(files: pl.DataFrame) -> str:
    return hash_of(sorted(files.select("name", "digest").rows()))
