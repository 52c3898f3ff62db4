# How touchy is each model about its weight, with two latents? Schwarz et al., section 3.1.2.
name: periodic_m2
data:
  builtin: periodic_flow  # a synthetic stand-in. For the benchmark, doi:10.5281/zenodo.10501216:
  # path: Data2PlatesGap1Re40_Alpha-00_downsampled_v6.hdf5
  # fields: [UV]
  # axes: [time, y, x, component]
  # components: [u, v]
  validation: 100
network: periodic_flow
search:
  sampler: grid
  seeds: 5
  model:
    uae: {weight: &weights [1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1]}
    oae: {weight: *weights}
    beta_vae: {weight: *weights}
    ae: {}
  latent_dim: 2
training:
  recipe: fast  # the paper's own is `paper`: Adam, one cycle, batches of 256, 1000 epochs
