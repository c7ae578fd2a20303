// Shows the Python tests what a pretrained ResNet-18 computes.
//
//   vla-backbone-probe WEIGHTS IN.safetensors OUT.safetensors
#include <iostream>

#include "worker/nn/resnet.h"
#include "worker/weights/filling.h"
#include "worker/weights/safetensors.h"
#include "worker/weights/weights_file.h"

namespace vla {
namespace {

absl::Status Probe(const std::vector<std::string>& arguments) {
  nn::ResNet resnet(18, 64, /*dilate_last_stage=*/false);
  resnet.Allocate(at::kCPU);
  VLA_ASSIGN_OR_RETURN(const StoredTensors stored,
                       OpenWeights(arguments.at(0)));
  Filling filling;
  filling.Add(stored, arguments.at(0));
  VLA_RETURN_IF_ERROR(filling.Apply(resnet, 0, [] {}));
  VLA_ASSIGN_OR_RETURN(const TensorMap in, ReadSafetensors(arguments.at(1)));
  return WriteSafetensors({{"features", resnet.Forward({in.at("images")})[0]}},
                          arguments.at(2));
}

}  // namespace
}  // namespace vla

int main(int argc, char** argv) {
  const absl::Status status = vla::Probe({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
