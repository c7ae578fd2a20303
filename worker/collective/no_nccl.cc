#include "worker/collective/backends.h"

namespace vla {

c10::intrusive_ptr<c10d::Backend> MakeNcclBackend(
    const c10::intrusive_ptr<c10d::Store>& /*store*/,
    const Membership& /*membership*/) {
  return nullptr;
}

}  // namespace vla
