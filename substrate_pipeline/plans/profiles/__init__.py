"""The profiles, each of which knows one layout of a plan's files."""
