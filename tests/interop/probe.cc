// Shows the Python tests what training reads, and what a checkpoint predicts.
//
//   vla-probe [--gradients] CHECKPOINT OUT.safetensors SAMPLE...
#include <iostream>

#include "worker/data/job_data.h"
#include "worker/train/checkpoint.h"

namespace vla {
namespace {

// Adds the batch, and its first loss term with that term's gradients.
void AddGradients(const Model& model, const Batch& batch, TensorMap& tensors) {
  for (const nn::Weight& weight : model.Weights())
    weight.tensor.set_requires_grad(weight.is_parameter);
  const at::Tensor loss =
      model.LossSums(batch)[0].sum() / model.LossCounts(batch)[0].sum();
  loss.backward();
  tensors["loss"] = loss.detach();
  for (const auto& [name, tensor] : batch) tensors["batch/" + name] = tensor;
  for (const auto& [name, tensor] : model.Tensors()) {
    if (tensor.grad().defined()) tensors["gradient/" + name] = tensor.grad();
  }
}

absl::Status Probe(std::vector<std::string> arguments) {
  const bool gradients = std::erase(arguments, "--gradients") > 0;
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
  const std::vector<uint64_t> seeds(samples.begin(), samples.end());
  if (gradients) AddGradients(*model, model->Prepare(read, seeds), tensors);
  read.tensors.erase(kAction);
  tensors["prediction"] = model->Predict(model->Prepare(read, seeds));
  return WriteSafetensors(tensors, arguments.at(1));
}

}  // namespace
}  // namespace vla

int main(int argc, char** argv) {
  const absl::Status status = vla::Probe({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
