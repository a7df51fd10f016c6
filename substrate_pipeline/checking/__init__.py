"""Checks that need no store: `verify` on logs, and `audit` on one pair of plan versions."""
