"""Substrate audits systems with an LLM in the middle, from the files they already write."""
