name: search
data:
  builtin: ditching  # synthetic
  validation: 20
  limit: 1600
  stride: 4
network: ditching
search:
  seeds: 3
  model:
    uae: {weight: {low: 1e-3, high: 100, log: true, count: 6}}
    oae: {weight: {low: 1e-5, high: 1, log: true, count: 6}}
    beta_vae: {weight: {low: 1e-5, high: 1, log: true, count: 6}}
  latent_dim: [2, 4, 8, 16]
training:
  epochs: 15
