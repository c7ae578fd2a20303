#include "worker/eval/gpu_room.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/base/process.h"

namespace vla {

bool GpuHasRoom(const std::string& gpu_uuid, int64_t checkpoint_bytes) {
  // For the context and the activations. A checkpoint is up to three times its
  // weights, which makes up for those of a larger model.
  constexpr int64_t kOverheadMib = 2048;
  const absl::StatusOr<Captured> listing = CaptureOutput(
      {"nvidia-smi", "--id=" + gpu_uuid, "--query-gpu=memory.free,memory.total",
       "--format=csv,noheader,nounits"});
  if (!listing.ok()) return false;
  const std::pair<std::string, std::string> fields =
      absl::StrSplit(listing->output, ',');
  int64_t free_mib = 0;
  int64_t total_mib = 0;
  return absl::SimpleAtoi(fields.first, &free_mib) &&
         absl::SimpleAtoi(fields.second, &total_mib) &&
         free_mib - total_mib / 10 >= (checkpoint_bytes >> 20) + kOverheadMib;
}

std::string GpuNumber(const std::string& gpu_uuid) {
  const absl::StatusOr<Captured> listing =
      CaptureOutput({"nvidia-smi", "--id=" + gpu_uuid, "--query-gpu=index",
                     "--format=csv,noheader"});
  int index = 0;
  return listing.ok() && absl::SimpleAtoi(listing->output, &index)
             ? absl::StrCat(index)
             : gpu_uuid;
}

}  // namespace vla
