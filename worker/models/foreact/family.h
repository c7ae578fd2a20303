#ifndef VLA_WORKER_MODELS_FOREACT_FAMILY_H_
#define VLA_WORKER_MODELS_FOREACT_FAMILY_H_

#include "worker/models/model.h"

namespace vla {

const Family& ForeActFamily();

}  // namespace vla

#endif  // VLA_WORKER_MODELS_FOREACT_FAMILY_H_
