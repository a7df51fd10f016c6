"""Each asset's step on the store, for one source or one plan."""
