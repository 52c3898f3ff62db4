# A KubeRay RayJob. Paths (the data's, and --out) lie under the volume's mount point.
kind: kuberay
kuberay:
  image: studyrunner:0.1  # docker build -f clusters/Dockerfile -t studyrunner:0.1 .
  # image_pull_policy: Always  # if you push new images under the same tag
  volume_claim: studies
  mount: /data
  workers: 2
  cpus_per_worker: 8
  gpus_per_worker: 0
  memory_per_worker: 16GiB
