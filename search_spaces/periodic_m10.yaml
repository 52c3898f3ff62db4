# Given ten latents, which models settle on the two that the flow needs? Schwarz et al., 3.1.4.
# Add `--set training.prune_from_epoch=N` for the pruning of section 3.1.5.
name: periodic_m10
data:
  builtin: periodic_flow  # a synthetic stand-in; periodic_m2.yaml shows how to swap in the real one
  validation: 100
network: periodic_flow
search:
  sampler: grid
  seeds: 3
  model:
    uae: {weight: [1e-2, 1e-1, 1]}
    oae: {weight: [1e-5, 1e-4, 1e-3]}
    beta_vae: {weight: [1e-5, 1e-4, 1e-3]}
  latent_dim: 10
training:
  recipe: fast  # the paper's own is `paper`: Adam, one cycle, batches of 256, 1000 epochs
