"""Intervals and polynomials, against Python's own arithmetic on formulas drawn at random."""

import ast
import math

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from substrate_pipeline.plans.arithmetic.intervals import ANY, Interval, interval_of
from substrate_pipeline.plans.arithmetic.polynomials import Polynomial, multiplied_out

LEAVES = st.sampled_from(["a", "b", "2", "0.5"])
NUMBERS = st.integers(-8, 8).map(lambda number: number / 2)


def formulas(*shapes):
    def combined(parts):
        return st.builds(str.format, st.sampled_from(shapes), parts, parts)

    return st.recursive(LEAVES, combined, max_leaves=6)


def tree(formula):
    return ast.parse(formula, mode="eval").body


def result(formula, **values):
    try:
        return eval(formula, {}, values)
    except ArithmeticError:
        return assume(False)


SUMS = ("({} + {})", "({} - {})", "({} * {})", "(-{} + {})")
OTHERS = ("({} / {})", "min({}, {})", "max({}, {})", "abs({} - {})", "({} - {}) ** 2")
POINTS = st.lists(NUMBERS, min_size=3, max_size=3).map(sorted)


@given(formulas(*SUMS, *OTHERS), POINTS, POINTS)
def test_an_interval_holds_every_result(formula, a, b):
    known = {"a": Interval(a[0], a[2]), "b": Interval(b[0], b[2])}
    low, high = interval_of(tree(formula), known.__getitem__)
    assert low - 1e-9 <= result(formula, a=a[1], b=b[1]) <= high + 1e-9


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("10 - a * b", (4, 13)),
        ("6 / a", (2, 6)),
        ("b ** 2", (0, 4)),
        ("max(0, b)", (0, 2)),
        ("a / b", ANY),
        ("npv(a)", ANY),
        ("9 ** 9 ** 9", ANY),
    ],
)
def test_an_interval_is_as_narrow_as_is_sure(formula, expected):
    known = {"a": Interval(1, 3), "b": Interval(-1, 2)}
    assert interval_of(tree(formula), known.__getitem__) == expected


@given(formulas(*SUMS), NUMBERS, NUMBERS)
def test_a_polynomial_gives_what_its_formula_gives(formula, a, b):
    values = {"a": a, "b": b}
    terms = multiplied_out(tree(formula), Polynomial.variable).terms.items()
    total = sum(n * math.prod(values[name] ** p for name, p in powers) for powers, n in terms)
    assert total == pytest.approx(result(formula, **values))
