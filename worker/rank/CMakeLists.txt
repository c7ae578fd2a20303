vla_program(vla-rank TORCH
  SOURCES evaluate.cc local_job.cc main.cc serve.cc train.cc work.cc worker_channel.cc
  LINKS vla_eval vla_hub vla_inspect vla_messages vla_preflight vla_train)
