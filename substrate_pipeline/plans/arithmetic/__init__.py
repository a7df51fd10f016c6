"""What formulas amount to, worked out on their trees. Nothing here executes a formula."""
