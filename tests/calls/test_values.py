from datetime import UTC, datetime

import polars as pl
import pytest

from substrate_pipeline.calls.values import counts, instants

SPELLINGS = [
    *["2026-05-28T20:26:40Z", "2026-05-28T20:26:40", "2026-05-28 20:26:40.000"],
    *["2026-05-28T22:26:40+02:00", "2026-05-28 15:26:40-0500", "2026-05-28 20:26:40+00"],
    *["2026-05-28T20:26:40.000000000Z", "2026-05-28 20:26:40,000", "2026-05-28 20:26:40 UTC"],
    *["Thu, 28 May 2026 20:26:40 GMT", "5/28/2026 8:26:40 PM", "28.05.2026 20:26:40"],
    *["1780000000", "1780000000.0", "1.78e9", "1780000000000", "1780000000000000"],
    *["1780000000000000000", "20260528202640", "20260528T202640Z"],
]


def test_every_spelling_of_a_time_in_one_column():
    times, problems = instants(pl.Series(SPELLINGS))
    moment = datetime(2026, 5, 28, 20, 26, 40, tzinfo=UTC)
    assert dict(zip(SPELLINGS, times, strict=True)) == dict.fromkeys(SPELLINGS, moment)
    assert not problems.count()


@pytest.mark.parametrize("first", SPELLINGS[:8])
def test_the_first_time_in_a_column_changes_no_other(first):
    odd = ["2026-05-28T20:26:40.5Z", "2026-05-28 20:26:40.123456", "2026-13-28T20:26:40Z"]
    texts = [*SPELLINGS, *odd]
    alone = [instants(pl.Series([text]))[0].item() for text in texts]
    assert instants(pl.Series([first, *texts]))[0].to_list()[1:] == alone


@pytest.mark.parametrize("text", ["01/02/2026", "20:26:40", "soon", "0001-01-01T00:00:00Z", "inf"])
def test_a_doubtful_time_is_named_and_not_guessed(text):
    times, problems = instants(pl.Series([text]))
    assert times.item() is None
    assert text in problems.item()


def test_a_duration_is_no_time_and_no_problem():
    assert [column.item() for column in instants(pl.Series(["1.25"]))] == [None, None]


def test_counts_are_exact_or_null():
    read = {"20": 20, "20.0": 20, " 20 ": 20, "2e3": 2000, "1,200": 1200, "1 200 000": 1200000}
    read |= {"1,024.0": 1024, "350,0": 350}
    read |= dict.fromkeys(["1.7", "1.000", "1,2", "1.0.0", "-1", "true", "inf", "9" * 30])
    assert dict(zip(read, counts(pl.Series(list(read))), strict=True)) == read
