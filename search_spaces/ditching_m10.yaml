# Error and det R against the weight with ten latents: Schwarz et al., section 3.2.2.
name: ditching_m10
data:
  builtin: ditching  # a synthetic stand-in; ditching_m100.yaml shows how to swap in real loads
  validation: 20
network: ditching
search:
  sampler: grid
  seeds: 3
  model:
    uae: {weight: &weights [1e-7, 1e-6, 1e-5, 1e-4, 1e-3]}
    oae: {weight: *weights}
    beta_vae: {weight: *weights}
    ae: {}
  latent_dim: 10
training:
  recipe: fast  # the paper's own is `paper`: Adam for 500 epochs
  batch_size: 128
  reference_variance: 1.2e-4  # that of the paper's data, so that its weights apply unchanged
