"""From the text of each field to typed columns, in one convention for all providers."""
