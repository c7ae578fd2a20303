#include "worker/collective/rank_pair.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/base/random.h"

namespace vla {
namespace {

// Collective. Invalid on every rank if some rank cannot open it. It has a name
// only while it is empty, so a kill leaks no memory.
Descriptor OpenTogether(const Collective& ranks) {
  const std::string name = ranks.Gather("/vla-" + RandomHex(16))[0];
  const bool creates = ranks.rank() == 0;
  Descriptor memory;
  if (creates)
    memory.Reset(shm_open(name.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600));
  const absl::Cleanup unlink = [&] { shm_unlink(name.c_str()); };
  ranks.Barrier();
  if (!creates) memory.Reset(shm_open(name.c_str(), O_RDWR, 0));
  if (ranks.Sum(memory.valid()) < ranks.size()) memory.Reset();
  return memory;
}

// Collective. Undefined on every rank if some rank cannot have it.
at::Tensor SharedZeros(const Collective& ranks, int64_t size) {
  const Descriptor memory = OpenTogether(ranks);
  if (!memory.valid()) return {};
  const auto bytes = static_cast<int64_t>(size * sizeof(float));
  // Or a full /dev/shm would end the rank when it first writes.
  void* data = posix_fallocate(memory.get(), 0, bytes) != 0
                   ? MAP_FAILED
                   : mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED,
                          memory.get(), 0);
  at::Tensor zeros;
  if (data != MAP_FAILED) {
    zeros = at::from_blob(
        data, {size}, [bytes](void* own) { munmap(own, bytes); }, at::kFloat);
  }
  return ranks.Sum(zeros.defined()) == ranks.size() ? zeros : at::Tensor();
}

}  // namespace

RankPair::RankPair(Collective ranks) : ranks_(std::move(ranks)) {}

std::optional<RankPair> RankPair::Form(const Collective& ranks, int64_t size,
                                       int64_t unit) {
  if (ranks.size() != 2 || !ranks.device().is_cpu()) return std::nullopt;
  RankPair pair(ranks);
  for (auto* rows : {&pair.gradients_, &pair.values_, &pair.moments_}) {
    for (at::Tensor& row : *rows) {
      row = SharedZeros(ranks, size);
      if (!row.defined()) return std::nullopt;
    }
  }
  const int64_t middle = size / unit / 2 * unit;
  pair.begin_ = ranks.rank() == 0 ? 0 : middle;
  pair.end_ = ranks.rank() == 0 ? middle : size;
  return pair;
}

at::Tensor RankPair::OwnHalf(const at::Tensor& row) const {
  return row.slice(0, begin_, end_);
}

void RankPair::SumGradients() const {
  ranks_.Barrier();
  OwnHalf(gradients()).add_(OwnHalf(gradients_[1 - ranks_.rank()]));
}

void RankPair::ExchangeValues() const {
  OwnHalf(values_[1 - ranks_.rank()]).copy_(OwnHalf(values()));
  ranks_.Barrier();
}

}  // namespace vla
