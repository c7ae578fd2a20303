#ifndef VLA_TESTS_SUPPORT_FOREACT_H_
#define VLA_TESTS_SUPPORT_FOREACT_H_

#include <memory>
#include <string>

#include "tests/support/engine.h"
#include "worker/train/pretrained.h"

namespace vla::test {

inline fs::path ForeActReference(const std::string& name) {
  return SourcePath("tests/reference/foreact") / name;
}

// A job on the references' parts, whose `model.foreact` has `settings` too.
inline v1::Job ForeActFromParts(const std::string& settings) {
  v1::Job job = TinyJob("train { steps: 1 optimizer { lr: 0 } }");
  v1::ForeActSettings& own = *job.mutable_model()->mutable_foreact();
  own.set_mllm_id(ForeActReference("gemma"));
  own.set_diffusion_model_id(ForeActReference("sana"));
  own.set_vae_id(ForeActReference("sana/vae"));
  own = Parse(settings, own);
  return job;
}

// As a new run starts. Each view gets a camera of its name.
inline absl::StatusOr<std::unique_ptr<Model>> StartForeAct(const v1::Job& job) {
  v1::DataProfile data;
  for (const v1::ForeActSettings::View& view : job.model().foreact().views()) {
    v1::Feature& feature = *data.add_features();
    feature.set_name(view.name());
    feature.mutable_camera()->set_view(view.name());
    *feature.mutable_camera()->mutable_resized() = view.size();
  }
  VLA_ASSIGN_OR_RETURN(auto model, NewModel(job, Described(OneRobot(3, data))));
  VLA_ASSIGN_OR_RETURN(const PretrainedWeights found,
                       FindPretrained(job, job, *model));
  model->Allocate(TestDevice());
  VLA_RETURN_IF_ERROR(found.filling.Apply(*model, 0, [] {}));
  return model;
}

}  // namespace vla::test

#endif  // VLA_TESTS_SUPPORT_FOREACT_H_
