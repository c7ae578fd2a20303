// Shows the Python tests what a language model computes.
//
//   vla-lm-probe FOLDER QUESTION OUT.safetensors
//
// FOLDER is anything that `pretrained` takes. It writes the prompt's ids and
// logits, and prints the greedy answer.
#include <ATen/core/grad_mode.h>

#include <iostream>

#include "worker/models/lm/language_model.h"
#include "worker/train/pretrained.h"

namespace vla {
namespace {

class NoSamples final : public SampleSource {
 public:
  const v1::DataProfile& profile() const override {
    return v1::DataProfile::default_instance();
  }
  std::unique_ptr<SampleReader> NewReader() const override { return nullptr; }
};

absl::Status Probe(const std::string& folder, const std::string& question,
                   const fs::path& out) {
  v1::Job job;
  job.mutable_model()->mutable_lm();
  job.add_pretrained()->set_path(folder);
  v1::DataProfile data;
  VLA_ASSIGN_OR_RETURN(const Assets assets,
                       FamilyOf(job).Begin(job, NoSamples(), data));
  VLA_ASSIGN_OR_RETURN(const auto built, BuildModel(job, data, assets));
  VLA_ASSIGN_OR_RETURN(const PretrainedWeights found,
                       FindPretrained(job, job, *built));
  built->Allocate(at::kCPU);
  VLA_RETURN_IF_ERROR(found.filling.Apply(*built, 0, [] {}));

  const at::NoGradGuard no_gradients;
  const auto& model = dynamic_cast<const lm::LanguageModel&>(*built);
  const std::vector<Conversation> prompts = {{{Turn::Role::kUser, {question}}}};
  v1::TextSampling greedy;
  greedy.set_temperature(0);
  greedy.set_max_new_tokens(80);
  VLA_ASSIGN_OR_RETURN(
      const auto answers,
      model.Answer(prompts, std::vector<uint64_t>(1), 1, greedy));
  std::cout << answers[0];
  const at::Tensor ids = at::tensor(model.chat().Prompt(prompts[0]));
  return WriteSafetensors(
      {{"ids", ids},
       {"logits", model.network().PackedLogits(ids, {ids.numel()},
                                               at::arange(ids.numel()))}},
      out);
}

}  // namespace
}  // namespace vla

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const absl::Status status = vla::Probe(argv[1], argv[2], argv[3]);
  std::cerr << status.message();
  return status.ok() ? 0 : 1;
}
