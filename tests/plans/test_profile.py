"""A second layout, which shares nothing with PlanExe's, goes through the same core."""

from pathlib import Path

import pytest

from substrate_pipeline import plans
from substrate_pipeline.comparing.files import VersionFiles, read_file
from substrate_pipeline.comparing.trees import Folder
from substrate_pipeline.errors import InputError
from substrate_pipeline.plans import api
from substrate_pipeline.plans.compare import audit_pair
from substrate_pipeline.plans.discovery import Item
from substrate_pipeline.plans.model import Signal
from substrate_pipeline.plans.profile import Profile
from substrate_pipeline.plans.versions import files_table
from tests.plans.builders import raised

RECIPES = {
    "v1": "flour 500 g\nyeast 7 g\nproving_time 2 hours\n",
    "v2": "flour 450 g\nproving_time 2 hours\n",
}
EXPECTED = [("signal_lost", "yeast"), ("value_changed", "flour")]


def parse_recipe(text, file):
    try:
        return [(name, float(n), unit) for name, n, unit in map(str.split, text.splitlines())]
    except ValueError:
        raise InputError("each line needs a name, a number and a unit", file) from None


class Recipe(Profile):
    main_file = "recipe.txt"

    def __init__(self):
        self.parsers = {self.main_file: parse_recipe}

    def signals(self, files):
        lines = files.parsed(self.main_file, parse_recipe)
        return [Signal(name, "ingredients", value=n, unit=unit) for name, n, unit in lines]


RECIPE = Recipe()


@pytest.fixture
def root(tmp_path):
    for version, text in (RECIPES | {"v3": "flour plenty"}).items():
        (tmp_path / version / "loaf").mkdir(parents=True)
        (tmp_path / version / "loaf/recipe.txt").write_text(text)
    return tmp_path


def test_the_core_audits_two_versions_of_another_layout(root):
    def read(version):
        file = read_file("recipe.txt", root / version / "loaf/recipe.txt", parse_recipe)
        return RECIPE.read(VersionFiles(version, [file]))

    audit = audit_pair(read("v1"), read("v2"))

    assert [(f.rule, f.message, f.before, f.after) for f in audit.findings] == [
        ("signal_lost", "lost `yeast`", 7, None),
        ("value_changed", "`flour` went from 500 g to 450 g", 500, 450),
    ]
    assert {f.file for f in audit.findings} == {str(root / "v2/loaf/recipe.txt")}
    assert [(d.prior_name, d.status, d.fate) for d in audit.report.details] == [
        ("flour", "preserved_by_id", "kept"),
        ("proving_time", "preserved_by_id", "kept"),
        ("yeast", "absent_unexplained", "lost"),
    ]
    assert audit.report.not_checked == []


def test_another_layout_fills_valid_tables(root):
    item = Item("loaf", RECIPE, f"loaf/{RECIPE.main_file}")
    files = files_table("loaf", [(Folder(folder), item) for folder in sorted(root.glob("v*"))])
    tables = (
        api.PlanFiles.checked(files),
        api.SignalLedgers.checked(api.signal_ledgers(files, profile=RECIPE)),
        api.PlanGates.checked(api.plan_gates(files, profile=RECIPE)),
        api.SourceClaims.checked(api.source_claims(files, profile=RECIPE)),
    )

    audit = api.audit_versions(*tables, profile=RECIPE)

    assert raised(audit) == [*EXPECTED, ("unreadable_input", "v3/recipe.txt")]
    assert api.PreservationAudits.checked(audit.table)["fate"].to_list() == ["kept", "kept", "lost"]
    assert [pair.band_not_checked for pair in audit.pairs] == [None]


def test_a_pair_of_paths_in_another_layout(root):
    pair = root / "v1/loaf", root / "v2/loaf"
    assert raised(api.audit_files(*pair, profile=RECIPE)) == EXPECTED
    with pytest.raises(InputError, match="has no source text"):
        api.audit_files(*pair, root / "notes.md", profile=RECIPE)
    with pytest.raises(InputError, match="each line needs a name"):
        api.audit_files(pair[0], root / "v3/loaf", profile=RECIPE)


def test_the_core_names_none_of_planexes_files_or_sections():
    profile, package = api.DEFAULT_PROFILE, Path(plans.__file__).parent
    names = [*profile.file_names, *profile.gate_sections, *profile.question_sections, "key_values"]
    core = [f for f in package.rglob("*.py") if "profiles" not in f.relative_to(package).parts]
    assert package / "compare.py" in core
    assert [(f.name, name) for f in core for name in names if name in f.read_text("utf-8")] == []
