// Exchanges between the ranks of a job: NCCL on GPUs, Gloo on CPUs. No other
// folder touches c10d, whose interface changes between LibTorch's releases.
#ifndef VLA_WORKER_COLLECTIVE_COLLECTIVE_H_
#define VLA_WORKER_COLLECTIVE_COLLECTIVE_H_

#include <ATen/ATen.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/base/descriptor.h"
#include "common/base/status.h"

namespace vla {

// Collectives have no authentication, so they leave it only if they must.
inline constexpr char kLoopback[] = "127.0.0.1";

// Whether any thread of this process is waiting for other ranks.
bool IsWaitingForPeers();

// While one of these lives, it is.
class WaitingForPeers {
 public:
  WaitingForPeers();
  WaitingForPeers(const WaitingForPeers&) = delete;
  WaitingForPeers& operator=(const WaitingForPeers&) = delete;
  ~WaitingForPeers();
};

// Thrown, like LibTorch's own errors, when another rank cannot be reached.
class PeerLost : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A socket on a free port, where rank 0 will wait for the others.
struct Rendezvous {
  // `host` is an IPv4 address of this machine.
  static absl::StatusOr<Rendezvous> Open(const std::string& host = kLoopback);

  // HOST:PORT.
  std::string address;
  Descriptor socket;
};

struct Membership {
  int rank = 0;
  int size = 1;
  at::Device device = at::kCPU;
  // Only rank 0 has the socket.
  Rendezvous rendezvous = {};
  // The IPv4 address on which this rank listens.
  std::string host = kLoopback;
};

// Every rank must start the same operations in the same order.
class Collective {
 public:
  // Finishes an operation. On a GPU it orders the streams, and does not block.
  using Wait = std::function<void()>;

  // The only rank of its job.
  explicit Collective(at::Device device);
  // Blocks until all ranks have joined.
  static absl::StatusOr<Collective> Join(Membership membership);

  int rank() const { return rank_; }
  int size() const { return size_; }
  at::Device device() const { return device_; }

  // The `count` ranks from `first` on, in steps of `stride`, which include this
  // one. Every rank calls it, and blocks until its own group has.
  Collective Split(int first, int stride, int count) const;

  // Replaces `tensor` by its sum over the ranks, with the same bits on each.
  [[nodiscard]] Wait StartSum(const at::Tensor& tensor) const;

  // `whole` is a row of size() equal slices. These fill in the other ranks'
  // slices, and replace this rank's slice by its sum over the ranks, which
  // may change the others.
  [[nodiscard]] Wait StartGather(const at::Tensor& whole) const;
  [[nodiscard]] Wait StartSumSlices(const at::Tensor& whole) const;
  at::Tensor OwnSlice(const at::Tensor& whole) const;

  // These block until every rank has called them.
  int64_t Sum(int64_t value) const;
  int64_t FromFirstRank(int64_t value) const;
  void CopyFromFirstRank(const at::Tensor& tensor) const;
  bool AllAgree(int64_t value) const;
  // Each rank's, in their order.
  std::vector<std::string> Gather(const std::string& text) const;
  // The first rank's error that there is, on every rank.
  absl::Status FirstError(const absl::Status& own) const;
  void Barrier() const { Sum(0); }

 private:
  struct Backend;

  int rank_ = 0;
  int size_ = 1;
  at::Device device_;
  std::shared_ptr<Backend> backend_;
};

}  // namespace vla

#endif  // VLA_WORKER_COLLECTIVE_COLLECTIVE_H_
