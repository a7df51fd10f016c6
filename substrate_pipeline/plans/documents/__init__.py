"""Comparing two JSON or YAML documents of any layout, value by value."""
