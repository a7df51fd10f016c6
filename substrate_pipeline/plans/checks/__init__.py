"""The checks of one version by itself: whether it is sound, and true to its source."""
