"""The first witness: the chain itself, replayed over a frame of calls as Polars expressions.

An input row has `model` and `max_tokens` as asked for, `sent_model` and `sent_max_tokens` where a
log shows them, and the other fields that the chain reads.
"""

import polars as pl

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.calls.error_classes import HAS_FAILED
from substrate_pipeline.chain.chain import Chain, Step
from substrate_pipeline.chain.fields import FIELDS, MAX_BUDGET
from substrate_pipeline.chain.rules.base import ChainRule
from substrate_pipeline.chain.rules.retries import CannotTell
from substrate_pipeline.chain.rules.sql import first_line, parse_sql

_ALWAYS_READ = ("model", "max_tokens", "attempt", "finish", "error")
_ALSO_FOR_A_FUNCTION = ("requested_model", "finish_reason", "failed")


def fired(name: str) -> str:
    """Return the name of the column that says whether a rule fired."""
    return f"fired:{name}"


def wrote(name: str, field: str) -> str:
    """Return the name of the column that holds a field as a rule left it."""
    return f"wrote:{name}:{field}"


def run_chain(chain: Chain, inputs: pl.DataFrame) -> pl.DataFrame:
    """Add `planned_model`, `planned_max_tokens`, the decision's fields and those below.

    - `unsure`: whether a rule's condition needed a field that the log lacks;
    - `named_model`: the model that a rule named for a retry, even if the chain then gave up;
    - `skips_allowed_by`, `anything_allowed_by`: the name of such a `cannot_tell` rule that fired.
    """
    state = run_before(chain, inputs).with_columns(
        planned_model="model",
        planned_max_tokens="max_tokens",
        # Deciding on what was really sent keeps one mistake from condemning the next attempt.
        model=pl.coalesce("sent_model", "model"),
        max_tokens=pl.coalesce("sent_max_tokens", "max_tokens"),
        failed=HAS_FAILED,
    )
    state = state.with_columns(
        decision=pl.when("failed")
        .then(pl.lit("give_up"))
        .when(pl.col("finish").is_not_null())
        .then(pl.lit("accept")),
        next_max_tokens="max_tokens",
        next_model=pl.lit(None, pl.String),
    )
    for step in chain.after:
        state = _run_step(chain, step, state)
    # Without a call's time, nobody knows which dated rules it fell under.
    is_placed = pl.col("started_at").is_not_null() if chain.changes_at else pl.lit(True)
    retries = is_placed & (pl.col("decision") == "retry")
    return state.with_columns(
        pl.when(is_placed).then("decision").alias("decision"),
        pl.when(retries).then(pl.col("next_max_tokens", "next_model")),
        named_model=pl.when(is_placed).then("next_model"),
        skips_allowed_by=_allowed_by(chain, "skips"),
        anything_allowed_by=_allowed_by(chain, "anything"),
    )


def _allowed_by(chain: Chain, what: str) -> pl.Expr:
    rules = (r for r in chain.rules() if isinstance(r, CannotTell) and r.allows == what)
    names = (pl.when(fired(rule.name)).then(pl.lit(rule.name)) for rule in rules)
    return pl.coalesce(pl.lit(None, pl.String), *names)


def run_before(chain: Chain, requests: pl.DataFrame) -> pl.DataFrame:
    """Turn `model` and `max_tokens`, as asked for, into what should be sent."""
    state = requests.with_columns(pl.col("attempt").fill_null(1), unsure=False)
    for step in chain.before:
        state = _run_step(chain, step, state)
    return state


def in_force(rule: ChainRule) -> pl.Expr:
    """Return whether a call's time falls within the rule's dates."""
    at = pl.col("started_at")
    limits = [at >= rule.starts] if rule.starts else []
    limits += [at < rule.ends] if rule.ends else []
    return pl.all_horizontal(pl.lit(True), *limits).fill_null(False)


def _run_step(chain: Chain, step: Step, state: pl.DataFrame) -> pl.DataFrame:
    columns, unsure = [], state["unsure"]
    for rule in step:
        try:
            columns += _run_rule(rule, state)
            if rule.when:
                unsure |= state.with_columns(unsure=_lacks_evidence(rule, rule.when))["unsure"]
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, ValueError) as error:
            problem = f"rule `{rule.name}` failed on a call: {first_line(error)}"
            raise InputError(problem, chain.file) from None
    return state.with_columns(*columns, unsure)


def _run_rule(rule: ChainRule, state: pl.DataFrame) -> list[pl.Series]:
    condition = parse_sql(rule.when).expr if rule.when else pl.lit(True)
    view = state.with_columns(
        *(pl.col(instead).alias(field) for field, instead in rule.adapter.items()),
        applies=_is_open(rule) & condition,
    )
    view = view.with_columns(applies=(pl.col("applies") & rule.fires()).fill_null(False))
    # Blanked where the rule does not apply, so that its condition can guard its assignments.
    guarded = view.with_columns(pl.when("applies").then(pl.col(set(rule.inputs()))))
    values = guarded.with_columns(**rule.assignments())
    columns = [view["applies"].alias(fired(rule.name))]
    for field in rule.assignments():
        target = rule.adapted(field)
        value = values[field].cast(FIELDS[field].dtype).zip_with(view["applies"], state[target])
        if value.dtype.is_numeric() and not value.is_between(0, MAX_BUDGET).all():
            raise ValueError(f"`{target}` would be negative, or too large for a budget")
        columns += [value.alias(target), value.alias(wrote(rule.name, target))]
    return columns


def _is_open(rule: ChainRule) -> pl.Expr:
    gates = [pl.col(fired(rule.only_if))] if rule.only_if else []
    gates += [~pl.col(fired(rule.unless))] if rule.unless else []
    return pl.all_horizontal(in_force(rule), *gates)


def _lacks_evidence(rule: ChainRule, when: str) -> pl.Expr:
    """Whether the rule might have fired, had the log held every field of its condition."""
    condition = parse_sql(when)
    gaps = [
        pl.col(name).is_null() & (~pl.col("failed") if FIELDS[name].stage == "response" else True)
        for name in condition.reads
        if FIELDS[name].may_be_unlogged
    ]
    return _is_open(rule) & condition.expr.is_null() & pl.any_horizontal(pl.lit(False), *gaps)


def fields_seen(chain: Chain) -> list[str]:
    """Return the fields that can affect the chain or its reference. A function gets these."""
    seen = {*_ALWAYS_READ, *chain.reads, *(_ALSO_FOR_A_FUNCTION if chain.function else ())}
    fields = [name for name, field in FIELDS.items() if name in seen and field.stage != "decision"]
    return fields + (["started_at"] if chain.changes_at else [])


def chain_inputs(chain: Chain, calls: pl.DataFrame) -> pl.DataFrame:
    """Reduce calls to what can affect the chain, so that few inputs are distinct.

    They must have been through `with_earlier_attempts`.
    """
    error = pl.col("error")
    if not chain.function and "error" not in chain.reads:
        error = pl.when(error.is_not_null()).then(pl.lit("error"))
    derived = {
        "model": pl.coalesce("requested_model", "model", "served_model"),
        "attempt": pl.col("ordinal"),
        "error": error,
        "started_at": rounded_time(chain),
    }
    fields = (name for name in fields_seen(chain) if name != "failed")
    return calls.select(
        *(derived.get(name, pl.col(name)).alias(name) for name in fields),
        sent_model="model",
        sent_max_tokens="max_tokens",
    )


def rounded_time(chain: Chain) -> pl.Expr:
    """Round a call's time down to midnight, or to a later instant at which the chain changes."""
    time = pl.col("started_at")
    changes = (pl.when(time >= change).then(pl.lit(change)) for change in chain.changes_at)
    return pl.max_horizontal(time.dt.truncate("1d"), *changes)
