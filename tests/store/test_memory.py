import polars as pl
import pytest
from polars.testing import assert_frame_equal

from substrate_pipeline.store import memory

SCHEMA = pl.Schema({"line": pl.Int64, "text": pl.String, "tags": pl.List(pl.String)})
PIECES = [
    [(1, None, None), (2, None, None)],
    [(None, None, None)] * 3,
    [],
    [(3, "a", ["b"]), (None, None, [])],
]


@pytest.mark.parametrize("columns", [None, ["text"], ["tags", "line"]])
def test_rows_come_back_from_disk_as_they_went(tmp_path, monkeypatch, columns):
    monkeypatch.setattr(memory, "ROWS_IN_MEMORY", -1)
    buckets = memory.Buckets(SCHEMA, tmp_path)
    frames = [pl.DataFrame(rows, SCHEMA, orient="row") for rows in PIECES]
    for frame in frames:
        buckets.add("day", frame)
    assert len(list(tmp_path.iterdir())) == len(PIECES)
    assert_frame_equal(buckets.read(["day"], columns), pl.concat(frames)[columns or list(SCHEMA)])
    buckets.remove("day")
    assert not list(tmp_path.iterdir())
