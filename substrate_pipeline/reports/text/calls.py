"""What `substrate verify` and `substrate prove` print."""

import json
from collections.abc import Iterator

from substrate_pipeline.reports import source_screen as screen
from substrate_pipeline.reports.formatting import counted, dollars, listed
from substrate_pipeline.reports.text import parts
from substrate_pipeline.reports.wording import place
from substrate_pipeline.results.calls import ProofResult, ProvedPair, VerifyResult, WhatIf
from substrate_pipeline.results.findings import ListedFinding

_REMEDIES_SHOWN = 3
_INCIDENTS_SHOWN = 5


def verify_lines(result: VerifyResult, *, verbose: bool) -> Iterator[str]:
    """Yield the incidents, what was spent and what was checked. `verbose` adds each finding."""
    if verbose:
        yield from parts.incident_lines(result.incidents, None, "facts", "advice")
    else:
        yield from parts.incident_lines(
            result.incidents, _INCIDENTS_SHOWN, "facts", "example", "advice"
        )
    yield from parts.labelled_lines(screen.usage_lines(result))
    if result.by is not None:
        yield from ("", *parts.breakdown_lines(result.by), "")
    elif len(result.models) > 1:
        yield from ("", *parts.breakdown_lines(result.models, screen.MODELS_SHOWN), "")
    yield from parts.labelled_lines(screen.check_lines(result, verbose=verbose))
    if result.chain_file:
        yield f"{'Policy':<12}{result.chain_file}"
    if result.production.pending:
        yield f"{'':<12}if the log is complete, --finished judges the pending calls now"
    if result.what_if is not None:
        yield from _what_if_lines(result.what_if)
    if verbose and result.findings:
        yield from ("", *parts.check_lines(result, None))
    yield from _remedy_lines(result.findings, verbose)
    yield ""
    examples = min(sum(not it.waived for it in result.incidents), _INCIDENTS_SHOWN)
    if not verbose and len(result.findings) > examples:
        yield "--verbose lists every finding."
    yield from parts.closing_lines(result)


def _what_if_lines(what_if: WhatIf) -> Iterator[str]:
    changes = f"{counted(what_if.changed, 'decision')} would change"
    details = [f"at most {counted(what_if.max_extra_tokens, 'more token')}"]
    if what_if.max_extra_usd:
        details[0] += f" ({dollars(what_if.max_extra_usd)})"
    if what_if.unpriced:
        details[0] += f", and {counted(what_if.unpriced, 'request')} with no known budget"
    if what_if.saved_tokens:
        details.append(f"{counted(what_if.saved_tokens, 'token')} saved")
        details[-1] += f" ({dollars(what_if.saved_usd)})" if what_if.saved_usd else ""
    if what_if.would_cut:
        details.append(f"{counted(what_if.would_cut, 'whole answer')} would be cut")
    if what_if.rerouted:
        details.append(f"{counted(what_if.rerouted, 'call')} sent with another model or budget")
    details += [f"{place(call)}: {call.before} → {call.after}" for call in what_if.examples]
    yield f"{'What if':<12}{changes}{listed(what_if.transitions, ': ')}"
    yield from (f"{'':<12}{detail}" for detail in details)


def _remedy_lines(findings: list[ListedFinding], verbose: bool) -> Iterator[str]:
    """Yield the distinct remedies of the unwaived findings, ready to paste."""
    remedies = list(dict.fromkeys(f.remedy for f in findings if f.remedy and not f.waived))
    if remedies:
        yield from ("", "Once your code handles a reason, allow it at the end of substrate.toml:")
    for remedy in remedies if verbose else remedies[:_REMEDIES_SHOWN]:
        # Not `splitlines`, which would also split at a Unicode separator in a model's name.
        yield from (f"  {line}" for line in remedy.split("\n"))


def proof_lines(result: ProofResult) -> Iterator[str]:
    """Yield a row for each composition of rules, what was not checked, and the totals."""
    width = max((len(_composition(pair)) for pair in result.pairs), default=0)
    for pair in result.pairs:
        yield from _pair_lines(pair, width)
    if result.never_fire:
        yield f"Never fired, on any input tried: {', '.join(result.never_fire)}"
    if result.not_checked:
        yield f"Not checked without a `reference`: the SQL of {', '.join(result.not_checked)}"
    if not result.samples:
        yield "Nothing was checked."
        return
    mismatches = f"{result.mismatches:,} mismatch{'' if result.mismatches == 1 else 'es'}"
    yield f"{counted(len(result.pairs), 'composition')}, {result.samples:,} samples, {mismatches}."


def _pair_lines(pair: ProvedPair, width: int) -> Iterator[str]:
    agreement = f"{pair.mismatches:,} differ from" if pair.mismatches else "all match"
    reference = "built-in Python" if pair.reference == "built-in" else pair.reference
    counts = f"{pair.samples:>7,} samples, {agreement} {reference}"
    yield f"{pair.shape:<10}  {_composition(pair):<{width}}  {counts}"
    if not pair.every_combination:
        yield "  too many combinations of boundary values to try them all: a sample was tried"
    if found := pair.counterexample:
        yield f"  smallest input: {json.dumps(found.input, ensure_ascii=False)}"
        yield f"  the chain:      {found.expected}"
        yield f"  the reference:  {found.actual}"


def _composition(pair: ProvedPair) -> str:
    return (" + " if pair.shape == "parallel" else " → ").join(pair.rules)
