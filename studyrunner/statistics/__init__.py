"""Statistics of latents and errors, with intervals that respect dependence in time."""
