# One image for the coordinator, the workers and vlactl. From the repository's root:
#
#   docker build -f deploy/container/Dockerfile -t vlactl:cpu .
#   docker build -f deploy/container/Dockerfile -t vlactl:cuda --build-arg FLAVOUR=cuda .
#
# The CUDA image has CUDA's libraries from conda-forge. The driver and nvidia-smi are the host's,
# which NVIDIA's container toolkit mounts.
FROM mambaorg/micromamba:2.3.3 AS build
ARG FLAVOUR=cpu
USER root
WORKDIR /src
COPY . .
# The caches keep the compiler's environment and its objects from one build to the next.
RUN --mount=type=cache,target=/var/cache/vlactl \
    VLA_DEV_CACHE=/var/cache/vlactl ./dev install "--${FLAVOUR}" /opt/vlactl

FROM debian:bookworm-slim
# Certificates for the Hugging Face Hub, and curl for health checks.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 vlactl \
    && useradd --uid 10001 --gid 10001 --home-dir /var/lib/vlactl vlactl \
    && install -d -o vlactl -g vlactl /var/lib/vlactl /srv/vlactl
COPY --from=build /opt/vlactl /opt/vlactl
# /var/lib/vlactl is a container's own. /srv/vlactl is what all of them share.
ENV PATH=/opt/vlactl/bin:/usr/local/nvidia/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    HOME=/var/lib/vlactl \
    VLA_HOME=/var/lib/vlactl/state \
    HF_HOME=/srv/vlactl/huggingface \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
# The two stages have different releases of the C library.
RUN vlactl version
# A number, by which Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /srv/vlactl
# tini reaps what users' commands leave behind, and passes SIGTERM to its child alone.
ENTRYPOINT ["tini", "--"]
CMD ["vlactl", "--help"]
