vla_library(vla_train TORCH
  SOURCES augmentation.cc checkpoint.cc checkpoint_writer.cc device.cc export.cc footprint.cc
          kept_statistics.cc learner.cc loader.cc losses.cc optimizer.cc parameter_groups.cc
          parameter_store.cc plan.cc peft_folder.cc pretrained.cc shard_layout.cc sharded_parameters.cc
          starting_point.cc straggler_watch.cc trainer.cc whole_parameters.cc
          encodings.cc kernel_key.cc profiler.cc replay.cc trace_summary.cc
  LINKS vla_collective vla_models)
if(VLA_CUDA)
  target_sources(vla_train PRIVATE cuda_graphs.cc)
  target_link_libraries(vla_train PRIVATE vla_cuda_headers)
else()
  target_sources(vla_train PRIVATE no_cuda_graphs.cc)
endif()
