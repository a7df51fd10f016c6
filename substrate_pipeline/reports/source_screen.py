"""What a source's owner is told of it: what was spent and where, and what was checked.

It is plain text, which each format escapes. A line is a label and a text, and an empty label adds
to the line before.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta

from substrate_pipeline.reports.formatting import (
    clipped,
    counted,
    dollars,
    duration,
    first_few,
    in_words,
    listed,
)
from substrate_pipeline.reports.wording import UNLINKED, is_unlinked
from substrate_pipeline.results.calls import (
    Breakdown,
    FailureCounts,
    MappingShown,
    Period,
    Saving,
    SourceTotals,
    Timeline,
)
from substrate_pipeline.results.findings import Incident

_Line = tuple[str, str]
MODELS_SHOWN = 5
_BUDGETS_SHOWN = _CAUSES_SHOWN = 3
_FINISH_REASONS_SHOWN, _WIDEST_VALUE = 12, 48
_WITNESSES = {"built-in": "the built-in reference (a self-check)", "none": "a reference"}
_BARS = "·▁▂▃▄▅▆▇█"
_WOULD_SHOW = {
    "error": ("failures", "which calls failed, and why"),
    "input_tokens": ("input tokens", "what each call cost"),
    "output_tokens": ("output tokens", "what each call cost"),
    "finish_reason": ("finish reasons", "which answers were cut or filtered"),
    "model": ("models", "which price applies"),
    "time": ("times", "when things went wrong"),
    "attempt": ("attempts", "with a `request_id`, whether a retry healed a failure"),
    "duration_ms": ("durations", "how long users wait"),
    "max_tokens": ("token budgets", "which answers ran into theirs"),
    "cached_tokens": ("cached tokens", "whether a cache would save money"),
    "session_id": ("sessions", "what each conversation costs"),
}


def incident_lines(incidents: Sequence[Incident]) -> Iterator[_Line]:
    """Yield the worst incidents, where they are not listed in full beside the other lines."""
    unwaived = [it.summary for it in incidents if not it.waived]
    for number, summary in enumerate(first_few(unwaived, _CAUSES_SHOWN)):
        yield "" if number else "Wrong", summary


def usage_lines(source: SourceTotals, *, with_sparklines: bool = True) -> Iterator[_Line]:
    """Yield how many calls there were, which failed, and where the money and the time went."""
    counts = {"failed": source.failed or 0, "with no time": source.untimed if source.period else 0}
    period = f" {_period_text(source.period)}" if source.period else ""
    yield "Calls", f"{source.calls:,}{period}{listed(counts, '; ')}"
    yield from _failure_lines(source)
    tokens = {"in": source.input_tokens, "out": source.output_tokens}
    if told := [f"{count:,} {side}" for side, count in tokens.items() if count is not None]:
        told[0] += f" ({source.cached_tokens:,} cached)" if source.cached_tokens else ""
        yield "Tokens", ", ".join(told)
    yield from _cost_lines(source)
    if len(source.models) == 1 and "model" not in source.not_logged:
        yield "Model", ": ".join(filter(None, (*source.models, _latency_text(source))))
    elif len(source.models) == 1 and _latency_text(source):
        yield "Latency", _latency_text(source)
    if source.timeline and with_sparklines:
        yield from _timeline_lines(source.timeline)
    if source.cost and source.cost.usd:
        yield from _dearest_lines(source, source.cost.usd)
    for number, saving in enumerate(source.savings[:_CAUSES_SHOWN]):
        yield "" if number else "To save", _saving_text(saving)


def check_lines(source: SourceTotals, *, verbose: bool = False) -> Iterator[_Line]:
    """Yield what was read and checked, and what the log cannot show."""
    if source.sampled:
        yield "Finishes", listed(dict(list(source.finish_reasons.items())[:_FINISH_REASONS_SHOWN]))
        yield from _hot_spot_lines(source, "truncations")
        yield from _budget_lines(source)
        yield from _contract_lines(source, verbose)
    if verbose:
        yield "Drift", _drift_text(source)
    elif source.drift.steady and not source.drift.drift:
        yield "Drift", "none, where a day had enough calls to compare with the weeks before"
    has_a_chain = source.production.not_judged < source.calls
    if (verbose or has_a_chain) and (source.sampled or source.failed):
        yield "Decisions", listed(source.chain.decisions) or "none"
        yield "Chain", _chain_text(source)
        yield from _production_lines(source)
    lines = source.lines
    kinds = {"in calls": lines.call, "other": lines.not_a_call}
    kinds |= {"rejected": lines.rejected, "unfinished": lines.unfinished}
    if verbose or lines.total != lines.call:
        yield "Lines", f"{lines.total:,}" + listed(kinds, ": ")
    yield from _mapping_lines(source.mapping)
    if missing := source.not_logged:
        names = ", ".join(_WOULD_SHOW[name][0] for name in missing)
        gain = f"`{missing[0]}` would show {_WOULD_SHOW[missing[0]][1]}"
        yield "Unknown", f"{names}: not logged, or not recognised. {gain}"


def breakdown_rows(by: Mapping[str, Breakdown], most: int) -> list[list[str]]:
    """Return a header and the first rows of a table, without the columns that are unknown."""

    def number(count: int | None) -> str:
        return "" if count is None else f"{count:,}"

    rows = [["", "calls", "failed", "tokens in", "tokens out", "cost", "median", "95% within"]]
    for value, it in list(by.items())[:most]:
        counts = map(number, (it.calls, it.failed, it.input_tokens, it.output_tokens))
        cost = "" if it.cost_usd is None else dollars(it.cost_usd)
        if cost and it.unpriced_calls:
            cost = f"{cost} and unpriced" if it.cost_usd else "unpriced"
        times = (duration(ms) if ms else "" for ms in (it.median_latency_ms, it.p95_latency_ms))
        rows.append([clipped(value, _WIDEST_VALUE), *counts, cost, *times])
    columns = (column for column in zip(*rows, strict=True) if any(column[1:]))
    return [list(row) for row in zip(*columns, strict=True)]


def _period_text(period: Period) -> str:
    first, last = (f"{it:%Y-%m-%d %H:%M}" for it in (period.first, period.last))
    if first == last:
        return f"at {first} UTC"
    return f"from {first} to {last.removeprefix(first[:11])} UTC"


def _failure_lines(source: SourceTotals) -> Iterator[_Line]:
    """Yield the failures that no incident tells of."""

    def text(it: FailureCounts) -> str:
        status, _, words = it.cause.partition(", ")
        return f"{it.calls - it.in_incidents:,} with {f'{status} ({words})' if words else status}"

    if odd := [it for it in source.failures if it.calls > it.in_incidents]:
        rest = sum(it.calls - it.in_incidents for it in odd[_CAUSES_SHOWN:])
        told = ", ".join(map(text, odd[:_CAUSES_SHOWN])) + listed({"for other causes": rest}, ", ")
        is_rest = any(it.in_incidents for it in source.failures)
        yield "Failures", f"besides the incidents, {told}" if is_rest else told
    yield from _hot_spot_lines(source, "failures")
    requests = source.requests
    if requests.total and (source.failed or requests.total < source.calls):
        lost = f"{requests.unanswered:,} never answered" if requests.unanswered else "all answered"
        yield "Requests", f"{requests.total:,}: {lost}"


def _cost_lines(source: SourceTotals) -> Iterator[_Line]:
    if (cost := source.cost) is None or (cost.usd is None and source.input_tokens is None):
        return
    parts = [] if cost.usd is None else [dollars(cost.usd)]
    if cost.wasted_usd and parts:
        parts[0] += f", of which {dollars(cost.wasted_usd)} was wasted"
    if cost.unpriced_calls:
        needs_more = {"model", "input_tokens", "output_tokens"}.intersection(source.not_logged)
        how = "" if needs_more else ": give a price under [[prices]] in substrate.toml"
        parts.append(f"{counted(cost.unpriced_calls, 'call')} unpriced{how}")
    yield "Cost", "; ".join(parts)


def _latency_text(source: SourceTotals) -> str:
    [it] = source.models.values()
    if not (it.median_latency_ms and it.p95_latency_ms):
        return ""
    median, slow = duration(it.median_latency_ms), duration(it.p95_latency_ms)
    if median == slow:
        return f"answered within {median}"
    return f"half answered within {median}, 95% within {slow}"


def _timeline_lines(timeline: Timeline) -> Iterator[_Line]:
    step = timedelta(**{f"{timeline.step}s": 1})
    layout = "from %H:%M on %Y-%m-%d" if timeline.step == "hour" else "on %Y-%m-%d"

    def line(values: Sequence[float], most: str) -> str:
        bars = "".join(_BARS[math.ceil(it / max(values) * (len(_BARS) - 1))] for it in values)
        return f"{bars}  {most} {timeline.start + step * values.index(max(values)):{layout}}"

    label, costs = f"By {timeline.step}", timeline.cost_usd
    if any(costs):
        yield label, line(costs, f"cost, peaking at {dollars(max(costs))}")
    else:
        yield label, line(timeline.calls, f"calls, peaking at {max(timeline.calls):,}")
    if any(timeline.failed):
        yield "", line(timeline.failed, f"failures, peaking at {max(timeline.failed):,}")


def _dearest_lines(source: SourceTotals, total_usd: float) -> Iterator[_Line]:
    label = "Dearest"
    for are_sessions in (True, False):
        told = [
            f"{it.by} `{clipped(it.value, _WIDEST_VALUE)}` {dollars(it.cost_usd)} "
            f"({it.cost_usd / total_usd:.0%})"
            for it in source.dearest
            if (it.by == "session") == are_sessions
        ]
        if told:
            yield label, ", ".join(told)
            label = ""


def _saving_text(saving: Saving) -> str:
    usd, share = dollars(saving.usd), f"{saving.share:.0%}"
    if saving.what == "history":
        return f"{usd}, {share} of the sessions' cost, went on sending their own history again"
    calls = f"{counted(saving.calls, 'call')} to `{saving.model}`"
    return f"up to {usd} ({share}) with a prompt cache: {calls} repeat a long start, uncached"


def _mapping_lines(mapping: MappingShown) -> Iterator[_Line]:
    if mapping.inferred:
        told = (f"{name.replace('_', ' ')} ← {path}" for name, path in mapping.inferred.items())
        yield "Inferred", ", ".join(told)
    if mapping.unused:
        yield "Unused", ", ".join(mapping.unused)
    yield from (("In doubt", doubt) for doubt in mapping.doubts)


def _hot_spot_lines(source: SourceTotals, what: str) -> Iterator[_Line]:
    for spot in (it for it in source.hot_spots if it.what == what):
        count = "all" if spot.count == spot.total else f"{spot.count:,} of"
        calls = f"which has {spot.share_of_calls:.0%} of the calls"
        yield "", f"{count} {spot.total:,} {spot.what} are on {spot.where}, {calls}"


def _budget_lines(source: SourceTotals) -> Iterator[_Line]:
    """Yield the advice for each model that has over 1% of its answers cut, worst first."""
    short = [(n, it) for n, it in source.budgets.items() if it.truncated * 100 > it.answers]
    short.sort(key=lambda pair: -pair[1].truncated)
    for number, (name, advice) in enumerate(short[:_BUDGETS_SHOWN]):
        size = ("about " if advice.is_extrapolated else "") + f"{advice.max_tokens:,} tokens"
        cut = f"{advice.truncated:,} of {advice.answers:,} were cut"
        yield "" if number else "Budget", f"{name}: {size} would leave 99% of answers whole; {cut}"


def _contract_lines(source: SourceTotals, verbose: bool) -> Iterator[_Line]:
    passed = f"{source.contract.passed:,}/{source.sampled:,} passed"
    yield "Contract", f"{passed} the checks against what providers document"
    if not verbose:
        return
    if providers := [provider for provider in source.held_to if provider != "any"]:
        yield "", f"held to {', '.join(providers)}"
    bound = math.floor((source.pass_rate_at_least or 0) * 10**4) / 100
    yield "", f"a true rate of at least {bound:g}%, with 95% confidence"
    if unnamed := source.held_to.get("any"):
        yield "", f"{counted(unnamed, 'call')} with no provider named: any provider's reason passes"
    if unchecked := [name for name, check in source.checks.items() if not check.checked]:
        yield "", f"not checked, for lack of fields: {', '.join(unchecked)}"


def _drift_text(source: SourceTotals) -> str:
    drift = source.drift
    if not drift.drift and not drift.steady:
        return "too few calls on earlier days to compare with"
    counts = {
        "drifted": drift.drift,
        "steady": drift.steady,
        "with too few calls": drift.too_few_calls,
    }
    return listed(counts, "measures: ")


def _chain_text(source: SourceTotals) -> str:
    chain, phrases = source.chain, []
    if compared := chain.matched + chain.mismatched:
        witness = _WITNESSES.get(source.witness, source.witness)
        phrases.append(f"{chain.matched:,}/{compared:,} match {witness}")
    if chain.not_checked:
        phrases.append(f"{chain.not_checked:,} not checked")
    if (unsampled := source.finding_counts.get("reference_disagrees", 0) - chain.mismatched) > 0:
        phrases.append(f"{counted(unsampled, 'call')} with no finish reason do not")
    return "; ".join(phrases) or "not checked"


def _production_lines(source: SourceTotals) -> Iterator[_Line]:
    production = source.production
    if production.not_judged == source.calls:
        yield "Production", "not judged: give your dispatcher's policy as a chain"
        return
    counts = {
        "as expected": production.as_expected,
        "wrong": production.wrong,
        "pending": production.pending,
        "cannot tell": production.cannot_tell,
    }
    yield "Production", listed(counts)
    if production.doubts:
        yield "", f"cannot tell: {in_words(production.doubts)}"
    if is_unlinked(source):
        yield "", UNLINKED
    if not production.models_checked:
        yield "", "wrong_model not checked: it needs the model asked for, and the one sent"
    if production.wasted_tokens:
        yield "", f"wrong decisions wasted {counted(production.wasted_tokens, 'token')}"
