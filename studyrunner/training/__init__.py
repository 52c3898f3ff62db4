"""One training loop and its evaluation. Needs PyTorch alone."""
