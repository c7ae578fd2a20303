#include "worker/models/foreact/family.h"
namespace vla {
const Family& ForeActFamily() { std::abort(); }
}  // namespace vla
