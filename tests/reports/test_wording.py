import pytest

from substrate_pipeline.reports import wording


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
    assert wording.shared_folder([{}, *({"file": file} for file in files)]) == folder


@pytest.mark.parametrize(("folder", "place"), [("/a", "bc/x:3"), ("/a/b", "/a/bc/x:3")])
def test_a_place_is_relative_only_under_the_folder(folder, place):
    assert wording.place_under(folder, {"file": "/a/bc/x", "line": 3}) == place


def test_clipping_counts_the_escapes_too():
    assert wording.clipped("\x00" * 5, 10) == r"\x00\x00\…"


@pytest.mark.parametrize(("before", "text"), [("clean", "clean → error"), ("error", "still error")])
def test_a_change_of_status(before, text):
    change = {"before": {"status": before}, "after": {"status": "error"}}
    assert wording.status_change(change) == text
