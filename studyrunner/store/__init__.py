"""The study folder, and the records that it holds."""
