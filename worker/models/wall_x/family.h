#ifndef VLA_WORKER_MODELS_WALL_X_FAMILY_H_
#define VLA_WORKER_MODELS_WALL_X_FAMILY_H_

#include "worker/models/model.h"

namespace vla {

const Family& WallXFamily();

}  // namespace vla

#endif  // VLA_WORKER_MODELS_WALL_X_FAMILY_H_
