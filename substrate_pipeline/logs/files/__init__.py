"""The kinds of file that a log can be. Each gives `Rows`, and knows nothing of calls."""
