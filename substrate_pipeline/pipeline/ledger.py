"""`ledger`: the Prior Signal Ledger, in the layout that PlanExe's extraction prompt looks for."""

import re
from collections.abc import Iterable, Iterator, Sequence

from substrate_pipeline.plans.model import Signal
from substrate_pipeline.reports.formatting import printable
from substrate_pipeline.results.plans import Claim

_PREAMBLE = """\
# Prior Signal Ledger (advisory)

These are the names that the previous version of this plan used. Account for each of them, but do \
not copy them: the digest above decides what belongs in the new version.

Where the digest still supports a signal, keep it as an `id`, as an `output_name` or as an input \
of a formula. Otherwise record it in `dropped_signals` with origin `prior_baseline`, a reason, and \
a reference that resolves in the new version.

Do not invent `dropped_signals` entries for things that are in neither this ledger nor the digest.

## Signals

"""
_PATHS = """\
# Prior Signal Ledger (advisory)

These are the paths at which the previous version of this file had a value. An item of a list is \
named in brackets. Keep each path that the text above still supports, and invent no value.

## Signals

"""
_CLAIMS = """
## Source claims

These are thresholds that the digest states. List a claim's id in the `source_claim_ids` of the \
entry that models it, and of no other.

"""
_NO_SIGNALS = "(no prior signals — first-iteration baseline)"
# From the ledger's title up to the next top-level heading, so that text added after it survives.
_LEDGER = re.compile(r"^# Prior Signal Ledger\b.*?(?=^# |\Z)", re.MULTILINE | re.DOTALL)


def ledger_markdown(signals: Iterable[Signal], claims: Sequence[Claim] = ()) -> str:
    """Return the ledger: instructions for the model, then the signals and any claims, in order."""
    lines = [printable(line) for signal in signals for line in _signal_lines(signal)]
    ledger = _PREAMBLE + "\n".join(lines or [_NO_SIGNALS]) + "\n"
    listed = "".join(f"- `{claim.id}`: {printable(claim.text)}\n" for claim in claims)
    return ledger + _CLAIMS + listed if claims else ledger


def paths_ledger(paths: Iterable[str]) -> str:
    """Return the ledger of a file in another layout, which lists the path of each value."""
    return _PATHS + "".join(f"- `{printable(path)}`\n" for path in paths)


def with_ledger(digest_text: str, ledger: str) -> str:
    """Return the digest with this ledger as its last section, in place of any that it had."""
    digest = _LEDGER.sub("", digest_text).rstrip()
    if not digest:
        return ledger
    rule = "" if digest.splitlines()[-1] == "---" else "\n\n---"
    return f"{digest}{rule}\n\n{ledger}"


def _signal_lines(signal: Signal) -> Iterator[str]:
    """The value is left out, since it would anchor the next version."""
    yield f"- `{signal.name}` [{signal.section}/{signal.kind}]"
    if signal.formula_hint:
        yield f"  - formula_hint: `{signal.formula_hint}`"
    if signal.depends_on:
        yield "  - depends_on: " + ", ".join(f"`{name}`" for name in signal.depends_on)
