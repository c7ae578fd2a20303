vla_library(vla_eval TORCH
  SOURCES command.cc gpu_room.cc rollouts.cc suite.cc validation.cc
  LINKS vla_serve vla_sim)
