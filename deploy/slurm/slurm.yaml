# A Slurm pool. Copy this file into the state folder, change it, and run
# `vlactl up`. docs/slurm.md has every key.

# The nodes and the login node all see this folder. Checkpoints go here.
output_dir: /scratch/robotics/vla

partition: gpu
account: robotics

# What each allocation asks for, on one node.
gpus_per_node: 4
gpu_type: h100
gpu_memory_gb: 80
cores_per_node: 32
memory_gib: 256

time_limit_minutes: 480
# Jobs save this long before the limit, and go on in the next allocation.
save_seconds: 300

max_nodes: 4
idle_seconds: 120

labels: [h100]
sbatch_args: [--qos=normal]
