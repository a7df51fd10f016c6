"""What `substrate replay` prints."""

from collections import Counter
from collections.abc import Iterator

from substrate_pipeline.reports import wording
from substrate_pipeline.reports.formatting import and_more, clipped, counted, first_few
from substrate_pipeline.reports.text import parts
from substrate_pipeline.results.replay import ReplayedScenario, ReplayIncident, ReplayResult

_INCIDENTS_SHOWN, _CALLS_SHOWN, _STDERR_LINES_SHOWN = 10, 10, 1
_RULES_THAT_NEED_STDERR = {"command_crashed", "command_stopped", "nothing_checked"}


def replay_lines(result: ReplayResult, *, verbose: bool) -> Iterator[str]:
    """Yield the incidents, each with its example's calls, and then the totals."""
    runs = {run.id: run for run in result.runs}
    incidents = [it for it in result.incidents if not it.waived]
    shown = incidents if verbose else incidents[:_INCIDENTS_SHOWN]
    for number, incident in enumerate(shown, 1):
        yield clipped(f"{number}. {incident.severity}: {incident.summary}")
        run = runs[incident.example.subject]
        yield from (f"   {line}" for line in _incident_lines(incident, run, verbose))
        yield ""
    yield from and_more(len(incidents) - len(shown), after=" (--verbose)")
    if verbose:
        yield from (
            f"{run.id}  {run.verdict:<12}{run.requests:>9,}  {_told(run)}" for run in result.runs
        )
        yield ""
    yield from parts.labelled_lines(_summary(result))
    yield ""
    yield from parts.closing_lines(result)


def _incident_lines(
    incident: ReplayIncident, run: ReplayedScenario, verbose: bool
) -> Iterator[str]:
    place = wording.place(incident.example)
    yield f"{counted(incident.count, 'finding')} of {', '.join(incident.rules)}"
    yield clipped(f"Scenario  {_told(run)}" + (place and f", as at {place}"))
    calls = [
        clipped(f"{f'Call {number}':<10}{_asked(call.model, call.max_tokens)}: {call.outcome}")
        + (f", at {call.seconds:.1f} s" if number > 1 else "")
        for number, call in enumerate(run.calls, 1)
    ]
    yield from first_few(calls, _CALLS_SHOWN)
    yield f"Exit      {'stopped' if run.exit_status is None else run.exit_status}"
    lines = run.stderr.splitlines()
    if not verbose and _RULES_THAT_NEED_STDERR.isdisjoint(incident.rules):
        lines = lines[-_STDERR_LINES_SHOWN:]
    yield from (f"{'' if number else 'Stderr':<10}{line}" for number, line in enumerate(lines))
    yield clipped(f"Finding   {incident.example.message.partition(' (replayed: ')[0]}")
    yield f"Repeat    {incident.repeat}"
    if incident.advice:
        yield incident.advice


def _asked(model: str | None, max_tokens: int | None) -> str:
    return (model or "no model") + (f" with {counted(max_tokens, 'token')}" if max_tokens else "")


def _told(run: ReplayedScenario) -> str:
    return f"{' → '.join(run.outcomes)}, for {_asked(run.model, run.max_tokens)}"


def _summary(result: ReplayResult) -> Iterator[tuple[str, str]]:
    totals = result.replay
    explored = f"; production has not met {totals.explored:,} of them" if totals.explored else ""
    yield "Scenarios", f"{totals.passed:,} of {totals.scenarios:,} passed{explored}"
    affected = f"{totals.requests_affected:,} of {totals.requests:,}"
    yield "Requests", f"{affected} met a scenario that failed"
    yield "Policy", result.chain_file or "what production decided; give --chain to state one"
    doubts = Counter(run.doubt for run in result.runs if run.verdict == "not_checked")
    for doubt, count in doubts.most_common():
        yield "Not checked", f"some decisions in {counted(count, 'scenario')}: {doubt}"
