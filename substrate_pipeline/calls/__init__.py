"""Logs to call fixtures, and each call against its provider's contract."""
