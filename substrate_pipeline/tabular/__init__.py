"""Comparing two runs of a model that are tables, against a noise floor and a truth."""
