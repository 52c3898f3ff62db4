name: jet
data:
  path: jet.h5  # PIV of a jet: Mendez, Balabane and Buchlin, JFM 870 (2019)
  fields: [u, v]
  axes: [time, x, y]
network: convolutional
search:
  sampler: grid
  seeds: 3
  model:
    uae: {weight: 1}
    oae: {weight: 1e-2}
    beta_vae: {weight: 1e-3}
  latent_dim: 4
