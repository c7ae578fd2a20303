#ifndef VLA_WORKER_MODELS_LM_FAMILY_H_
#define VLA_WORKER_MODELS_LM_FAMILY_H_

#include "worker/models/model.h"

namespace vla {

const Family& LanguageModelFamily();

}  // namespace vla

#endif  // VLA_WORKER_MODELS_LM_FAMILY_H_
