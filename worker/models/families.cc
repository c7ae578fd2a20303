// The one place outside their folders that names the model families.
#include "absl/log/absl_log.h"
#include "worker/models/act/family.h"
#include "worker/models/adapters.h"
#include "worker/models/foreact/family.h"
#include "worker/models/gr1/family.h"
#include "worker/models/lingbot/family.h"
#include "worker/models/lm/family.h"
#include "worker/models/model.h"
#include "worker/models/pi0/family.h"
#include "worker/models/wall_x/family.h"

namespace vla {

const Family& FamilyOf(const v1::Job& job) {
  switch (job.model().family_case()) {
    case v1::ModelSettings::kAct:
      return ActFamily();
    case v1::ModelSettings::kForeact:
      return ForeActFamily();
    case v1::ModelSettings::kGr1:
      return Gr1Family();
    case v1::ModelSettings::kLingbot:
      return LingBotFamily();
    case v1::ModelSettings::kLm:
      return LanguageModelFamily();
    case v1::ModelSettings::kPi0:
    case v1::ModelSettings::kPi05:
      return Pi0Family();
    case v1::ModelSettings::kWallX:
      return WallXFamily();
    case v1::ModelSettings::FAMILY_NOT_SET:
      break;
  }
  ABSL_LOG(FATAL) << "the job names no model family";
}

absl::StatusOr<std::unique_ptr<Model>> BuildModel(const v1::Job& job,
                                                  const v1::DataProfile& data,
                                                  const Assets& assets) {
  VLA_ASSIGN_OR_RETURN(std::unique_ptr<Model> model,
                       FamilyOf(job).Build(job, data, assets));
  if (job.train().has_lora())
    VLA_RETURN_IF_ERROR(AddAdapters(job.train().lora(), *model));
  return model;
}

}  // namespace vla
