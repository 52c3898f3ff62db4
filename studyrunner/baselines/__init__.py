"""What the models must beat: POD, and plain interpolation."""
