"""Words, numbers, units and lines, as files and their source texts write them."""
