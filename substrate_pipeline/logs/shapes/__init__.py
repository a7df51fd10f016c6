"""What a row holds, which is decided once for all the rows of its shape."""
