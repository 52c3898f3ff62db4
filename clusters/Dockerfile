# The image for KubeRay. From the repository's root:
#   docker build -f clusters/Dockerfile -t studyrunner:0.1 .
FROM python:3.11-slim

# KubeRay's health probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

COPY . /src
RUN pip install --no-cache-dir -c /src/constraints.txt "/src[netcdf,vtk,zarr]" && rm -rf /src

RUN groupadd --gid 1000 ray && useradd --create-home --uid 1000 --gid 1000 ray
USER ray
WORKDIR /home/ray

# With this file in its home, Ray does not ask cloud metadata services who it is.
RUN echo '{}' > /home/ray/ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
