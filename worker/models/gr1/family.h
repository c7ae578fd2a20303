#ifndef VLA_WORKER_MODELS_GR1_FAMILY_H_
#define VLA_WORKER_MODELS_GR1_FAMILY_H_

#include "worker/models/model.h"

namespace vla {

const Family& Gr1Family();

}  // namespace vla

#endif  // VLA_WORKER_MODELS_GR1_FAMILY_H_
