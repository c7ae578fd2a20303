// The interface between the training loop and a model family.
#ifndef VLA_WORKER_MODELS_MODEL_H_
#define VLA_WORKER_MODELS_MODEL_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "proto/checkpoint.pb.h"
#include "worker/models/embodiments.h"
#include "worker/models/needs.h"
#include "worker/models/sample_source.h"
#include "worker/nn/module.h"
#include "worker/weights/load_rules.h"
#include "worker/weights/safetensors.h"
#include "worker/weights/stored_tensor.h"
#include "worker/weights/weights_format.h"

namespace vla {

// A model's input. Its tensors and their shapes are the family's choice.
using Batch = TensorMap;
// In every batch: [n], long, the Samples::datasets that it was made from.
inline constexpr char kDatasetKey[] = "dataset";

// Small files that a model needs beside its weights, such as its tokenizer, by
// name. Every checkpoint holds them.
using Assets = std::map<std::string, std::string>;

struct LossTerm {
  std::string name;
  // With 0 the term is only reported, as an accuracy is.
  double weight = 1;
};

// How a robot carries out what the model predicts.
struct Execution {
  // The first this many actions of a chunk, before the next prediction.
  int action_steps = 1;
  // If set, each action is the mean of all chunks that cover its time, the
  // i-th oldest with weight exp(-ensemble_coeff * i).
  std::optional<double> ensemble_coeff = {};
  // It predicts from up to this many of the last observations under one
  // instruction. They fill the observations' windows from their start, oldest
  // first, and the rest is padding. So those windows run forwards from a
  // training sample's row, and the actions' to the end of the last chunk.
  int history = 1;
};

// One picture of each of some samples, for people to look at.
struct Illustration {
  std::string title;
  // [n, height, width, 3], uint8, RGB, on the CPU.
  at::Tensor pictures;
};

// The loss of an update is the sum over the terms of
//   weight * (sum over the whole batch) / (count over the whole batch),
// so it does not matter how the batch is cut into micro-batches. Its repeated
// layers should be nn::Blocks, for only those are sharded and recomputed.
class Model : public nn::Module {
 public:
  explicit Model(const v1::DataProfile& data);

  virtual std::vector<LossTerm> LossTerms() const = 0;

  // Whether the model has room for all of it.
  virtual bool Fits(const Conversation& /*conversation*/) const { return true; }
  // Has the samples' makers draw their conversations, and returns a grader for
  // each sample, which may be null. Thread-safe.
  absl::StatusOr<std::vector<Grader>> Pose(
      Samples& samples, std::span<const uint64_t> seeds) const;
  // Makes the model's input, on the CPU. Samples with no action give a batch
  // for Predict(), and others one for the losses. Whatever is random about
  // sample i comes from `seeds[i]`. Thread-safe.
  Batch Prepare(Samples samples, std::span<const uint64_t> seeds) const;

  // Of a model that learns from its own answers, the part that gives them.
  virtual const nn::Module* explorer() const { return nullptr; }
  // Then, in training, a batch goes through this before its losses. It runs the
  // explorer's blocks in any order, without gradients, and returns tensors on
  // the CPU to add to the batch, which is on the model's device.
  virtual absl::StatusOr<TensorMap> Explore(
      const Batch& /*batch*/, std::span<const Grader> /*graders*/) const {
    return TensorMap();
  }

  // For each term [n], of a batch on the CPU.
  virtual std::vector<at::Tensor> LossCounts(const Batch& batch) const = 0;
  // For each term [n], of a batch on the model's device.
  virtual std::vector<at::Tensor> LossSums(const Batch& batch) const = 0;

  // These three are for a model whose data has kAction. Any other is a
  // PictureModel or a TextModel.
  // Actions in each robot's units and the model's layout, [n, horizon, width]
  // on the CPU. A sample for which the model gave no valid chunk is all NaN.
  at::Tensor Predict(const Batch& batch) const;
  // [n, 1, width]: the same for a model that always gives the training mean.
  at::Tensor PredictMean(const Batch& batch) const;
  virtual Execution execution() const { return {}; }
  // Of one that predicts pictures too: those, beside what it was given and what
  // was true. `batch` is one for the losses, on the model's device.
  virtual std::vector<Illustration> Illustrate(const Batch& /*batch*/) const {
    return {};
  }

  // How the family trains a parameter. The job's own groups override its rate
  // and its decay, but what it freezes stays frozen.
  virtual v1::OptimizerSettings::Group GroupOf(
      const nn::Weight& /*parameter*/) const {
    return {};
  }

  // Parameters and buffers by name, but for nn::IsCopy() ones; not clones.
  TensorMap Tensors() const;
  const v1::DataProfile& data() const { return data_; }

 protected:
  // The family's halves of Prepare() and Predict(). Here vectors are
  // normalised, padded actions and absent entries are zero, and the samples
  // have each feature's AbsentKey().
  virtual Batch Arrange(Samples samples,
                        std::span<const uint64_t> seeds) const = 0;
  virtual at::Tensor PredictNormalized(const Batch& batch) const;

 private:
  v1::DataProfile data_;
  Embodiments embodiments_;
};

// One of a job's sources of weights, opened.
struct PretrainedFile {
  // Its `path` is local, and is a file or a folder.
  const v1::Pretrained& entry;
  // Without wrappers' prefixes, and after the entry's `rename` and `into`.
  const StoredTensors& tensors;
};

class Family {
 public:
  virtual ~Family() = default;

  // `offered` has every feature that any of the job's data sets has.
  virtual absl::StatusOr<DataNeeds> Needs(
      const v1::Job& job, const v1::DataProfile& offered) const = 0;

  // Its windows give their cameras' sizes, in place of `data.image_size`.
  virtual bool SizesPictures() const { return false; }

  // Called on every rank when a run starts from its beginning, and must give
  // the same on each. `data` starts as the source's profile; the family may
  // replace its statistics. A restart takes both from its checkpoint. Only here
  // and in RulesFor() may a family read the job's paths, which are then local.
  virtual absl::StatusOr<Assets> Begin(const v1::Job& /*job*/,
                                       const SampleSource& /*source*/,
                                       v1::DataProfile& /*data*/) const {
    return Assets();
  }

  // The sources of weights that the family's own keys name, by dotted key. They
  // load before the job's `pretrained`.
  virtual std::map<std::string, v1::Pretrained> OwnPretrained(
      const v1::Job& /*job*/) const {
    return {};
  }
  // How the file's tensors become the model's. By default the names must be the
  // same. Fails if the file is known not to suit the job.
  virtual absl::StatusOr<LoadRules> RulesFor(
      const v1::Job& /*job*/, const PretrainedFile& /*file*/) const {
    return LoadRules();
  }

  // `data` has the features that Needs() asked for. The weights have no memory
  // yet. Reads no file.
  virtual absl::StatusOr<std::unique_ptr<Model>> Build(
      const v1::Job& job, const v1::DataProfile& data,
      const Assets& assets) const = 0;

  // Writes the upstream project's files into an empty folder, but for `weights`
  // and the assets that it leaves out, which the caller adds. Returns warnings
  // about what that project will not be able to do with them. If it changes the
  // weights' shapes, it changes `manifest` to match. `manifest` may have only
  // one of the model's data sets.
  virtual absl::StatusOr<std::vector<std::string>> Export(
      v1::Manifest& manifest, StoredTensors& weights, const Assets& assets,
      const fs::path& folder) const = 0;
  // Unless the user chooses otherwise. With no size of shards, the upstream
  // project reads only model.safetensors.
  virtual WeightsFormat ExportFormat() const { return {}; }
};

// REQUIRES: the job is valid, so names a family.
const Family& FamilyOf(const v1::Job& job);
// Family::Build(), with any adapters of `train.lora`.
absl::StatusOr<std::unique_ptr<Model>> BuildModel(const v1::Job& job,
                                                  const v1::DataProfile& data,
                                                  const Assets& assets);

// [n, horizon, width], bool: the recorded actions that are padded or absent.
at::Tensor UnknownActions(const TensorMap& normalized);

// Does not wait for the copies.
Batch ToDevice(const Batch& batch, at::Device device);

}  // namespace vla

#endif  // VLA_WORKER_MODELS_MODEL_H_
