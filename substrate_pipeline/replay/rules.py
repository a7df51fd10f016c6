"""The findings that only a replay can raise."""

from substrate_pipeline.findings.finding import Rule

SCENARIO_ID = r"^s-[0-9a-f]{8}$"
"""A pattern for a scenario's id, which is the subject of every finding about it."""

FAILURE_SWALLOWED = Rule(
    "failure_swallowed",
    "replay",
    "warning",
    meaning="The last call failed or was cut, yet the command exited with 0.",
    advice="Let the failure reach the caller, in place of an empty or partial answer.",
    details="A truncated answer passes if the chain accepts it.",
)
DECISION_CHANGED = Rule(
    "decision_changed",
    "replay",
    "warning",
    meaning="The code retries, stops, or picks a model or a budget otherwise than production did.",
    advice="If the change is intended, state the new policy as a chain.",
    details="It needs linked attempts, and applies only without a chain. Where production both "
    "retried and stopped after the same outcomes, the commoner decision passes.",
)
COMMAND_STOPPED = Rule(
    "command_stopped",
    "replay",
    "error",
    meaning="The command hung or called without end, and was stopped with its children.",
    advice="Give every call a time-out and every loop a limit. If the code rightly waits this "
    "long, allow it more time.",
)
COMMAND_CRASHED = Rule(
    "command_crashed",
    "replay",
    "error",
    meaning="The command failed although its last call got a normal answer, or a signal ended it.",
    advice="Read the end of its stderr. If it needs a particular answer, give the stand-in that.",
)
