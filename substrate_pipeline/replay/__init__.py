"""Runs the user's own dispatch code against what production has met, and judges its calls."""
