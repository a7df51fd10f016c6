"""Reading two versions of any JSON or YAML file, and saying what differs."""
