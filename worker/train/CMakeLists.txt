vla_library(vla_train TORCH
  SOURCES augmentation.cc checkpoint.cc checkpoint_writer.cc device.cc export.cc
          flat_parameters.cc gradient_reducer.cc learner.cc loader.cc losses.cc optimizer.cc
          plan.cc starting_point.cc straggler_watch.cc trainer.cc
          kept_statistics.cc pretrained.cc
  LINKS vla_collective vla_models)
