"""The kinds of file that a log can be. Each is turned into rows, which `search.py` looks into."""
