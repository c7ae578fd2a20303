vla_library(vla_tensorboard
  SOURCES evaluation_run.cc event_records.cc recorder.cc run_folder.cc training_run.cc
  LINKS vla_base vla_job vla_messages vla_tensorboard_events)
