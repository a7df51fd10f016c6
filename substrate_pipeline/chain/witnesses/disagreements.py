"""Compares the chain with its Python reference on the same inputs, and says how they differ."""

import polars as pl

from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.fields import Call
from substrate_pipeline.chain.user_function import UserFunction, user_code
from substrate_pipeline.chain.witnesses.reference import run_built_ins, run_function
from substrate_pipeline.chain.witnesses.replay import fields_seen, fired, run_chain
from substrate_pipeline.findings.finding import Rule

REFERENCE_DISAGREES = Rule(
    "reference_disagrees",
    "chain",
    "error",
    meaning="The chain and its Python reference decide a call differently, or the reference "
    "raised an exception.",
    advice="Call your function with the input shown, and correct it or the chain. With no "
    "`reference` in the chain file, this is a bug in Substrate: please report it.",
)

_ANSWER = {
    "planned_model": pl.String,
    "planned_max_tokens": pl.Int64,
    "decision": pl.String,
    "next_max_tokens": pl.Int64,
    "next_model": pl.String,
    "fired": pl.String,
    "problem": pl.String,
}


def diff(chain: Chain, inputs: pl.DataFrame) -> pl.DataFrame:
    """Return `run_chain`'s columns, the reference's answers, and `agrees`: null if not compared."""
    names = sorted(rule.name for rule in chain.rules())
    that_fired = (pl.when(fired(name)).then(pl.lit(name)) for name in names)
    ran = run_chain(chain, inputs).with_columns(
        fired=pl.concat_str(that_fired, separator=" ", ignore_nulls=True)
    )
    if chain.function:
        answers, agrees = _ask(chain, chain.function, ran), _function_agrees()
    elif chain.witness == "built-in":
        answers = [run_built_ins(chain, call) for call in inputs.iter_rows(named=True)]
        agrees = pl.all_horizontal(_same(name) for name in _ANSWER if name != "problem")
    else:
        answers, agrees = [{}] * inputs.height, pl.lit(None, pl.Boolean)
    reference = pl.DataFrame(answers, _ANSWER).select(pl.all().name.prefix("reference_"))
    return ran.hstack(reference).with_columns(agrees=agrees)


def decision_text(prefix: str = "") -> pl.Expr:
    """Return a decision in words, such as "retry with 96 tokens"."""
    return pl.concat_str(
        pl.col(f"{prefix}decision").cast(pl.String),
        pl.format("with {} tokens", f"{prefix}next_max_tokens"),
        pl.format("on {}", f"{prefix}next_model"),
        separator=" ",
        ignore_nulls=True,
    )


def disagreements(chain: Chain, compared: pl.DataFrame) -> pl.DataFrame:
    """Add `input` (as JSON), `expected`, `actual` and `message` to rows of `diff`."""
    expected, actual = decision_text(), decision_text("reference_")
    if not chain.function:
        expected, actual = _with_plan(expected, ""), _with_plan(actual, "reference_")
    who = pl.lit(chain.function.name if chain.function else "the built-in reference")
    answer = pl.coalesce("reference_problem", pl.format("says {}", actual))
    given = pl.struct(fields_seen(chain)).struct.json_encode()
    return compared.with_columns(
        input=given,
        expected=expected,
        actual=pl.coalesce("reference_problem", actual),
        message=pl.format("the chain says {}, but {} {}, given {}", expected, who, answer, given),
    )


def _with_plan(decision: pl.Expr, prefix: str) -> pl.Expr:
    """Describe all that the self-check compares: request, decision and the rules that fired."""
    model, budget = (pl.col(f"{prefix}planned_{name}") for name in ("model", "max_tokens"))
    plan = [value.cast(pl.String).fill_null("null") for value in (model, budget)]
    return pl.format("send {} with {} tokens, then {} [{}]", *plan, decision, f"{prefix}fired")


def _ask(chain: Chain, function: UserFunction, ran: pl.DataFrame) -> list[Call]:
    # A chain with no rule about failures makes no claim about calls that brought no response.
    has_claim = pl.col("finish").is_not_null() | chain.handles_failures
    asked = ran.select(has_claim & pl.col("decision").is_not_null()).to_series()
    calls = ran.select(fields_seen(chain)).iter_rows(named=True)
    with user_code(function.folders):
        return [
            run_function(function.decide, call) if is_asked else {}
            for call, is_asked in zip(calls, asked, strict=True)
        ]


def _function_agrees() -> pl.Expr:
    ours, theirs = pl.col("decision"), pl.col("reference_decision")
    # After a failure there is no answer to accept, so `accept` and `give_up` mean the same.
    both_stop = pl.col("failed") & (ours != "retry") & (theirs != "retry")
    same_budget = pl.col("next_max_tokens").is_null() | _same("next_max_tokens")
    same_model = pl.coalesce("next_model", "model").eq_missing(
        pl.coalesce("reference_next_model", "model")
    )
    return (
        pl.when(pl.col("reference_problem").is_not_null())
        .then(False)
        .when(theirs.is_not_null())
        .then(((ours == theirs) | both_stop) & same_budget & same_model)
    )


def _same(name: str) -> pl.Expr:
    return pl.col(name).eq_missing(pl.col(f"reference_{name}"))
