"""Words, amounts and formulas as plans and their source texts write them."""
