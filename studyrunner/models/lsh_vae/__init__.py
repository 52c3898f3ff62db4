"""LSH-VAE (Lee et al.): its network, and the loss on augmented series."""
