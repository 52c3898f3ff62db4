# Which model, latent dimension and weight describe ditching loads with few, uncorrelated latents?
# It starts from the nine m = 100 points of Schwarz et al., section 3.2.4, on their network.
name: ditching_m100
data:
  builtin: ditching  # a synthetic stand-in: the paper's loads are not public. For real ones:
  # path: loads.h5
  # groups: sim_*    # one group per simulation, of any length
  # fields: [load]
  # axes: [simulation, time, x, y]
  validation: 20
network: [modal, ditching]
search:
  sampler: tpe
  points: 32
  seeds: 3
  model:
    ordered: {}  # shows how many latents are worth training
    uae: {weight: {low: 1e-7, high: 1e-3, log: true}}
    oae: {weight: {low: 1e-9, high: 1e-5, log: true}}
    beta_vae: {weight: {low: 1e-9, high: 1e-5, log: true}}
  latent_dim: {low: 2, high: 16}
  start:
    - {model: uae, weight: [1e-3, 1e-4, 1e-5],
       latent_dim: 100, network: ditching, batch_size: 128, epochs: 10}
    - {model: oae, weight: [1e-3, 1e-4, 1e-5],
       latent_dim: 100, network: ditching, batch_size: 128, epochs: 10}
    - {model: beta_vae, weight: [1e-5, 1e-6, 1e-7],
       latent_dim: 100, network: ditching, batch_size: 128, epochs: 10}
training:
  recipe: fast  # the paper's own is `paper`: Adam, with 500 as the starting points' epochs
  reference_variance: 1.2e-4  # that of the paper's data, so that its weights apply unchanged
