"""Plan versions to signal ledgers, and what each version lost or changed."""
