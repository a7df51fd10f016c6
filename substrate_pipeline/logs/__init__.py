"""Logs to fragments of calls, with every line accounted for. `reader` takes a log through it."""
