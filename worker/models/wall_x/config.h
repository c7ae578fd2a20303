// What a job, its data and a pretrained config.json together make of Wall-X.
#ifndef VLA_WORKER_MODELS_WALL_X_CONFIG_H_
#define VLA_WORKER_MODELS_WALL_X_CONFIG_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "proto/checkpoint.pb.h"
#include "worker/models/qwen/config.h"
#include "worker/models/sources.h"
#include "worker/nn/qwen_pictures.h"

namespace vla::wall_x {

// The groups of a vector, end to end.
using Layout = std::vector<v1::DataSettings::Place>;
int64_t WidthOf(const Layout& layout);

struct Camera {
  std::string feature;
  // What the prompt calls it.
  std::string view;
  int resolution;
};

struct Config {
  bool flow() const { return settings.mode() == v1::WallXSettings::FLOW; }
  int64_t token_side() const;
  nn::PictureFitter Fitter(int resolution) const;

  v1::WallXSettings settings;
  // Upstream's dof_config and agent_pos_config. They may be wider than the
  // data's vectors.
  Layout actions;
  Layout states;
  // In the prompt's order.
  std::vector<Camera> cameras;
};

// What a config.json of Wall-X or Qwen2.5-VL has. Errors name the key.
absl::StatusOr<Config> ReadConfig(std::string_view text);

// Fills in every size and option: from the job, or else from `source`, or else
// with its default. `data` has the features that the model reads.
absl::StatusOr<Config> Complete(const v1::Job& job, const v1::DataProfile& data,
                                const Config& source);

// Upstream's config.json, less the keys that come from the tokenizer.
// Complete() makes the same configuration of it again.
hf::Json ConfigJson(const Config& config);

}  // namespace vla::wall_x

#endif  // VLA_WORKER_MODELS_WALL_X_CONFIG_H_
