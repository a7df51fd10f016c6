"""The declarations in calls/fields.py, and that one more entry there is a whole new field."""

import re
import shutil
import subprocess
import sys

import polars as pl
import pytest

from substrate_pipeline.calls.assembly import merge
from substrate_pipeline.calls.fields import FIELDS, LOGGED
from tests.calls.helpers import FLAT, ROOT

END_OF_FIELDS = "\n)\n\nLOGGED = "


def test_the_manuals_entry_is_all_that_a_new_field_needs(tmp_path):
    for folder in ("substrate_pipeline", "docs", "tests/calls", "tests/chain", "tests/support"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*.png"))
    manual = (ROOT / "docs" / "contributing.md").read_text(encoding="utf-8")
    (entry,) = re.findall(r"```python\n(.*?)\n```", manual, re.DOTALL)
    module = tmp_path / "substrate_pipeline" / "calls" / "fields.py"
    before, after = module.read_text(encoding="utf-8").split(END_OF_FIELDS)
    module.write_text(f"{before}\n{entry},{END_OF_FIELDS}{after}", encoding="utf-8")
    command = ["-m", "pytest", "-q", "--import-mode=importlib", "tests/calls/with_a_new_field.py"]
    done = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_no_two_fields_share_a_name():
    assert len({field.name for field in FIELDS}) == len(FIELDS)
    read = [field.key for field in FIELDS if field.logged or field.is_derived]
    assert len(set(read)) == len(read)


@pytest.mark.parametrize("field", FIELDS, ids=lambda field: field.name)
def test_no_setting_of_a_field_is_without_effect(field):
    assert field.logged or field.stored
    assert field.logged or not (field.mapped_as or field.in_any_row or field.in_flat_rows)
    assert field.stored or not field.in_rules


@pytest.mark.parametrize("key", LOGGED)
def test_a_parser_gives_its_kinds_type(key):
    kind = LOGGED[key].kind
    assert kind.parse(pl.Series(key, ["1", "word", None]))[0].dtype == kind.dtype


@pytest.mark.parametrize(
    ("unreadable", "usage", "other"),
    [
        ({"total_tokens": "a", "reasoning_tokens": "b"}, "total_tokens is `a`", None),
        ({"attempt": "a", "max_tokens": "b"}, None, "max_tokens is `b`"),
        ({"attempt": "a", "max_tokens": -1}, None, "attempt is `a`"),
    ],
)
def test_the_unreadable_field_that_matters_most_is_named(log, unreadable, usage, other):
    named = log.calls([FLAT | unreadable])["usage_problem", "field_problem"].row(0)
    assert named == tuple(text and f"{text}, which is no count" for text in (usage, other))


@pytest.mark.parametrize("file_ids", [["a", "b"], [None, "b"]])
def test_the_file_id_is_the_first_fragments_even_if_null(log, file_ids):
    fragments = pl.concat([log.calls([FLAT])] * 2).with_columns(file_id=pl.Series(file_ids))
    assert merge(fragments)["file_id"].to_list() == file_ids[:1]
