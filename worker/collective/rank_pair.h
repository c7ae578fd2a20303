#ifndef VLA_WORKER_COLLECTIVE_RANK_PAIR_H_
#define VLA_WORKER_COLLECTIVE_RANK_PAIR_H_

#include <array>
#include <cstdint>
#include <optional>

#include "worker/collective/collective.h"

namespace vla {

// Two ranks on one host's CPUs, whose rows of gradients, weights and moments
// lie in memory that both reach. They sum gradients there, in a fraction of the
// time that sockets need, and each updates half of the weights.
//
// Only two numbers have the same sum in any order. With more ranks, the bits
// would depend on whether a restart had put them on one host.
class RankPair {
 public:
  // Collective. The rows start as zeros, and are halved at a multiple of
  // `unit`. There is none, on any rank, unless the ranks are such a pair and
  // their host has the shared memory.
  static std::optional<RankPair> Form(const Collective& ranks, int64_t size,
                                      int64_t unit);

  const Collective& ranks() const { return ranks_; }
  // This rank's half of a row.
  int64_t begin() const { return begin_; }
  int64_t end() const { return end_; }

  // This rank's own.
  const at::Tensor& gradients() const { return gradients_[ranks_.rank()]; }
  const at::Tensor& values() const { return values_[ranks_.rank()]; }
  // The two have these in common.
  const std::array<at::Tensor, 2>& moments() const { return moments_; }

  // Collective. Adds the other's gradients to this rank's half of its own. The
  // rest must not change until the ranks have met again.
  void SumGradients() const;
  // Collective. Gives each rank the other's half of the values.
  void ExchangeValues() const;

 private:
  explicit RankPair(Collective ranks);

  at::Tensor OwnHalf(const at::Tensor& row) const;

  Collective ranks_;
  int64_t begin_ = 0;
  int64_t end_ = 0;
  // By rank.
  std::array<at::Tensor, 2> gradients_;
  std::array<at::Tensor, 2> values_;
  std::array<at::Tensor, 2> moments_;
};

}  // namespace vla

#endif  // VLA_WORKER_COLLECTIVE_RANK_PAIR_H_
