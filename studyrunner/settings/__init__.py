"""The study file and the cluster file."""
