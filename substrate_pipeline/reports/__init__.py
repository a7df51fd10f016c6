"""Results rendered for people and for CI. Nothing here decides anything."""
