import pytest

from substrate_pipeline.chain.fields import FIELDS
from substrate_pipeline.chain.rules.sql import FUNCTIONS, parse_sql

SCHEMA = {name: field.dtype for name, field in FIELDS.items()}


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("attempts > 1", "did you mean `attempt`"),
        ('model = "gpt"', "single quotes"),
        ("attempt > (SELECT 1)", "other rows"),
        ("attempt > avg(attempt)", "not a function of one call"),
        ("abs(attempt) OVER () > 1", "other rows"),
        ("random() < 0.5", "not a function of one call"),
        ("now() IS NULL", "not a function of one call"),
        ("current_date IS NULL", "unknown field"),
        ("attempt IN (SELECT * FROM read_csv('x'))", "other rows"),
        ("model > 1", "not valid"),
        ("attempt >", "not valid"),
        ("attempt max_tokens", "lacks an operator"),
        ("finish = 'content_filter'", "never 'content_filter'"),
        ("FINISH IN ('stop', 'lenght')", "did you mean `length`"),
    ],
)
def test_refused(source, problem):
    with pytest.raises(ValueError, match=problem):
        parse_sql(source)


def test_names_ignore_case_and_text_does_not():
    sql = parse_sql("LOWER(Model) = 'It''s SELECT' AND Attempt < 3 -- don't loop")
    assert (sql.reads, sql.texts, sql.numbers) == ({"model", "attempt"}, {"It's SELECT"}, {3})


@pytest.mark.parametrize("function", FUNCTIONS)
def test_every_listed_function_exists_and_sees_one_row(function):
    numbers = ["attempt", "attempt, 2", "attempt AS text", "failed, 1, 2"]
    for arguments in (*numbers, "model", "model, 'a'", "model, 1", "model, 'a', 'b'"):
        try:
            sql = parse_sql(f"{function}({arguments})")
        except ValueError:
            continue
        assert sql.expr.meta.is_row_separable(schema=SCHEMA)
        return
    pytest.fail("no call of it is valid")
