# Which model, latent dimension and weight describe ditching loads with few, uncorrelated latents?
# Optuna searches on from the nine m = 100 points of Schwarz et al., section 3.2.4.
name: ditching_m100
data:
  builtin: ditching  # a synthetic stand-in: the paper's loads are not public. For real ones:
  # path: loads.h5
  # groups: sim_*    # one group per simulation, of any length
  # fields: [load]
  # axes: [simulation, time, x, y]
  validation: 20
network: ditching
search:
  sampler: tpe
  points: 40
  seeds: 3
  model:
    uae: {weight: {low: 1e-7, high: 1e-2, log: true}}
    oae: {weight: {low: 1e-9, high: 1e-3, log: true}}
    beta_vae: {weight: {low: 1e-9, high: 1e-4, log: true}}
  latent_dim: [5, 10, 20, 50, 100]
  start:
    - {model: uae, latent_dim: 100, weight: [1e-3, 1e-4, 1e-5]}
    - {model: oae, latent_dim: 100, weight: [1e-3, 1e-4, 1e-5]}
    - {model: beta_vae, latent_dim: 100, weight: [1e-5, 1e-6, 1e-7]}
training:
  recipe: fast  # the paper's own is `paper`: Adam for 500 epochs
  batch_size: 128
  reference_variance: 1.2e-4  # that of the paper's data, so that its weights apply unchanged
