from datetime import UTC, datetime

import pytest

from substrate_pipeline.base.dates import parse_moment


@pytest.mark.parametrize(
    "text",
    [
        "2026-05-06T18:00:00Z",
        "2026/05/06 18:00",
        "6 May 2026 6pm",
        "2026-05-06 20:00 UTC+02:00",
        "Wed May 06 2026 20:00:00 GMT+0200 (Central European Summer Time)",
        "2026-05-06 20:00:00 +0200 CEST m=+0.01",
        "2026-05-06T20:00+02:00[Europe/Paris]",
    ],
)
def test_a_spelling_of_one_moment(text):
    assert parse_moment(text) == datetime(2026, 5, 6, 18, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("05/06/2026", "more than one date"),
        ("May 2026", "more than one date"),
        ("2026-05-06 18:00 IST", "not a date"),
        ("2026-02-30", "not a date"),
        ("9" * 200, "not a date"),
        ("", "not a date"),
    ],
)
def test_a_doubtful_date_is_refused(text, problem):
    with pytest.raises(ValueError, match=problem):
        parse_moment(text)
