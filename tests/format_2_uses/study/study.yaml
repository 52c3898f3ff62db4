name: front
data:
  builtin: travelling_front
  time: {to: 16}
  scaling: field
  stride: 32
network:
  channels: []
  dense: [8]
  activation: elu
search:
  sampler: grid
  points: 30
  seeds: 1
  seed: 0
  model:
    ae: {}
  latent_dim: 2
  objectives: [nmse]
  halving: true
training: {recipe: fast, epochs: 30, reference_variance: 1.0, prune_threshold: 
    0.07}
recommend: {error_factor: 1.5, variance_share: 0.9}
forecast: {history: 2, horizon: 100}
