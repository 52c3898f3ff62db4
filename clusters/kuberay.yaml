# A KubeRay RayJob. Paths (the data's, and --out) lie under the volume's mount point.
kind: kuberay
kuberay:
  image: studyrunner:latest  # docker build -f clusters/Dockerfile -t studyrunner .
  volume_claim: studies
  mount: /data
  workers: 2
  cpus_per_worker: 8
  gpus_per_worker: 0
  memory_per_worker: 16GiB
