"""The three witnesses of a decision: the chain itself, its Python reference, and production."""
