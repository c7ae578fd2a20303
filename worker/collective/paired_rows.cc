#include "worker/collective/paired_rows.h"

#include <ATen/Parallel.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <array>
#include <string>
#include <utility>
#include <vector>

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
  ranks.Barrier();
  if (!creates) memory.Reset(shm_open(name.c_str(), O_RDWR, 0));
  const int64_t opened = ranks.Sum(memory.valid());
  if (creates) shm_unlink(name.c_str());
  if (opened < ranks.size()) memory.Reset();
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
                   : mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_POPULATE, memory.get(), 0);
  at::Tensor zeros;
  if (data != MAP_FAILED) {
    zeros = at::from_blob(
        data, {size}, [bytes](void* own) { munmap(own, bytes); }, at::kFloat);
  }
  return ranks.Sum(zeros.defined()) == ranks.size() ? zeros : at::Tensor();
}

}  // namespace

std::optional<PairedRows> PairedRows::Create(const Collective& ranks,
                                             int64_t size) {
  if (ranks.size() != 2 || !ranks.device().is_cpu()) return std::nullopt;
  std::array<at::Tensor, 2> rows;
  for (at::Tensor& row : rows) {
    row = SharedZeros(ranks, size);
    if (!row.defined()) return std::nullopt;
  }
  return PairedRows(ranks, rows[ranks.rank()], rows[1 - ranks.rank()]);
}

PairedRows::PairedRows(Collective ranks, at::Tensor own, at::Tensor other)
    : ranks_(std::move(ranks)),
      own_(std::move(own)),
      other_(std::move(other)) {}

void PairedRows::Sum() const {
  // A piece is copied while it is still in the cache.
  const int64_t piece = int64_t{at::get_num_threads()} << 16;
  const std::vector<at::Tensor> own = ranks_.OwnSlice(own_).split(piece);
  const std::vector<at::Tensor> other = ranks_.OwnSlice(other_).split(piece);
  ranks_.Barrier();
  for (size_t i = 0; i < own.size(); ++i) other[i].copy_(own[i].add_(other[i]));
  ranks_.Barrier();
}

}  // namespace vla
