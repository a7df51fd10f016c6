"""The checks of each call against its provider's contract, and the findings that they raise."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from substrate_pipeline.calls.contracts import ANY, ModelContract, contracts, documented_reasons
from substrate_pipeline.calls.distinct_rows import map_rows
from substrate_pipeline.calls.fixtures import call_subject
from substrate_pipeline.calls.formats import all_formats, formats_that
from substrate_pipeline.calls.model_names import MODEL, fits_any, is_substitute
from substrate_pipeline.findings.finding import Findings, Rule

_REASON, _FINISH, _BUDGET = pl.col("finish_reason"), pl.col("finish"), pl.col("max_tokens")
_SPENT, _INPUT, _OUTPUT = map(pl.col, ("budgeted_tokens", "input_tokens", "output_tokens"))
_IS_SILENT = _REASON.is_null() & pl.col("error").is_null()


@dataclass(frozen=True, slots=True)
class Check(Rule):
    """A test of one call. `fails` is null where the log lacks the fields that it needs."""

    fails: pl.Expr
    message: pl.Expr
    brief: pl.Expr = field(default_factory=lambda: pl.lit(None))
    """The message without its remedy, if it has one."""
    remedy: pl.Expr = field(default_factory=lambda: pl.lit(None))
    """The lines to add to `substrate.toml` that would allow the call."""


def _toml_string(text: pl.Expr) -> pl.Expr:
    """Quote text for TOML, whose escapes are JSON's except that it also forbids DEL."""
    quoted = pl.struct(s=text).struct.json_encode().str.slice(len('{"s":')).str.head(-1)
    return quoted.str.replace_all("\x7f", r"\u007f", literal=True)


ALLOW_IT = " To allow it, put at the top of substrate.toml: "
_MODEL_IN_TOML = _toml_string(MODEL.fill_null("*"))
_ALLOWANCE_LINE = pl.format(
    'contracts = [{{ model = {}, finish_reasons = {{ {} = "{}" }} }}]',
    _MODEL_IN_TOML,
    _toml_string(_REASON),
    _FINISH,
)
_ALLOWANCE_TABLE = pl.format(
    '[[contracts]]\nmodel = {}\nfinish_reasons = {{ {} = "{}" }}',
    _MODEL_IN_TOML,
    pl.when(_REASON.str.contains(r"^[A-Za-z0-9_-]+$"))
    .then(_REASON)
    .otherwise(_toml_string(_REASON)),
    _FINISH,
)
_NOT_DOCUMENTED = pl.format(
    "`{}` is not a finish reason that {} documents{}.",
    _REASON,
    pl.col("contract").replace({ANY: "any provider", "otel": "any provider"}),
    _FINISH.replace_strict(
        {"stop": ", but a known spelling of a normal stop", "other": ""},
        default=pl.format(", but a known spelling of `{}`", _FINISH),
    ),
)
_IS_EMPTY = pl.coalesce(
    pl.when(pl.col("reasoning_tokens") >= _OUTPUT).then(True), ~pl.col("has_answer"), _OUTPUT == 0
)
UNDOCUMENTED_FINISH_REASON = Check(
    "undocumented_finish_reason",
    "contract",
    "error",
    meaning="The finish reason is not one that the API documents, so code may not handle it.",
    advice="Handle the value in your code, then allow it under `[[contracts]]`.",
    fails=~pl.col("documented"),
    message=pl.concat_str(_NOT_DOCUMENTED, pl.lit(ALLOW_IT), _ALLOWANCE_LINE),
    brief=_NOT_DOCUMENTED,
    remedy=_ALLOWANCE_TABLE,
)
OVER_BUDGET = Check(
    "over_budget",
    "contract",
    "error",
    meaning="The model wrote more tokens than the request allowed.",
    advice="Check that the budget reaches the server, under the name that it expects.",
    details="A call with server-side tools or several answers may pass its budget, and so may "
    "xAI's reasoning.",
    # Only Anthropic takes a budget of 0 at its word; elsewhere it stands for none.
    fails=pl.when((_BUDGET > 0) | (pl.col("contract") == "anthropic")).then(_SPENT > _BUDGET),
    message=pl.format("{} output tokens on a budget of {}", _SPENT, _BUDGET),
)
MISSING_FINISH_REASON = Check(
    "missing_finish_reason",
    "contract",
    "warning",
    meaning="The call has neither a finish reason nor an error, so its answer may be cut short.",
    advice="Log the finish reason, and treat a stream that ends without one as failed.",
    fails=pl.when(~pl.col("reason_is_unrecorded")).then(_IS_SILENT),
    message=pl.lit("no finish reason, and no error was logged"),
)
USAGE_INCONSISTENT = Check(
    "usage_inconsistent",
    "contract",
    "warning",
    meaning="The token counts break the provider's own identities, or are not whole numbers.",
    advice="Look for an adapter that drops or doubles reasoning or cached tokens.",
    fails=pl.when(
        pl.col("usage_problem").is_not_null()
        | (pl.col("total_tokens") - _INPUT - _OUTPUT).is_not_null()
        | (pl.col("reasoning_tokens") - _OUTPUT).is_not_null()
        | (pl.col("cached_tokens") - _INPUT).is_not_null()
    ).then(pl.col("usage_problem").is_not_null()),
    message=pl.col("usage_problem"),
)
SUSPECT_TRUNCATION = Check(
    "suspect_truncation",
    "contract",
    "warning",
    meaning="The answer used exactly its budget, yet its finish reason is not a truncation. With "
    "no budget logged, the lengths of answers pile up at the largest.",
    advice="One may be chance. Many mean that answers are cut unnoticed: raise the budget, and "
    "check that the finish reason reaches your code.",
    details="A pile takes 3 different prompts at a round length of 48 or more, or 5 at another, "
    "and 5 times as many as the lengths below lead one to expect. Fixed answers pass.",
    fails=pl.when(_FINISH.is_not_null() & _SPENT.is_not_null() & (_BUDGET > 0)).then(
        (_SPENT == _BUDGET) & (_FINISH != "length")
    ),
    message=pl.format("`{}` after exactly its budget of {} tokens", _REASON, _BUDGET),
)
EMPTY_TRUNCATION = Check(
    "empty_truncation",
    "contract",
    "warning",
    meaning="The budget ran out before any answer was written, usually on reasoning.",
    advice="Raise the budget, or lower the reasoning effort.",
    fails=pl.when(_FINISH.is_not_null() & _IS_EMPTY.is_not_null() & _BUDGET.ne_missing(0)).then(
        _IS_EMPTY & (_FINISH == "length")
    ),
    message=pl.concat_str(
        pl.lit("truncated with no answer"),
        pl.format(" after {} reasoning tokens", pl.col("reasoning_tokens").replace(0, None)),
        ignore_nulls=True,
    ),
)
MODEL_SUBSTITUTED = Check(
    "model_substituted",
    "contract",
    "warning",
    meaning="Another model answered than the one sent. A dated snapshot is the same model.",
    advice="Check the proxy's routing. If it is intended, list it as `served_as`.",
    details="An alias, a deployment, a profile or a route, such as `fast` or `gpt-4o-prod`, is "
    "not judged.",
    fails=pl.col("substituted"),
    message=pl.format("sent to `{}`, but served by `{}`", "model", "served_model"),
)
UNREADABLE_FIELD = Check(
    "unreadable_field",
    "reading",
    "warning",
    meaning="A call's time, budget or attempt cannot be read in only one way, and was left out.",
    advice="Log times as ISO 8601 and counts as whole numbers.",
    fails=pl.col("field_problem").is_not_null(),
    message=pl.col("field_problem"),
)
CHECKS = tuple(value for value in list(globals().values()) if isinstance(value, Check))


def check_calls(calls: pl.DataFrame, extensions: Sequence[ModelContract]) -> pl.DataFrame:
    """Add a column for each check, named after it, that is true where the call fails it.

    `calls` must have been through `with_extensions`.
    """
    allowed = [e.applies() & _REASON.is_in(list(e.finish_reasons)) for e in extensions]
    documented = [_documents(name) for name in calls["contract"].unique()]
    intended = [
        e.applies() & fits_any("served_model", e.served_as, any_case=True)
        for e in extensions
        if e.served_as
    ]
    differs = map_rows(calls.select("model", "served_model"), is_substitute, pl.Boolean())
    is_intended = pl.col("model").is_not_null() & pl.any_horizontal(False, *intended)
    return calls.with_columns(
        reason_is_unrecorded=reason_is_unrecorded(calls),
        substituted=~is_intended & pl.lit(differs),
        documented=pl.when(_REASON.is_not_null()).then(
            pl.any_horizontal(False, *documented, *allowed)
        ),
    ).with_columns(check.fails.alias(check.name) for check in CHECKS)


def reason_is_unrecorded(calls: pl.DataFrame) -> pl.Series:
    """Return which calls lack a finish reason only because their log does not record one.

    Some tools never record one. For any other log, that is assumed on a day on which none of its
    calls has one, unless they are streams, which may all have broken off. `calls` must hold whole
    days.
    """
    is_silent = calls.select(_IS_SILENT).to_series()
    if not is_silent.any():
        return is_silent
    formats = all_formats({}).items()
    never = [name for name, format_ in formats if not format_.records_reasons]
    loggers = [name for name, format_ in formats if format_.contract in (ANY, "otel")]
    is_only_counts = _OUTPUT.is_not_null() & pl.all_horizontal(
        pl.col("call_id", "has_answer").is_null()
    )
    # A provider's own response always has a reason, so a single one without it is a finding.
    is_telling = (_IS_SILENT.sum() > 1) | pl.col("format").is_in(loggers) | is_only_counts
    in_no_call = ((_REASON.count() == 0) & is_telling).over("day", "file_id", "format")
    is_stream = pl.col("format").is_in(formats_that("streamed")) & ~is_only_counts
    is_habit = pl.col("format").is_in(never) | (in_no_call & ~is_stream)
    return calls.select(_IS_SILENT & is_habit).to_series()


def contract_findings(checked: pl.DataFrame) -> pl.DataFrame:
    """Return a finding for each check that a call failed, given the result of `check_calls`."""
    found = [
        check.rows(
            checked.filter(check.name),
            subject=call_subject(),
            message=check.message,
            brief=check.brief,
            remedy=check.remedy,
            model=MODEL,
        )
        for check in CHECKS
        if checked[check.name].any()
    ]
    return pl.concat([Findings.of(), *found])


def with_extensions(calls: pl.DataFrame, extensions: Sequence[ModelContract]) -> pl.DataFrame:
    """Apply the user's `[[contracts]]` to each call's `contract` and `finish`.

    Where two entries apply, the later one wins.
    """
    contract, finish = pl.col("contract"), pl.col("finish")
    for extension in extensions:
        if provider := extension.provider:
            open_to = [ANY, *(["openai"] if contracts().api[provider].openai_shaped else [])]
            is_open = extension.applies() & pl.col("contract").is_in(open_to)
            contract = pl.when(is_open).then(pl.lit(provider)).otherwise(contract)
        for reason, meant in extension.finish_reasons.items():
            is_meant = extension.applies() & (reason == _REASON)
            finish = pl.when(is_meant).then(pl.lit(meant)).otherwise(finish)
    return calls.with_columns(contract=contract, finish=finish)


def _documents(name: str) -> pl.Expr:
    contract, reasons = contracts().api[name], documented_reasons(name)
    if contract.ignores_case:
        known = _REASON.str.to_lowercase().is_in([reason.lower() for reason in reasons])
    else:
        known = _REASON.is_in(reasons)
    for other in contract.flat_rows_include:
        known |= (pl.col("format") == "flat") & _REASON.is_in(documented_reasons(other))
    return (pl.col("contract") == name) & known
