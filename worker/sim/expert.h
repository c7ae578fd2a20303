#ifndef VLA_WORKER_SIM_EXPERT_H_
#define VLA_WORKER_SIM_EXPERT_H_

#include "worker/sim/tabletop.h"

namespace vla {

// What a scripted expert does next. It has no memory, so it recovers from any
// state.
Tabletop::Action ExpertAction(const Tabletop& scene);
// As if the instruction named `block`.
Tabletop::Action ExpertAction(const Tabletop& scene, size_t block);

}  // namespace vla

#endif  // VLA_WORKER_SIM_EXPERT_H_
