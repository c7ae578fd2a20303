vla_program(vla-rank TORCH
  SOURCES evaluate.cc inference.cc local_job.cc main.cc train.cc work.cc worker_channel.cc
  LINKS vla_eval vla_hub vla_inspect vla_messages vla_preflight vla_probe
        vla_rooms vla_serve vla_train)
