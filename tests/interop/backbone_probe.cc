// Shows the Python tests what a pretrained network computes.
//
//   vla-backbone-probe WEIGHTS IN.safetensors OUT.safetensors [KIND SIZE...]
//
// Without a KIND it is a ResNet-18. The others load as they would into GR-1,
// and take the numbers of their Shape: mae, dino, clip and gpt2.
#include <iostream>

#include "worker/models/gr1/sources.h"
#include "worker/nn/clip_text.h"
#include "worker/nn/gpt2.h"
#include "worker/nn/resnet.h"
#include "worker/nn/vit.h"
#include "worker/weights/filling.h"
#include "worker/weights/matching.h"
#include "worker/weights/mismatch.h"
#include "worker/weights/weights_file.h"

namespace vla {
namespace {

class Probed : public nn::Module {
 public:
  Probed(const std::string& kind, const std::vector<int64_t>& n) {
    if (kind == "mae" || kind == "dino") {
      entry_.set_into(kind == "mae" ? gr1::kMae : gr1::kDino);
      const auto* vit = Add<nn::Vit>(
          entry_.into(),
          nn::Vit::Shape{kind == "dino", n[0], n[1], n[2], n[3], n[4]});
      run_ = [=](const TensorMap& in) { return vit->Forward(in.at("images")); };
    } else if (kind == "clip") {
      entry_.set_into(gr1::kClip);
      const auto* clip = Add<nn::ClipText>(
          entry_.into(),
          nn::ClipText::Shape{n[0], n[1], n[2], n[3], n[4], n[5]});
      run_ = [=](const TensorMap& in) {
        return clip->Forward(in.at("ids"), in.at("ends"));
      };
    } else if (kind == "gpt2") {
      entry_.set_into("transformer");
      const auto* gpt2 = Add<nn::Gpt2>(
          entry_.into(), nn::Gpt2::Shape{n[0], n[1], n[2], n[3],
                                         nn::Activation::kTanhGelu, 0});
      run_ = [=](const TensorMap& in) {
        return gpt2->Forward(in.at("inputs"), in.at("positions"),
                             in.at("visible"));
      };
    } else {
      entry_.add_allow_unexpected("fc.*");
      entry_.add_allow_unexpected("*.num_batches_tracked");
      auto* resnet = Add<nn::ResNet>("", 18, 64, /*dilate_last_stage=*/false);
      run_ = [=](const TensorMap& in) {
        return resnet->Forward({in.at("images")})[0];
      };
    }
  }

  absl::Status Load(const std::string& path) {
    Allocate(at::kCPU);
    std::vector<std::string> idle;
    VLA_ASSIGN_OR_RETURN(StoredTensors file, OpenWeights(path));
    VLA_ASSIGN_OR_RETURN(file, RenameForEntry(file, entry_, idle));
    gr1::Settings settings;
    settings.mutable_dino();
    VLA_ASSIGN_OR_RETURN(const LoadRules rules,
                         gr1::RulesForSource(settings, {entry_, file}));
    TensorMap own;
    for (const nn::Weight& weight : Weights()) own[weight.name] = weight.tensor;
    VLA_ASSIGN_OR_RETURN(const Matching found, Match(file, entry_, rules, own));
    if (found.fills.size() < own.size() || !found.unexpected.empty())
      return absl::FailedPreconditionError(DescribeMismatch(found, own, ""));
    Filling filling;
    filling.Add(found.fills, path);
    return filling.Apply(*this, 0, [] {});
  }

  at::Tensor Run(const TensorMap& inputs) const { return run_(inputs); }

 private:
  v1::Pretrained entry_;
  std::function<at::Tensor(const TensorMap&)> run_;
};

absl::Status Probe(const std::vector<std::string>& arguments) {
  std::vector<int64_t> sizes;
  for (size_t i = 4; i < arguments.size(); ++i)
    sizes.push_back(std::stoll(arguments[i]));
  Probed network(arguments.size() > 3 ? arguments[3] : "", sizes);
  VLA_RETURN_IF_ERROR(network.Load(arguments.at(0)));
  VLA_ASSIGN_OR_RETURN(const TensorMap in, ReadSafetensors(arguments.at(1)));
  return WriteSafetensors({{"features", network.Run(in)}}, arguments.at(2));
}

}  // namespace
}  // namespace vla

int main(int argc, char** argv) {
  const absl::Status status = vla::Probe({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
