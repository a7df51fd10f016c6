"""Validated Parquet, published atomically."""
