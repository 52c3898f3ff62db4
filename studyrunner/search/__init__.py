"""Which points are trained, and in what order."""
