#include "worker/agent/gpu_monitor.h"

#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/base/process.h"

namespace vla {
namespace {

constexpr absl::Duration kInterval = absl::Seconds(10);

// Leaves out a GPU for which it says "[N/A]".
std::vector<v1::GpuUse> Parse(std::string_view listing) {
  std::vector<v1::GpuUse> gpus;
  for (const std::string_view line : absl::StrSplit(listing, '\n')) {
    std::vector<int> numbers;
    for (const std::string_view field : absl::StrSplit(line, ',')) {
      if (int number = 0; absl::SimpleAtoi(field, &number))
        numbers.push_back(number);
    }
    if (numbers.size() != 4) continue;
    v1::GpuUse& gpu = gpus.emplace_back();
    gpu.set_index(numbers[0]);
    gpu.set_utilization(numbers[1] / 100.0);
    gpu.set_used_bytes(int64_t{numbers[2]} << 20);
    gpu.set_total_bytes(int64_t{numbers[3]} << 20);
  }
  return gpus;
}

}  // namespace

GpuMonitor::GpuMonitor(std::function<void(std::vector<v1::GpuUse>)> sink)
    : thread_([this, sink = std::move(sink)] {
        do {
          const auto listing = CaptureOutput(
              {"nvidia-smi",
               "--query-gpu=index,utilization.gpu,memory.used,memory.total",
               "--format=csv,noheader,nounits"});
          if (!listing.ok()) return;
          sink(Parse(listing->output));
        } while (!stopping_.WaitForNotificationWithTimeout(kInterval));
      }) {}

}  // namespace vla
