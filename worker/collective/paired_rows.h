#ifndef VLA_WORKER_COLLECTIVE_PAIRED_ROWS_H_
#define VLA_WORKER_COLLECTIVE_PAIRED_ROWS_H_

#include <cstdint>
#include <optional>

#include "worker/collective/collective.h"

namespace vla {

// A row of floats for each of two ranks on one host's CPUs, in memory that both
// reach. Summing them there takes a fraction of the time that sockets need.
//
// Only two numbers have the same sum in any order. With more ranks, the bits
// would depend on whether a restart had put them on one host.
class PairedRows {
 public:
  // Collective. REQUIRES: `size` is even. The rows start as zeros. There are
  // none, on any rank, unless the ranks are such a pair and their host has the
  // shared memory.
  static std::optional<PairedRows> Create(const Collective& ranks,
                                          int64_t size);

  const at::Tensor& own() const { return own_; }

  // Collective. Replaces both rows by their sum.
  void Sum() const;

 private:
  PairedRows(Collective ranks, at::Tensor own, at::Tensor other);

  Collective ranks_;
  at::Tensor own_;
  at::Tensor other_;
};

}  // namespace vla

#endif  // VLA_WORKER_COLLECTIVE_PAIRED_ROWS_H_
