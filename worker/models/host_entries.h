#ifndef VLA_WORKER_MODELS_HOST_ENTRIES_H_
#define VLA_WORKER_MODELS_HOST_ENTRIES_H_

#include <string_view>

namespace vla {

// A batch's entry whose key begins "host." is not moved to the device. It is
// for numbers that decide shapes: to fetch those back would stall the GPU.
inline bool StaysOnHost(std::string_view key) {
  return key.starts_with("host.");
}

}  // namespace vla

#endif  // VLA_WORKER_MODELS_HOST_ENTRIES_H_
