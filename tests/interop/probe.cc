// Shows the Python tests what training reads, and what a checkpoint predicts.
//
//   vla-probe CHECKPOINT OUT.safetensors SAMPLE...
#include <iostream>

#include "worker/data/job_data.h"
#include "worker/train/checkpoint.h"

namespace vla {
namespace {

absl::Status Probe(const std::vector<std::string>& arguments) {
  std::vector<int64_t> samples;
  for (size_t i = 2; i < arguments.size(); ++i)
    samples.push_back(std::stoll(arguments[i]));
  VLA_ASSIGN_OR_RETURN(const auto checkpoint,
                       Checkpoint::Open(arguments.at(0)));
  VLA_ASSIGN_OR_RETURN(const auto model, checkpoint.LoadModel(at::kCPU));
  VLA_ASSIGN_OR_RETURN(const auto data,
                       JobData::Open(checkpoint.manifest().job()));
  VLA_ASSIGN_OR_RETURN(Samples read, data->NewReader()->Read(samples));
  TensorMap tensors = read.tensors;
  read.tensors.erase(kAction);
  tensors["prediction"] = model->Predict(
      model->Prepare(read, std::vector<uint64_t>(samples.size())));
  return WriteSafetensors(tensors, arguments.at(1));
}

}  // namespace
}  // namespace vla

int main(int argc, char** argv) {
  const absl::Status status = vla::Probe({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
