import pytest

from substrate_pipeline.errors import InputError
from substrate_pipeline.plans.api import find_plans, plan_folders
from tests.plans.builders import bakery, write_version


def test_versions_sort_naturally_and_strays_are_ignored(tmp_path):
    for folder in ("v10/a", "v9/a", "v9/b", ".old/a", "v9/.hidden"):
        write_version(tmp_path / folder, bakery())
    write_version(tmp_path / "v11/a", None, bounds={})
    (tmp_path / "v9/notes").mkdir()
    (tmp_path / "v10/b").touch()
    (tmp_path / "LICENSE").touch()

    plans = find_plans(tmp_path)

    versions = {plan: [folder.parent.name for folder in found] for plan, found in plans.items()}
    assert versions == {"a": ["v9", "v10", "v11"], "b": ["v9"]}
    assert {plan: plan_folders(tmp_path, plan) for plan in plans} == plans


def test_a_missing_root_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="nowhere: no such file"):
        find_plans(tmp_path / "nowhere")
