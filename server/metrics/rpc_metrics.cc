#include "server/metrics/rpc_metrics.h"

#include "prometheus/text_serializer.h"

namespace vla {

RpcMetrics::RpcMetrics()
    : calls_(prometheus::BuildCounter()
                 .Name("vla_rpcs_total")
                 .Help("Calls that have ended.")
                 .Register(registry_)),
      durations_(
          prometheus::BuildHistogram()
              .Name("vla_rpc_duration_seconds")
              .Help("How long they took. That of a stream is its whole life.")
              .Register(registry_)),
      refusals_(prometheus::BuildCounter()
                    .Name("vla_rpc_refusals_total")
                    .Help("Calls with a bad token, or with the wrong role.")
                    .Register(registry_)
                    .Add({})) {}

void RpcMetrics::CountCall(const std::string& method, const std::string& code,
                           double seconds) {
  calls_.Add({{"method", method}, {"code", code}}).Increment();
  durations_
      .Add({{"method", method}},
           prometheus::Histogram::BucketBoundaries{0.001, 0.005, 0.02, 0.05,
                                                   0.2, 1, 5})
      .Observe(seconds);
}

std::string RpcMetrics::Render() const {
  return prometheus::TextSerializer().Serialize(registry_.Collect());
}

}  // namespace vla
