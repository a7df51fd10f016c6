"""Substrate audits systems with an LLM in the middle, from the files they already write."""

from substrate_pipeline.api import audit_pair, compare, dagster_definitions, verify_logs
from substrate_pipeline.base.errors import InputError

__all__ = ["InputError", "audit_pair", "compare", "dagster_definitions", "verify_logs"]
