name: plates
data:
  path: plates.hdf5  # a two-plate wake, in the layout of doi:10.5281/zenodo.10501216
  fields: [UV]
  axes: [time, y, x, component]
  components: [u, v]
  validation: 100
  stride: 4
network: periodic_flow
search:
  sampler: grid
  seeds: 3
  model:
    uae: {weight: 1e-1}
    oae: {weight: 1e-4}
    beta_vae: {weight: 1e-4}
  latent_dim: 10
