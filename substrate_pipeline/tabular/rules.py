"""What can go wrong with a regenerated table."""

from substrate_pipeline.findings.finding import Rule

FIELD_LOST = Rule(
    "field_lost",
    "plans",
    "error",
    meaning="A field of a table is gone, or is empty in rows that had a value.",
    advice="Look at what the change did to this field's instruction or schema. If it is meant, "
    "waive this finding.",
    details="With `--noise`, it must be beyond that noise. Without, it is only a warning if about "
    "as many cells were filled.",
)
FIELD_CHANGED = Rule(
    "field_changed",
    "plans",
    "error",
    meaning="A field of a table changed by more than running it again would explain.",
    advice="Read the example rows. If the new values are right, show that with `--truth`, or waive "
    "this finding with `after` set to its pattern.",
    details="Longer text, filled cells and another letter case are warnings. So is any change "
    "without `--noise`, unless it is [damage](../compare-two-runs.md#patterns).",
)
FIELD_WRONG = Rule(
    "field_wrong",
    "plans",
    "error",
    meaning="By the truth, more of a field's cells were broken than fixed, beyond chance.",
    advice="Read the example rows, and undo the change or correct the truth.",
    harm=1,
)
ROWS_MISSING = Rule(
    "rows_missing",
    "plans",
    "error",
    meaning="The new version of a table lacks rows of the old one.",
    advice="Run those rows again, or check the key. If they were dropped on purpose, waive this.",
    details="It is only a warning if a noise run drops about as many.",
    harm=1,
)
ROWS_ADDED = Rule(
    "rows_added",
    "plans",
    "warning",
    meaning="The new version of a table has rows that the old one lacks.",
    advice="Check that both runs had the same input. These rows were not compared.",
)
ROWS_REPEATED = Rule(
    "rows_repeated",
    "plans",
    "warning",
    meaning="Rows of a table have the key of an earlier row. Only the first was compared.",
    advice="Remove the repeats, or give `--key` once for each field that tells rows apart.",
)
ROWS_UNREADABLE = Rule(
    "rows_unreadable",
    "plans",
    "warning",
    meaning="Lines of a table are broken or have no key, and were left out.",
    advice="Repair those lines. The rest was compared.",
)
MIXED_TYPE = Rule(
    "mixed_type",
    "plans",
    "warning",
    meaning="A few cells of a table's field have another type than they and the rest had.",
    advice="Repair those cells, or make the code that reads them allow for it.",
)
