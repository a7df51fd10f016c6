"""The steps that audit one source of calls."""
