"""What each command prints in a terminal. The command makes each of these lines `printable`."""
