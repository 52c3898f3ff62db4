"""Networks and their latent penalties. Needs PyTorch alone."""
