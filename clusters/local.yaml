# This machine: the default. Every port is on loopback.
kind: local
per_run:
  cpus: 1
  # gpus: 0.5    # default: as many runs per card as its memory allows, or CPUs if there is none
  # memory: 4GB
# cpus: 8        # leave the other cores alone
