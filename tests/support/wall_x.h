#ifndef VLA_TESTS_SUPPORT_WALL_X_H_
#define VLA_TESTS_SUPPORT_WALL_X_H_

#include <memory>
#include <string>

#include "tests/support/engine.h"
#include "worker/train/checkpoint.h"

namespace vla::test {

// TinyJob() for Wall-X, with one checkpoint. `settings` go under model.wall_x.
inline v1::Job WallXJob(const std::string& settings = "",
                        const std::string& changes = "") {
  v1::Job job = TinyJob("checkpoint { every_steps: 1000 }");
  *job.mutable_model() = Parse<v1::ModelSettings>(TinyModels().at("wall_x"));
  return Parse(absl::StrCat("model { wall_x {", settings, "} }", changes), job);
}

// Of the run's last checkpoint, on the CPU.
inline std::unique_ptr<Model> TrainedModel(const Recorder& run) {
  Must(run.status);
  return Must(
      Must(Checkpoint::Open(run.checkpoints.back())).LoadModel(at::kCPU));
}

}  // namespace vla::test

#endif  // VLA_TESTS_SUPPORT_WALL_X_H_
