vla_library(vla_sim
  SOURCES cameras.cc expert.cc recording.cc tabletop.cc
  LINKS vla_dataset vla_draw)
