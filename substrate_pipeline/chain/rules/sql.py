"""The SQL expressions of a chain file, limited to what one row's own fields can decide."""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

import polars as pl

from substrate_pipeline.base.errors import did_you_mean
from substrate_pipeline.chain.fields import FIELDS

LONGEST, MOST_TERMS, DEEPEST = 50_000, 400, 30
# Listing what is allowed keeps out aggregates, windows, subqueries, the clock and chance,
# including any that a later Polars adds.
FUNCTIONS = (
    *("abs", "cast", "ceil", "coalesce", "concat", "ends_with", "floor", "greatest", "if"),
    *("ifnull", "least", "length", "lower", "mod", "nullif", "pow", "power", "regexp_like"),
    *("replace", "round", "starts_with", "strpos", "substr", "trim", "upper"),
)
_KEYWORDS = (
    *("and", "as", "between", "case", "distinct", "else", "end", "false", "from", "ilike", "in"),
    *("is", "like", "not", "null", "or", "then", "true", "when"),
    *("bigint", "double", "int", "integer", "text", "varchar"),
)
_TOKEN = re.compile(
    r"""'(?P<text>(?:[^']|'')*)' | --[^\n]* | (?P<number>\d+(?:\.\d+)?)
    | (?P<word>[^\W\d]\w*)(?P<call>\s*\()? | "(?P<quoted>[^"]*)" """,
    re.VERBOSE,
)
_ENUMERATED = "|".join(name for name, field in FIELDS.items() if field.kind.allowed)
_COMPARED = re.compile(
    rf"\b({_ENUMERATED})\s*(?:==?|<>|!=|(?:not\s+)?in\s*\()\s*((?:'[^']*'[\s,]*)+)"
)


@dataclass(frozen=True, slots=True)
class Sql:
    """A parsed expression, with its type and the fields and constants that it names."""

    expr: pl.Expr
    dtype: pl.DataType
    reads: frozenset[str]
    numbers: frozenset[int]
    texts: frozenset[str]


@lru_cache(maxsize=1024)
def parse_sql(source: str) -> Sql:
    """Parse and check an expression, or raise a ValueError that says what to change."""
    _check_size(source)
    source = _TOKEN.sub(_known_word, source)
    _check_compared_values(source)
    try:
        expr = pl.sql_expr(source)
        dtype = _probe().select(expr).dtypes[0]
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ValueError(f"`{source}` is not valid: {first_line(error)}") from None
    if not expr.meta.undo_aliases().meta.eq(expr):
        raise ValueError(f"`{source}` lacks an operator before its last word")
    tokens = list(_TOKEN.finditer(source))
    return Sql(
        expr,
        dtype,
        reads=frozenset(expr.meta.root_names()),
        numbers=frozenset(
            int(token["number"].split(".")[0]) for token in tokens if token["number"]
        ),
        texts=frozenset(token["text"].replace("''", "'") for token in tokens if token["text"]),
    )


def first_line(error: BaseException) -> str:
    """Return the first line of an exception's text."""
    return str(error).strip().partition("\n")[0]


def _check_size(source: str) -> None:
    """Refuse what would take Polars minutes to plan, or overflow its stack."""
    if len(source) > LONGEST:
        raise ValueError(f"the expression is longer than the limit of {LONGEST:,} characters")
    outline = _TOKEN.sub(_outlined, source)
    if len(re.findall(r"[^\s,)]", outline)) > MOST_TERMS:
        raise ValueError(
            f"the expression has more than {MOST_TERMS} names, operators and brackets; "
            "list values with IN (...), or split it over several rules"
        )
    steps = (1 if bracket == "(" else -1 for bracket in re.findall(r"[()]", outline))
    if max(accumulate(steps), default=0) > DEEPEST:
        raise ValueError(f"the expression is nested more than {DEEPEST} brackets deep")


def _outlined(token: re.Match[str]) -> str:
    """Return one letter for a name or a keyword, and nothing for a constant or a comment."""
    return "w" * bool(token["word"] or token["quoted"]) + "(" * bool(token["call"])


def _known_word(token: re.Match[str]) -> str:
    """Return the token, in lower case if it is a name. Refuse a name that is not allowed."""
    word = token["word"] or token["quoted"]
    if word is None:
        return token[0]
    name = word.lower()
    if name in ("select", "over"):
        raise ValueError(f"`{word}` looks at other rows; a rule sees only its own call")
    if token["call"] and name not in (*FUNCTIONS, *_KEYWORDS):
        allowed = ", ".join(FUNCTIONS)
        raise ValueError(f"`{word}()` is not a function of one call; these are: {allowed}")
    if not token["call"] and name not in FIELDS and (token["quoted"] or name not in _KEYWORDS):
        hint = did_you_mean(name.replace("completion", "output").replace("prompt", "input"), FIELDS)
        raise ValueError(f"unknown field `{word}` (text goes in single quotes){hint}")
    return token[0].lower()


def _check_compared_values(source: str) -> None:
    """Refuse a value that its field never has, since the rule would silently never fire."""
    for field, listed in _COMPARED.findall(source):
        known = FIELDS[field].kind.allowed
        for value in re.findall(r"'([^']*)'", listed):
            if value not in known:
                raise ValueError(f"`{field}` is never '{value}'{did_you_mean(value, known)}")


def _probe() -> pl.DataFrame:
    """Return one row of nulls, which shows a type error and cannot cause any other."""
    return pl.DataFrame([{}], schema={name: field.dtype for name, field in FIELDS.items()})
