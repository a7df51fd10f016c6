"""Substrate's Dagster definitions: wiring only."""
