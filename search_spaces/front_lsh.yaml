# Which model best predicts a whole history at a parameter that was never simulated?
name: front_lsh
data:
  builtin: travelling_front  # synthetic: a sharp front, whose speed is the parameter. For yours:
  # path: runs.npz
  # fields: [temperature]
  # axes: [simulation, time, point]
  # parameters: {array: parameters, names: [speed]}
network: convolutional
search:
  sampler: grid
  seeds: 3
  model:
    lsh_vae: {weight: [1e-7, 1e-6, 1e-5]}
    beta_vae: {weight: 1e-4}
    ae: {}
  latent_dim: 8
