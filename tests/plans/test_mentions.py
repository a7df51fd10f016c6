import pytest

from substrate_pipeline.plans.text.mentions import mentions

HOUR, DAY = 3600, 86_400


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$7.5bn, or 7,500M USD", [(7.5e9, "usd"), (7.5e9, "usd")]),
        ("at most DKK 500,000.", [(500_000, "dkk")]),
        ("₹2,000 crore", [(2e10, "inr")]),
        ("€15m", [(15e6, "eur")]),
        ("USD 25M-100M", [(25e6, "usd"), (100e6, "usd")]),
        ("75% and 5 percent", [(0.75, "share"), (0.05, "share")]),
        ("two (2) hours is 120 minutes", [(2 * HOUR, "time")] * 2),
        ("a 72-hour cache", [(72 * HOUR, "time")]),
        ("by T+6, D+10 or T+2 days", [(6 * HOUR, "time"), (10 * DAY, "time"), (2 * DAY, "time")]),
        ("by Day 30", [(30 * DAY, "time")]),
        ("by 2027-Jun-30 or June 30, 2027", [(20270630, "date")] * 2),
        ("in Q3 2027", [(20270900, "date")]),
        ("fifty (50)% within twenty-four (24) hours", [(0.5, "share"), (24 * HOUR, "time")]),
        ("US$5M for 20 km^2 and 15 m", [(5e6, "usd"), (2e7, "area"), (15, "length")]),
        ("option (4.1) has 250 ms", [(4.1, "count"), (0.25, "time")]),
        ("100 loaves", [(100, "count")]),
        ("Phase 2 uses ISO 9001, route A-12 and B52", []),
    ],
)
def test_numbers_in_prose(text, expected):
    assert [(found.amount, found.measure) for found in mentions(text)] == expected
