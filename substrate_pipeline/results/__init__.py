"""What the commands return and the reports render, as typed records."""
