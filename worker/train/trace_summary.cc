#include "worker/train/trace_summary.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>
#include <utility>

#include "common/base/text.h"

namespace vla {

std::vector<v1::Profile::Operation> CostliestOperations(
    std::vector<TraceSpan> spans, size_t most) {
  // Kernels' names spell out their templates, and the job's status holds them.
  constexpr size_t kMaxNameBytes = 120;
  // A caller comes before what it calls.
  std::ranges::sort(spans, {}, [](const TraceSpan& span) {
    return std::tuple(span.on_gpu, span.thread, span.start_ns, -span.end_ns);
  });
  struct Total {
    int64_t calls = 0;
    int64_t self_ns = 0;
  };
  std::map<std::pair<bool, std::string>, Total> totals;
  std::vector<std::pair<const TraceSpan*, Total*>> callers;
  for (const TraceSpan& span : spans) {
    Total& total = totals[{span.on_gpu, span.name}];
    ++total.calls;
    total.self_ns += span.end_ns - span.start_ns;
    if (span.on_gpu) continue;
    while (!callers.empty() && (callers.back().first->thread != span.thread ||
                                callers.back().first->end_ns < span.end_ns)) {
      callers.pop_back();
    }
    if (!callers.empty())
      callers.back().second->self_ns -= span.end_ns - span.start_ns;
    callers.emplace_back(&span, &total);
  }

  std::vector<v1::Profile::Operation> all;
  for (const auto& [key, total] : totals) {
    v1::Profile::Operation& operation = all.emplace_back();
    operation.set_on_gpu(key.first);
    operation.set_name(Printable(key.second.substr(0, kMaxNameBytes)));
    operation.set_calls(total.calls);
    operation.set_seconds(static_cast<double>(total.self_ns) / 1e9);
  }
  std::ranges::sort(all, std::greater(), &v1::Profile::Operation::seconds);
  std::vector<v1::Profile::Operation> costliest;
  std::array<size_t, 2> seen = {};
  for (v1::Profile::Operation& operation : all) {
    if (++seen[operation.on_gpu() ? 1 : 0] <= most)
      costliest.push_back(std::move(operation));
  }
  return costliest;
}

}  // namespace vla
