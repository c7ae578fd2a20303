vla_library(vla_eval TORCH
  SOURCES action_scorer.cc chains.cc command.cc gpu_room.cc held_out.cc illustrations.cc
          picture_scorer.cc playing.cc rollouts.cc rooms.cc suite.cc validation.cc
  LINKS vla_serve vla_sim)
