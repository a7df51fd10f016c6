"""The dispatch chain: its rules, their proof, and their replay over recorded calls."""
