vla_library(vla_pool_file SOURCES pool_file.cc LINKS vla_job vla_net vla_slurm_schema)
