"""Where logs are kept, how their bytes are had, and how far each has been read."""
