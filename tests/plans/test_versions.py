import pytest

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.plans.versions import Plans, files_table
from tests.plans.builders import bakery, write_version


def test_versions_sort_naturally_and_strays_are_ignored(tmp_path):
    for folder in ("v10/a", "v9/a", "v9/b", ".old/a", "v9/.hidden"):
        write_version(tmp_path / folder, bakery())
    write_version(tmp_path / "v11/a", None, bounds={})
    (tmp_path / "v9/notes").mkdir()
    (tmp_path / "v10/b").touch()
    (tmp_path / "LICENSE").touch()

    plans = Plans(tmp_path)

    assert list(plans.by_version().items()) == [("v9", ["a", "b"]), ("v10", ["a"]), ("v11", ["a"])]
    assert [tree.version for tree, _ in plans.versions("a")] == ["v9", "v10", "v11"]
    assert files_table("b", plans.versions("b"))["version", "problem"].rows() == [
        ("v9", None),
        ("v11", "it is missing from this version"),
    ]


def test_a_missing_root_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="nowhere: no such file"):
        Plans(tmp_path / "nowhere").names()
