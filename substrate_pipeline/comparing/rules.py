"""What can go wrong with any regenerated file. A plan is held to these rules too."""

from substrate_pipeline.findings.finding import Rule

SIGNAL_LOST = Rule(
    "signal_lost",
    "plans",
    "error",
    meaning="A prior signal has no successor and no valid explanation. It is only a warning where "
    "the plan's gates are known and the signal neither was nor fed one that could fail, or "
    "where a formula now has its value as a number.",
    advice="Restore it. If it was dropped on purpose, record why, or waive this finding.",
)
VALUE_CHANGED = Rule(
    "value_changed",
    "plans",
    "warning",
    meaning="A surviving signal states another amount, or has gained or lost its stated value.",
    advice="Check the new value against its source. If it is right, waive it with `after` set.",
    details="In a plan, the same amount passes on another scale or as the result of a formula.",
)
VALUE_UNSUPPORTED = Rule(
    "value_unsupported",
    "plans",
    "warning",
    meaning="Neither a signal's quote nor its source gives its stated value.",
    advice="Correct the value or its unit. If it was worked out or guessed, make that clear in the "
    "file, or waive this finding.",
    details="In a plan, a value passes if it is within a quoted range, is the sum, mean or "
    "product of two quoted figures, or is the rest of a quoted share. In other files, figures "
    "must match exactly.",
)
FILE_MISSING = Rule(
    "file_missing",
    "plans",
    "error",
    meaning="A plan or a file that an earlier version has is not in the newest one.",
    advice="Generate it again. If it was removed on purpose, waive this finding.",
    harm=2,
)
PATH_CHANGED = Rule(
    "path_changed",
    "plans",
    "warning",
    meaning="A value, an object or a list's item is under another name, or in another place.",
    advice="Restore the path, or change the code and the references that use it.",
)
REQUIRED_LOST = Rule(
    "required_lost",
    "plans",
    "error",
    meaning="A path that the profile lists as `required` was lost, emptied, renamed or moved.",
    advice="Restore it, or take it out of the profile.",
)
MOSTLY_DIFFERENT = Rule(
    "mostly_different",
    "plans",
    "warning",
    meaning="Under a third of a file's values have a counterpart in its new version.",
    advice="Check that these are two versions of one file. If they are, the model wrote it "
    "afresh: review it as new, or give the model the old one to edit.",
)
DUPLICATE_KEY = Rule(
    "duplicate_key",
    "plans",
    "warning",
    meaning="An object has one key twice. Most parsers silently keep the last value.",
    advice="Remove or rename one of the two.",
)
