# A SLURM allocation. Copy this file, and fill in what your site needs.
kind: slurm
slurm:
  nodes: 2
  cpus_per_node: 16
  gpus_per_node: 0
  time: 4h  # per job; the study requeues itself until it is done
  # memory_per_node: 64GiB
  # partition: compute
  # account: my-project
  # options: {constraint: a100}
  # setup: [module load cuda]
