"""Reads logs into calls, and checks each call against its provider's contract."""
