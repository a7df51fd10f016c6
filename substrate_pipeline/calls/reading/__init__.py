"""Logs to fragments of calls, with every line accounted for."""
