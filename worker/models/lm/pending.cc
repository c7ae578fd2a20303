#include "worker/models/lm/family.h"
namespace vla {
const Family& LanguageModelFamily() { std::abort(); }
}  // namespace vla
