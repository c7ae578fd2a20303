# Gives the worker all of the host's GPUs:
#
#   docker compose -f compose.yaml -f compose.cuda.yaml up --detach
services:
  coordinator:
    image: vlactl:cuda
  worker:
    image: vlactl:cuda
    ulimits:
      # NCCL pins memory.
      memlock: -1
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}
