# What LSH-VAE's hierarchy and each augmentation contribute: the default, and each taken away.
name: front_ablation
data:
  builtin: travelling_front  # synthetic
search:
  sampler: grid
  seeds: 3
  model:
    lsh_vae: {}
  latent_dim: 8
  start:
    - {model: lsh_vae, groups: 1}
    - {model: lsh_vae, resamples: 0}
    - {model: lsh_vae, amplitude: 0}
    - {model: lsh_vae, offset: 0}
