"""A module per command, with the planning and the console that they share."""
