vla_library(vla_eval TORCH
  SOURCES chains.cc command.cc gpu_room.cc illustrations.cc playing.cc rollouts.cc suite.cc validation.cc
  LINKS vla_serve vla_sim)
