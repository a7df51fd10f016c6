import pytest

from substrate_pipeline.comparing.text.numbers import figures


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$15-25 billion", [(15, "money"), (15e9, "money"), (25e9, "money")]),
        ("5 m", [(5e6, "count"), (5, "length")]),
        ("twenty-four hours", [(86_400, "time")]),
        ("100 ms", [(0.1, "time")]),
        ("40 m²", [(40, "area")]),
    ],
)
def test_each_reading_of_a_number(text, expected):
    assert [(found.amount, found.measure) for found in figures(text)] == expected
