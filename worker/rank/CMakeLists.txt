vla_program(vla-rank TORCH
  SOURCES export.cc main.cc train.cc worker_channel.cc
  LINKS vla_data vla_messages vla_train)
