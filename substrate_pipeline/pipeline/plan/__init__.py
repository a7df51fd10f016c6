"""The steps that audit one plan."""
