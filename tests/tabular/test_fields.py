"""Each pattern, the noise floor and the truth, on tables in memory."""

import math
import random

import polars as pl
import pytest

from benchmarks.table_runs import damaged
from substrate_pipeline.base.errors import InputError
from substrate_pipeline.comparing.chance import PairedCounts, threshold
from tests.tabular.runs import ROW, compared, found, healthy, put

RIGHT, OLD, AGAIN, NEW = healthy()
SOME = ROW % 5 == 0
c = pl.col


@pytest.mark.parametrize("seed", range(3))
def test_an_emptied_currency_and_a_scaled_total_are_all_that_is_found(seed):
    _, old, again, new = healthy(2000, seed)
    result = compared(old, damaged(new, random.Random(seed)), again)
    assert found(result) == found(result, "error") == {("currency", "emptied"), ("total", "scaled")}
    assert result.table.fields["summary"].state == result.table.fields["label"].state
    assert result.table.fields["label"].state == "within_noise"


@pytest.mark.parametrize("seed", range(6))
def test_healthy_runs_pass(seed):
    _, old, new, *noise = healthy(500, seed, count=3 + seed % 2)
    assert not compared(old, new, *noise).findings


@pytest.mark.parametrize(
    ("name", "value", "where", "pattern", "words"),
    [
        ("summary", None, SOME, "emptied", "was emptied in 80 of 400 rows"),
        ("summary", c("summary").str.tail(20), SOME, "shorter", "got shorter"),
        ("summary", pl.lit("Ich kann dabei leider nicht helfen."), SOME, "collapsed", "Ich kann"),
        ("summary", pl.lit("An invoice from a vendor for goods, to be paid"), True, "constant", ""),
        ("summary", c("summary").str.reverse(), True, "further", "much further"),
        ("total", c("total") / 100, SOME, "scaled", "by 0.01"),
        ("total", -c("total"), SOME, "scaled", "by -1"),
        ("total", c("total") * 1.3, SOME, "higher", "rose"),
        ("total", c("total") * 0.7, SOME, "lower", "fell"),
        ("total", pl.format("{} €", "total"), SOME, "retyped", "type to text"),
        ("items", c("items").cast(pl.String), True, "retyped", "type to text"),
        ("date", c("date").str.replace(r"-(0\d)-(0\d)", "-$2-$1"), True, "swapped", "day and"),
        ("label", pl.lit("travel"), c("label") == "food", "relabelled", "“food” into “travel”"),
        ("label", pl.lit("食品"), SOME, "new_value", "new value “食品”"),
        ("label", pl.lit("food"), True, "constant", "“food” throughout"),
        ("vendor", pl.format("Seller {}", ROW), SOME & c("vendor").is_not_null(), "changed", ""),
    ],
)
def test_each_pattern_is_named_through_the_noise(name, value, where, pattern, words):
    result = compared(OLD, put(NEW, name, value, where), AGAIN)
    assert {subject for subject, _ in found(result)} == {name}
    first = result.findings[0]
    assert (first.after, first.severity) == (pattern, "error")
    assert words in first.message
    assert first.message.count("line ") == 3


@pytest.mark.parametrize(
    ("name", "value", "pattern"),
    [
        ("summary", c("summary") + c("summary"), "longer"),
        ("country", c("country").str.to_lowercase(), "respelt"),
    ],
)
def test_what_loses_nothing_is_a_warning(name, value, pattern):
    result = compared(OLD, put(NEW, name, value), AGAIN)
    assert (name, pattern) in found(result, "warning")
    assert not found(result, "error")


def test_a_number_that_always_wobbles_cannot_hide_a_larger_wobble():
    def wobbled(size, seed):
        return put(RIGHT, "total", c("total") + size * (ROW.shuffle(seed) - 199.5) / 200)

    assert not compared(RIGHT, wobbled(0.1, 1), wobbled(0.1, 2)).findings
    assert found(compared(RIGHT, wobbled(2, 1), wobbled(0.1, 2))) == {("total", "further")}


def test_a_change_is_placed_where_it_concentrates_and_nowhere_by_chance():
    late = put(NEW, "date", None, (c("country") == "DE") & (ROW % 2 == 0))
    assert "only where `country` is “DE”" in compared(OLD, late, AGAIN).findings[0].cause
    assert "where" not in compared(OLD, put(NEW, "date", None, SOME), AGAIN).findings[0].cause


def test_without_noise_reworded_text_is_noted_once_and_only_damage_is_an_error():
    result = compared(OLD, NEW)
    assert not found(result, "error")
    assert "summary" not in {subject for subject, _ in found(result)}
    assert ["`summary`" in note and "--noise" in note for note in result.not_checked] == [True]
    errors = found(compared(OLD, damaged(NEW, random.Random(0))), "error")
    assert errors == {("currency", "emptied"), ("total", "scaled")}


def test_too_few_changes_in_a_field_with_no_noise_are_not_called_noise():
    result = compared(OLD, put(NEW, "items", c("items") + 1, ROW < 2), AGAIN)
    assert (result.findings, result.table.fields["items"].state) == ([], "untested")
    assert "`items`" in result.not_checked[0]


def test_a_few_emptied_cells_in_a_wobbling_field_are_not_called_noise():
    result = compared(OLD, put(NEW, "label", None, ROW < 4), AGAIN)
    assert (result.findings, result.table.fields["label"].state) == ([], "untested")


def test_one_row_can_fail():
    old = OLD.head(1)
    assert found(compared(old, put(old, "currency", None), old), "error") == {
        ("currency", "emptied")
    }


@pytest.mark.parametrize("noise", [AGAIN.head(100), AGAIN.drop("currency")])
def test_what_a_noise_run_lacks_is_still_checked(noise):
    result = compared(OLD, put(NEW, "currency", None, ROW > 300).head(390), noise)
    assert found(result, "error") == {("currency", "emptied"), ("id", "rows_missing")}
    assert any("no noise run has" in note for note in result.not_checked)


def test_the_new_version_given_as_noise_is_pointed_out():
    assert any("equals the new version" in it for it in compared(OLD, NEW, NEW).not_checked)


@pytest.mark.parametrize("as_truth", [False, True])
def test_a_noise_run_or_a_truth_of_other_rows_is_refused(as_truth):
    other = put(AGAIN, "id", c("id") + "x")
    with pytest.raises(InputError, match="none of its rows has the `id`"):
        compared(OLD, NEW, truth=other) if as_truth else compared(OLD, NEW, other)


def test_rows_that_a_rerun_drops_too_are_a_warning():
    noise = AGAIN.filter(ROW % 50 != 1)
    assert found(compared(OLD, NEW.filter(ROW % 50 != 2), noise), "warning") == {
        ("id", "rows_missing")
    }
    assert found(compared(OLD, NEW.filter(~SOME), noise), "error") == {("id", "rows_missing")}


def test_lost_renamed_and_added_fields():
    new = NEW.drop("date").rename({"total": "sum"}).with_columns(extra=ROW)
    result = compared(OLD, new, AGAIN)
    assert found(result) == {("date", "emptied"), ("total", "sum")}
    assert result.table.fields["extra"].state == "added"


@pytest.mark.parametrize("rows", [400, 150])
@pytest.mark.parametrize("has_noise", [False, True])
def test_a_change_towards_the_truth_is_no_fault(rows, has_noise):
    old, again = (put(it, "label", pl.lit("travel"), c("label") == "food") for it in (OLD, AGAIN))
    truth = RIGHT.select("id", "label").head(rows)
    assert ("label", "new_value") in found(compared(old, NEW, *[again] * has_noise), "error")
    result = compared(old, NEW, *[again] * has_noise, truth=truth)
    assert "label" not in {subject for subject, _ in found(result)}
    right = [(it["label"].head(rows) == truth["label"]).sum() for it in (old, NEW)]
    assert [*dict(result.measures["correct_fields"]).values()] == right
    score = result.table.fields["label"].truth
    assert (score.fixed - score.broken, score.p_value < 0.01) == (right[1] - right[0], True)


def test_a_change_away_from_the_truth_is_an_error_and_a_gain_hides_no_damage():
    truth = RIGHT.select("id", "label")
    worse = put(NEW, "label", c("label").shuffle(1), SOME)
    assert ("label", "broken") in found(compared(OLD, worse, truth=truth), "error")
    old = put(OLD, "label", c("label").shuffle(1))
    mixed = put(NEW, "label", None, ROW % 10 == 0)
    assert found(compared(old, mixed, put(AGAIN, "label", old["label"]), truth=truth), "error") == {
        ("label", "emptied")
    }


def test_a_truth_without_a_known_field_is_refused():
    with pytest.raises(InputError, match="no value for any field"):
        compared(OLD, NEW, truth=RIGHT.select("id", answer="label"))


@pytest.mark.parametrize(("new", "other"), [(5, 0), (12, 3), (530, 470)])
def test_the_p_value_is_the_exact_binomial_tail(new, other):
    tail = sum(math.comb(new + other, it) for it in range(new, new + other + 1))
    assert PairedCounts.of_two(new, other).p_value == pytest.approx(tail / 2 ** (new + other))


def test_only_tests_that_could_pass_tighten_the_threshold():
    assert (
        threshold([PairedCounts.of_two(20, 20)] * 4 + [PairedCounts.of_two(1, 1)] * 50, 0.01)
        == 0.0025
    )
