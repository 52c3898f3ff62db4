name: format_1
data: {builtin: travelling_front, scaling: field}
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
    lsh_vae: {groups: 2, group_dim: 2, width: 4}
  latent_dim: 2
  halving: true
training: {recipe: fast, epochs: 20, reference_variance: 1.0, prune_threshold: 
    0.07}
recommend: {error_factor: 1.5, variance_share: 0.9}
