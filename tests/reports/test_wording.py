import pytest

from substrate_pipeline.reports import wording
from substrate_pipeline.results.history import ChangeItem
from substrate_pipeline.results.plans import RiskBand
from tests.reports.overviews import varied


@pytest.mark.parametrize(
    ("files", "folder"),
    [
        (["/a/logs/x.jsonl"], "/a/logs"),
        (["/a/v1/x.json", "/a/v10/x.json"], "/a"),
        (["/a/x", "/b/x"], ""),
        (["/a/x", "x"], ""),
        ([], ""),
    ],
)
def test_the_shared_folder(files, folder):
    items = [ChangeItem(subject="s", file=file) for file in (None, *files)]
    assert wording.shared_folder(items) == folder


@pytest.mark.parametrize(("folder", "place"), [("/a", "bc/x:3"), ("/a/b", "/a/bc/x:3")])
def test_a_place_is_relative_only_under_the_folder(folder, place):
    assert wording.place_under(folder, ChangeItem(subject="s", file="/a/bc/x", line=3)) == place


@pytest.mark.parametrize(("before", "text"), [("clean", "clean → error"), ("error", "still error")])
def test_a_change_of_status(sample, before, text):
    first = sample.changes[0]
    old, new = (varied(first.after, status=status) for status in (before, "error"))
    change = varied(first, before=old, after=new)
    assert wording.change_text(change) == f"{text}; {wording.change_counts(change)}"


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"after": "retry"}, "retry"),
        ({"before": "accept", "after": "retry"}, "accept ⇒ retry"),
        ({"before": "kept", "version": "v2"}, "in version v2: kept ⇒ gone"),
    ],
)
def test_what_became_of_a_call_or_a_signal(fields, text):
    assert wording.item_text(ChangeItem(subject="s", **fields)) == text


@pytest.mark.parametrize(
    ("before", "after", "unearned", "text"),
    [
        (None, None, False, "not checked"),
        ("doom", "doom", False, "doom, as before"),
        (None, "viable", False, "viable"),
        ("doom", None, False, "doom → not checked"),
        ("doom", "viable", True, "doom → viable, UNEARNED"),
    ],
)
def test_how_the_risk_band_moved(before, after, unearned, text):
    band = RiskBand(before=before, after=after, unearned=unearned, causes=[])
    assert wording.band_text(band, unearned_mark="UNEARNED") == text


def test_a_source_with_no_calls_is_not_taken_for_a_plan(sample):
    assert wording.audited_text(varied(sample.sources[0].headline, calls=0)) == "0 calls"
