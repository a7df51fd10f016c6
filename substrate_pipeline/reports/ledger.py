"""The Prior Signal Ledger, in the layout that PlanExe's extraction prompt looks for."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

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


class LedgerRecord(Protocol):
    """What the ledger lists of one signal. It has no value, which would anchor the next version."""

    @property
    def name(self) -> str:
        """The signal's name."""

    @property
    def section(self) -> str:
        """The section of the plan that defines it."""

    @property
    def kind(self) -> str:
        """The key that holds its name, such as `id` or `output_name`."""

    @property
    def formula_hint(self) -> str | None:
        """The formula that computes it, if it has one."""

    @property
    def depends_on(self) -> Sequence[str]:
        """The names of the signals that it declares as its inputs."""


def ledger_markdown(records: Iterable[LedgerRecord], claims: Sequence[Claim] = ()) -> str:
    """Return the ledger: instructions for the model, then the signals and any claims, in order."""
    lines = [printable(line) for record in records for line in _record_lines(record)]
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


def _record_lines(record: LedgerRecord) -> Iterator[str]:
    yield f"- `{record.name}` [{record.section}/{record.kind}]"
    if record.formula_hint:
        yield f"  - formula_hint: `{record.formula_hint}`"
    if record.depends_on:
        yield "  - depends_on: " + ", ".join(f"`{name}`" for name in record.depends_on)
