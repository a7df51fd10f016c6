"""The plans that the pipeline audits, and each one's versions: folders, or commits of git."""

import os
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from posixpath import basename

import polars as pl

from substrate_pipeline.base.errors import InputError, describe_os_error
from substrate_pipeline.base.files import path_text
from substrate_pipeline.base.hashes import hash_of
from substrate_pipeline.comparing.files import MISSING, File, natural_order
from substrate_pipeline.comparing.generic import Generic
from substrate_pipeline.comparing.layout import Layout
from substrate_pipeline.comparing.profile import Profile
from substrate_pipeline.comparing.secrets import sealed
from substrate_pipeline.comparing.trees import Folder, Target, Tree, history
from substrate_pipeline.plans.discovery import (
    Choice,
    Item,
    file_item,
    is_a_file_name,
    items_in,
    plan_item,
    read_items,
)
from substrate_pipeline.plans.profile import PLANEXE
from substrate_pipeline.plans.tables import PlanFiles

Version = tuple[Tree, Item]
_NUMBER = re.compile("[0-9]+")


@dataclass(frozen=True)
class Plans:
    """Where the versions are, and how they are read. A JSON or YAML file counts as a plan."""

    root: Path | None
    choice: Choice = field(default_factory=Choice)
    git_versions: int | None = None

    def by_version(self) -> dict[str, list[str]]:
        """Return the plans of each version, oldest first. Raise `InputError` if there is none."""
        if self.root is None:
            return {}
        targets = self._targets()
        trees = [tree for tree, _ in targets]
        found = {tree.version: self._plans_in(tree) for tree in trees}
        if targets and not any(found.values()):
            items = self._items(targets)
            # Plans that lie too high or too deep are a wrong path, and not files of another layout.
            has_plans = any(basename(item.main) == PLANEXE.main_file for item in items)
            if not (self._seeks_plan_folders and has_plans):
                found = {t.version: [it.name for it in items if it.is_in(t)] for t in trees}
        if not any(found.values()):
            raise InputError(self._nothing_found(), self.root)
        last = max((version for version in found if found[version]), key=natural_order)
        found = {version: names for version, names in found.items() if names or self.git_versions}
        found |= {tree.version: [] for tree in self._versions_after(last, trees, are_plans=True)}
        return {version: found[version] for version in sorted(found, key=natural_order)}

    def names(self) -> list[str]:
        """Return the plans of all versions. Raise `InputError` if there is none."""
        return sorted({name for names in self.by_version().values() for name in names})

    def versions(self, plan: str, *, was_there: bool = False) -> list[Version]:
        """Return one plan's versions, oldest first, and the newest of all even if it lacks it.

        Raises `InputError` if no version has it. With `was_there`, which says that a deleted
        version had it, the newest version is returned instead.
        """
        trees = [tree for tree, _ in self._targets()]
        found = [(tree, plan_item(plan, tree)) for tree in trees if self._has_plan(tree, plan)]
        may_be_a_file = not self._seeks_plan_folders or is_a_file_name(plan)
        for tree in trees if may_be_a_file and not found else ():
            item = self._item(plan, tree)
            # A commit that left the plan as it was must not hide what the one before it did.
            is_repeated = self.git_versions and found and _state(*found[-1]) == _state(tree, item)
            if item.is_in(tree) and not is_repeated:
                found.append((tree, item))
        if not found and was_there and trees:
            name = list(self.by_version())[-1]
            tree = next(tree for tree in trees if tree.version == name)
            is_a_file = is_a_file_name(plan)
            return [
                (tree, file_item(plan, self.choice.layout) if is_a_file else plan_item(plan, tree))
            ]
        if not found:
            raise InputError(f"no version has a plan called `{plan}`", self.root)
        tree, item = found[-1]
        later = self._versions_after(tree.version, trees, are_plans=item.profile is PLANEXE)[-1:]
        return found + [(newest, item) for newest in later if not item.is_in(newest)]

    def _versions_after(self, version: str, trees: list[Tree], *, are_plans: bool) -> list[Tree]:
        """Return the later versions, but not a folder such as `notes` with nothing to audit."""

        def is_a_version(tree: Tree) -> bool:
            is_named_alike = _NUMBER.sub("", tree.version) == _NUMBER.sub("", version)
            if self.git_versions or is_named_alike or not tree.files:
                return True
            items, _ = items_in([tree], self.choice)
            return any(it.profile is PLANEXE or not are_plans for it in items)

        later = [tree for tree in trees if natural_order(tree.version) > natural_order(version)]
        return [tree for tree in later if is_a_version(tree)]

    def _plans_in(self, tree: Tree) -> list[str]:
        """Return the plans that lie directly in a version's folder."""
        folders = (
            _subfolders(tree.root) if self._seeks_plan_folders and isinstance(tree, Folder) else ()
        )
        return [path_text(it.name) for it in folders if self._has_plan(tree, it.name)]

    def _has_plan(self, tree: Tree, plan: str) -> bool:
        if not (self._seeks_plan_folders and isinstance(tree, Folder)):
            return False
        try:
            return any(entry.name in PLANEXE.parsers for entry in (tree.root / plan).iterdir())
        except PermissionError:
            return True  # Reading it then reports the error, on that plan alone.
        except OSError:
            return False

    @property
    def _seeks_plan_folders(self) -> bool:
        """Whether `<version>/<plan>/` folders in PlanExe's layout are looked for first."""
        return not self.git_versions and self.choice.only != Generic.name

    def _targets(self) -> list[Target]:
        if self.root and self.git_versions:
            return history(self.root, self.git_versions)
        folders = _subfolders(self.root) if self.root else []
        # A link such as `latest` would pass for a newer version, and hide what was lost.
        real = {folder.resolve() for folder in folders if not folder.is_symlink()}
        return [
            Target(Folder(it)) for it in folders if not (it.is_symlink() and it.resolve() in real)
        ]

    def _items(self, targets: Sequence[Target]) -> list[Item]:
        tree, file = targets[-1]
        if file is None:
            return items_in([tree for tree, _ in targets], self.choice)[0]
        is_plan = file == PLANEXE.main_file and self.choice.only != Generic.name
        return [plan_item("", tree) if is_plan else file_item(file, self.choice.layout)]

    def _item(self, plan: str, tree: Tree) -> Item:
        if self.choice.only == Generic.name or tree.has(plan):
            return file_item(plan, self.choice.layout)
        is_the_folder = plan == tree.folder_name and tree.has(PLANEXE.main_file)
        return plan_item("" if is_the_folder else plan, tree)

    def _nothing_found(self) -> str:
        if self.git_versions:
            return "no commit of the current branch has a plan, or a file to compare, there"
        if self._seeks_plan_folders:
            return f"holds no <version>/<plan>/{PLANEXE.main_file}"
        return "holds no <version>/ folder with a file that the profile compares"


def signature(versions: Sequence[Version]) -> str:
    """Return text that differs whenever one of the versions' files may, without reading any."""
    return hash_of([(tree.path(item.main), _state(tree, item)) for tree, item in versions])


def files_table(plan: str, versions: Sequence[Version]) -> pl.DataFrame:
    """Return the rows of `PlanFiles`. Every later step reads these, and never the files."""
    rows = []
    for tree, item in versions:
        if item.is_in(tree):
            texts = next(read_items(tree, [item]))
        else:
            texts = {item.profile.main_file: (tree.path(item.main), InputError(MISSING))}
        files = item.profile.checked(texts)
        rows += [{"plan": plan, "version": tree.version, **asdict(file)} for file in files]
    return sealed_table(PlanFiles.of(rows))[0]


def sealed_table(table: pl.DataFrame) -> tuple[pl.DataFrame, set[str]]:
    """Return one plan's rows of `PlanFiles` with their secrets sealed, and those secrets."""
    files = [File(*row) for row in table.select("name", "file", "digest", "content").rows()]
    files, secrets = sealed(files, profile_of(table, Layout()).data_file)
    contents = pl.Series([it.content for it in files], dtype=pl.String)
    return table.with_columns(content=contents), secrets


def _subfolders(folder: Path) -> list[Path]:
    """Return the folders in a folder, in natural order and without hidden ones."""
    try:
        with os.scandir(folder) as entries:
            names = [e.name for e in entries if e.is_dir() and not e.name.startswith(".")]
    except OSError as error:
        raise InputError(describe_os_error(error), folder) from None
    return [folder / name for name in sorted(names, key=natural_order)]


def profile_of(files: pl.DataFrame, layout: Layout) -> Profile:
    """Return the profile of one plan's rows of `PlanFiles`. A single file is named after itself."""
    name = basename(files["plan"][0]) if files.height else ""
    return file_item(name, layout).profile if name in files["name"] else PLANEXE


def _state(tree: Tree, item: Item) -> dict[str, str]:
    return {name: tree.signature(path) for name, path in item.paths_in(tree).items()}
