vla_library(vla_slurm
  SOURCES planner.cc pool_keeper.cc slurm_client.cc
  LINKS vla_core vla_pool_file vla_rpc)
