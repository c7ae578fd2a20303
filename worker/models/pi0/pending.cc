#include "worker/models/pi0/family.h"
namespace vla {
const Family& Pi0Family() { std::abort(); }
}  // namespace vla
