#ifndef VLA_WORKER_MODELS_PI0_FAMILY_H_
#define VLA_WORKER_MODELS_PI0_FAMILY_H_

#include "worker/models/model.h"

namespace vla {

const Family& Pi0Family();

}  // namespace vla

#endif  // VLA_WORKER_MODELS_PI0_FAMILY_H_
