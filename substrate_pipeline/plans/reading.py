"""Reading the paths that `audit` and `ledger` are given. An unusable one raises `InputError`."""

import os
from pathlib import Path

from substrate_pipeline.base.files import path_text, read_text
from substrate_pipeline.comparing.generic import Generic
from substrate_pipeline.comparing.layout import Layout
from substrate_pipeline.comparing.profile import Profile, Texts
from substrate_pipeline.comparing.trees import Folder
from substrate_pipeline.plans.audit import PairAudit, audit_pair
from substrate_pipeline.plans.discovery import Item, read_items
from substrate_pipeline.plans.plan_version import PlanVersion
from substrate_pipeline.plans.planexe.claims import claims_of
from substrate_pipeline.plans.planexe.digest import read_digest
from substrate_pipeline.plans.planexe.files import DIGEST, parse_digest
from substrate_pipeline.plans.profile import PLANEXE
from substrate_pipeline.results.plans import Claim


def audit_files(prior: Path | None, current: Path, source: Path | None = None) -> PairAudit:
    """Audit one pair. Each path is a `parameters.json` alone, or a folder with a plan's files.

    Without `prior`, only the checks that need no earlier version are made. `source` is read in
    place of the current version's digest.
    """
    sides = [_texts_at(path, PLANEXE) for path in (prior, current) if path]
    if source:
        sides[-1][DIGEST] = path_text(source), parse_digest(read_text(source), source)
    versions = [PlanVersion(files) for files in PLANEXE.versions(sides)]
    return audit_pair(versions[0] if prior else None, versions[-1])


def read_version(path: Path) -> PlanVersion:
    """Read the version in a folder, or in a `parameters.json` alone."""
    return PlanVersion(*PLANEXE.versions([_texts_at(path, PLANEXE)]))


def read_claims(digest: Path) -> list[Claim]:
    """Return the claims of a digest that no version has been made from yet."""
    [files] = PLANEXE.versions([{DIGEST: (path_text(digest), read_text(digest))}])
    return list(claims_of(read_digest(files.text(DIGEST)), {}, {}))


def read_paths(file: Path, layout: Layout) -> list[str]:
    """Return the sorted paths at which a JSON or YAML file has a value."""
    profile = Generic(path_text(file.name), layout)
    document = profile.document(*profile.versions([_texts_at(file, profile)]))
    return sorted(document.paths)


def _texts_at(path: Path, profile: Profile) -> Texts:
    if os.path.isdir(path):  # noqa: PTH112 - `Path.is_dir` raises where access is denied.
        return next(read_items(Folder(path), [Item("", profile, profile.main_file)]))
    return next(read_items(Folder(path.parent), [Item("", profile, path.name, is_alone=True)]))
