name: format_2
data: {builtin: travelling_front, scaling: field, validation: 5.0, test: 5.0, 
    stride: 4}
network:
  channels: []
  dense: [6]
  activation: elu
search:
  sampler: grid
  points: 30
  seeds: 1
  seed: 0
  model:
    uae: {weight: 0.1}
    lsh_vae: {groups: 2, group_dim: 2, width: 8}
  latent_dim: 2
  start:
  - {model: ordered, network: modal}
  halving: true
training: {recipe: fast, epochs: 40, reference_variance: 1.0, prune_threshold: 
    0.07}
recommend: {error_factor: 1.5, variance_share: 0.9}
