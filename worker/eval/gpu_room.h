#ifndef VLA_WORKER_EVAL_GPU_ROOM_H_
#define VLA_WORKER_EVAL_GPU_ROOM_H_

#include <cstdint>
#include <string>

namespace vla {

// Whether a model whose checkpoint has that size fits on a GPU that others are
// using, and leaves them a margin. It asks nvidia-smi, since a CUDA context
// would itself take memory. False if that does not say.
bool GpuHasRoom(const std::string& gpu_uuid, int64_t checkpoint_bytes);

// Its number in the order of the PCI bus, or else the UUID itself.
std::string GpuNumber(const std::string& gpu_uuid);

}  // namespace vla

#endif  // VLA_WORKER_EVAL_GPU_ROOM_H_
