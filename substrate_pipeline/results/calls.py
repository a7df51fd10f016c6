"""The results of checking calls: `verify`, each source in `run`, and `prove`."""

from typing import Any, Literal

from pydantic import Field

from substrate_pipeline.base.records import Moment, Record
from substrate_pipeline.results.findings import FindingTotals, StaleWaiver


class LineCounts(Record):
    """Where the lines of some logs went. The four kinds add up to `total`."""

    total: int
    call: int
    not_a_call: int
    rejected: int
    unfinished: int


class ContractCounts(Record):
    """Of the calls with a finish reason, how many kept their contract and how many broke it."""

    passed: int
    violated: int


class CheckCounts(Record):
    """How many calls had the fields that a check needs, and how many of those failed it."""

    checked: int
    failed: int


class CallTotals(Record):
    """What the contract samples add up to."""

    calls: int
    sampled: int
    """The calls that have a finish reason."""
    failed: int | None
    """Null if the log has no column that could show a failure."""
    untimed: int
    finish_reasons: dict[str, int]
    input_tokens: int | None
    """Null if no answered call has the count. So is `output_tokens`."""
    output_tokens: int | None
    cached_tokens: int | None = 0
    """How many of the input tokens are logged as cached, or null if `input_tokens` is."""
    reasoning_tokens: int | None = 0
    contract: ContractCounts
    pass_rate_at_least: float | None
    """Wilson's one-sided 95% lower bound on the share of them that keep their contract."""
    held_to: dict[str, int]
    """By provider, how many calls were checked against its contract."""
    checks: dict[str, CheckCounts]


class DriftCounts(Record):
    """How many comparisons of a day with its past had each result."""

    steady: int
    drift: int
    too_few_calls: int


class ReferenceCounts(Record):
    """The chain against its Python reference, on the calls that have a finish reason.

    `decisions` counts the failed calls too.
    """

    matched: int
    mismatched: int
    not_checked: int
    decisions: dict[str, int]


class ProductionCounts(Record):
    """Production against the chain, on all calls."""

    as_expected: int
    wrong: int
    pending: int
    cannot_tell: int
    not_judged: int
    models_checked: int
    wasted_tokens: int
    """Those of unexpected retries, and of calls whose retry was missed or budget too small."""
    doubts: dict[str, int]


class RequestCounts(Record):
    """Of the requests whose attempts are linked, how many ended with a failure."""

    total: int
    unanswered: int


class DecisionTotals(Record):
    """What the chain verdicts add up to."""

    chain: ReferenceCounts
    production: ProductionCounts
    requests: RequestCounts = RequestCounts(total=0, unanswered=0)


class Cost(Record):
    """What the calls cost, in US dollars. The unpriced ones are not in the sum."""

    usd: float | None
    """Null if no call could be priced."""
    wasted_usd: float
    """What the findings cost. A call with two findings is wasted once."""
    unpriced_calls: int


class Breakdown(Record):
    """The totals of one model, tag's value, day, hour or session. Null is as for the whole."""

    calls: int
    failed: int | None
    finish_reasons: dict[str, int]
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    reasoning_tokens: int | None
    cost_usd: float | None
    unpriced_calls: int
    typical_latency_ms: int | None
    """The geometric mean of the answered calls' durations."""
    median_latency_ms: float | None = None
    """Of the answered calls, to two significant digits."""
    p95_latency_ms: float | None = None


class Period(Record):
    """When the first and the last call started."""

    first: Moment
    last: Moment


class Timeline(Record):
    """The calls of each hour, or of each of the last 60 days, from `start` on."""

    step: Literal["hour", "day"]
    start: Moment
    calls: list[int]
    failed: list[int]
    cost_usd: list[float]


class FailureCounts(Record):
    """The calls that failed for one cause."""

    cause: str
    calls: int
    in_incidents: int
    unanswered: int | None
    """The requests that met it and got no answer. Null if the log does not link their attempts."""


class Spender(Record):
    """A session, or a value of a tag, that is among the dearest."""

    by: str
    value: str
    calls: int
    cost_usd: float


class Saving(Record):
    """Money that went on sending the same text again."""

    what: Literal["uncached_prefix", "history"]
    """A prompt's start that a cache would have held, or a session's earlier turns."""
    model: str | None
    calls: int
    usd: float
    """What a cache would have saved at most, or what the history cost."""
    share: float
    """Of the source's cost, or for history of its sessions' cost."""


class HotSpot(Record):
    """A model or tag that has more of the truncations or failures than chance explains.

    It has at least 3 of them, half of them, and 1.5 times its share of the calls. A binomial test,
    corrected for the number of models and tags, gives p ≤ 0.05.
    """

    what: str
    where: str
    count: int
    total: int
    share_of_calls: float


class BudgetAdvice(Record):
    """The budget that would have left 99% of some answers whole."""

    max_tokens: int
    """A Kaplan–Meier estimate, since a truncated answer was longer than it looks."""
    answers: int
    truncated: int
    is_extrapolated: bool
    """Whether so many were cut that it is read from a fitted log-normal curve."""


class MappingShown(Record):
    """What was worked out from the names and the values of a log's columns."""

    inferred: dict[str, str]
    """The path of each field that its usual names did not find."""
    unused: list[str]
    """The first ten columns that look relevant, and were not read."""
    doubts: list[str]
    """Each choice that was close, with the setting that decides it."""


class SourceTotals(FindingTotals, DecisionTotals, CallTotals):
    """Everything that is counted about one source's calls, with all its findings."""

    drift: DriftCounts
    rejected: int
    lines: LineCounts
    witness: str
    """What the chain was compared with: the user's function by name, `built-in` or `none`."""
    cost: Cost | None = None
    """Null only in a verdict that an earlier release stored."""
    mapping: MappingShown = MappingShown(inferred={}, unused=[], doubts=[])
    hot_spots: list[HotSpot] = Field([])
    budgets: dict[str, BudgetAdvice] = Field({})
    """By model, or with `--by` for each of its values."""
    by: dict[str, Breakdown] | None = None
    """With `--by`. If that is given twice, a key is two values with ` / ` between them."""
    models: dict[str, Breakdown] = Field({})
    """The costliest 20."""
    period: Period | None = None
    timeline: Timeline | None = None
    failures: list[FailureCounts] = Field([])
    dearest: list[Spender] = Field([])
    savings: list[Saving] = Field([])
    not_logged: list[str] = Field([])
    """The fields that no call has, those that would add the most first."""


class ChangedDecision(Record):
    """One call that two chains decide differently."""

    file: str
    line: int
    subject: str
    before: str
    after: str


class WhatIf(Record):
    """What would change if the same calls went through a newer chain."""

    changed: int
    """The calls whose decision differs, including the budget and model of its retry."""
    transitions: dict[str, int]
    rerouted: int
    """The calls that the `before` rules would send otherwise. They are not priced."""
    max_extra_tokens: int
    """The most that the changes can add, if each further attempt fills its budget and fails."""
    unpriced: int
    """The requests that are left out of that, because their budget is not logged."""
    saved_tokens: int
    """What was spent on retries that the new chain would not make."""
    max_extra_usd: float | None
    """The extra tokens at the dearest rate of any model that they go to, or null if unknown."""
    saved_usd: float | None
    """The saved tokens in money, or null if one of their calls has no price."""
    would_cut: int
    """The whole answers that were longer than the new chain's lower budget."""
    examples: list[ChangedDecision]


class VerifyResult(SourceTotals):
    """What `substrate verify --json` prints."""

    chain_file: str | None
    what_if: WhatIf | None = None
    rules_off: list[str]
    stale_waivers: list[StaleWaiver]


class Counterexample(Record):
    """The smallest input on which a chain and its reference disagree."""

    input: dict[str, Any]
    expected: str
    actual: str
    message: str


class ProvedPair(Record):
    """One composition of rules, checked against its reference."""

    shape: str
    rules: list[str]
    reference: str
    samples: int
    mismatches: int
    every_combination: bool
    counterexample: Counterexample | None = None


class ProofResult(FindingTotals):
    """What `substrate prove --json` prints."""

    pairs: list[ProvedPair]
    samples: int
    mismatches: int
    never_fire: list[str]
    not_checked: list[str]
