"""Where tables and records are kept: validated Parquet on disk, or memory."""
