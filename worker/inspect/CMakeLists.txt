vla_library(vla_inspect
  SOURCES camera_check.cc check.cc frame.cc info.cc stored_statistics.cc vectors.cc
  LINKS vla_dataset vla_draw)
