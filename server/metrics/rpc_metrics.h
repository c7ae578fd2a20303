#ifndef VLA_SERVER_METRICS_RPC_METRICS_H_
#define VLA_SERVER_METRICS_RPC_METRICS_H_

#include <string>

#include "prometheus/counter.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"

namespace vla {

// Counts and times the coordinator's calls. Thread-safe.
class RpcMetrics {
 public:
  RpcMetrics();

  // REQUIRES: `method` is one that the coordinator has, which bounds the
  // labels.
  void CountCall(const std::string& method, const std::string& code,
                 double seconds);
  // For a bad token, or a role that may not make the call.
  void CountRefusal() { refusals_.Increment(); }

  std::string Render() const;

 private:
  prometheus::Registry registry_;
  prometheus::Family<prometheus::Counter>& calls_;
  prometheus::Family<prometheus::Histogram>& durations_;
  prometheus::Counter& refusals_;
};

}  // namespace vla

#endif  // VLA_SERVER_METRICS_RPC_METRICS_H_
