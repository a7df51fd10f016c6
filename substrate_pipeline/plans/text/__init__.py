"""A plan's formulas, its source text, and the wording of its findings."""
