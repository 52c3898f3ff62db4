name: ditching
data:
  builtin: ditching  # synthetic
  validation: 20
  limit: 900
network: ditching
search:
  sampler: grid
  seeds: 3
  model:
    uae: {weight: 1}
    oae: {weight: 1e-2}
    beta_vae: {weight: 1e-3}
  latent_dim: 10
