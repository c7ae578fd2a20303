#include "worker/collective/collective.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "worker/collective/backends.h"

namespace vla {
namespace {

std::atomic<int> waiting_threads = 0;

// Gloo's exceptions have no type that we can name, so this goes by the place.
template <typename Call>
auto BlamingPeers(Call call) {
  const WaitingForPeers waiting;
  try {
    return call();
  } catch (const c10::Error& error) {
    throw PeerLost(error.what_without_backtrace());
  } catch (const std::exception& error) {
    throw PeerLost(error.what());
  }
}

template <typename Start>
Collective::Wait Launch(Start start) {
  return [work = BlamingPeers(start)] { BlamingPeers([&] { work->wait(); }); };
}

}  // namespace

bool IsWaitingForPeers() { return waiting_threads > 0; }
WaitingForPeers::WaitingForPeers() { ++waiting_threads; }
WaitingForPeers::~WaitingForPeers() { --waiting_threads; }

absl::StatusOr<Rendezvous> Rendezvous::Open(const std::string& host) {
  Descriptor listener(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address = {};
  address.sin_family = AF_INET;
  if (inet_pton(AF_INET, host.c_str(), &address.sin_addr) != 1)
    return absl::InvalidArgumentError(host + " is no IPv4 address");
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  if (!listener.valid() || bind(listener.get(), generic, size) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0 ||
      getsockname(listener.get(), generic, &size) != 0) {
    return absl::ErrnoToStatus(
        errno, "cannot open a port for the other ranks on " + host);
  }
  return Rendezvous{absl::StrCat(host, ":", ntohs(address.sin_port)),
                    std::move(listener)};
}

struct Collective::Backend {
  Backend(c10::intrusive_ptr<c10d::Store> meeting, const Membership& membership)
      : store(std::move(meeting)),
        host(membership.host),
        group(membership.device.is_cuda()
                  ? MakeNcclBackend(store, membership)
                  : MakeGlooBackend(store, membership)) {}
  ~Backend() {
    if (group) group->shutdown();
  }

  c10::intrusive_ptr<c10d::Store> store;
  std::string host;
  c10::intrusive_ptr<c10d::Backend> group;
  // They close with this one, and not while an error is on its way up.
  std::vector<std::shared_ptr<Backend>> parts;
};

Collective::Collective(at::Device device) : device_(device) {}

absl::StatusOr<Collective> Collective::Join(Membership membership) {
  const std::string& address = membership.rendezvous.address;
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  if (!absl::SimpleAtoi(address.substr(colon + 1), &port)) {
    return absl::InvalidArgumentError("no port in the address " + address);
  }
  c10d::TCPStoreOptions options;
  options.port = port;
  options.isServer = membership.rank == 0;
  options.waitWorkers = false;
  options.timeout = kCollectiveTimeout;
  options.useLibUV = false;  // Not every build of LibTorch has it.
  if (options.isServer) {
    options.masterListenFd = membership.rendezvous.socket.Release();
  }

  Collective collective(membership.device);
  collective.rank_ = membership.rank;
  collective.size_ = membership.size;
  collective.backend_ = BlamingPeers([&] {
    return std::make_shared<Backend>(
        c10::make_intrusive<c10d::TCPStore>(address.substr(0, colon), options),
        membership);
  });
  if (!collective.backend_->group) {
    return absl::FailedPreconditionError(
        "this build has no NCCL; build with `./dev build --cuda`");
  }
  return collective;
}

Collective Collective::Split(int first, int stride, int count) const {
  if (count == size_) return *this;
  Collective part(device_);
  const std::string prefix =
      absl::StrCat("split-", backend_->parts.size(), "-", first);
  if (count == 1) return part;
  part.rank_ = (rank_ - first) / stride;
  part.size_ = count;
  part.backend_ = BlamingPeers([&] {
    return std::make_shared<Backend>(
        c10::make_intrusive<c10d::PrefixStore>(prefix, backend_->store),
        Membership{part.rank_, count, device_, {}, backend_->host});
  });
  backend_->parts.push_back(part.backend_);
  return part;
}

Collective::Wait Collective::StartSum(const at::Tensor& tensor) const {
  if (!backend_) return [] {};
  std::vector<at::Tensor> tensors = {tensor};
  return Launch([&] { return backend_->group->allreduce(tensors); });
}

at::Tensor Collective::OwnSlice(const at::Tensor& whole) const {
  return whole.view({size_, -1})[rank_];
}

Collective::Wait Collective::StartGather(const at::Tensor& whole) const {
  if (!backend_) return [] {};
  // Gloo's own would pass through a second buffer as large.
  if (device_.is_cpu()) {
    std::vector<Wait> waits(size_);
    for (int root = 0; root < size_; ++root) {
      std::vector<at::Tensor> slice = {whole.view({size_, -1})[root]};
      c10d::BroadcastOptions options;
      options.rootRank = root;
      waits[root] =
          Launch([&] { return backend_->group->broadcast(slice, options); });
    }
    return [waits] {
      for (const Wait& wait : waits) wait();
    };
  }
  at::Tensor output = whole;
  at::Tensor input = OwnSlice(whole);
  return Launch(
      [&] { return backend_->group->_allgather_base(output, input); });
}

Collective::Wait Collective::StartSumSlices(const at::Tensor& whole) const {
  // Gloo's own is this, on a copy.
  if (!backend_ || device_.is_cpu()) return StartSum(whole);
  at::Tensor output = OwnSlice(whole);
  at::Tensor input = whole;
  return Launch(
      [&] { return backend_->group->_reduce_scatter_base(output, input); });
}

int64_t Collective::Sum(int64_t value) const {
  const at::Tensor total =
      at::full({1}, value, at::device(device_).dtype(at::kLong));
  StartSum(total)();
  const WaitingForPeers waiting;
  return total.item<int64_t>();
}

int64_t Collective::FromFirstRank(int64_t value) const {
  return Sum(rank_ == 0 ? value : 0);
}

void Collective::CopyFromFirstRank(const at::Tensor& tensor) const {
  if (!backend_) return;
  std::vector<at::Tensor> tensors = {tensor};
  BlamingPeers([&] { backend_->group->broadcast(tensors)->wait(); });
}

std::vector<std::string> Collective::Gather(const std::string& text) const {
  if (!backend_) return {text};
  const auto gather = [&](const at::Tensor& own) {
    const at::Tensor all = own.repeat({size_}).to(device_);
    StartGather(all)();
    const WaitingForPeers waiting;
    return all.cpu().view({size_, -1});
  };
  const at::Tensor lengths = gather(at::full({1}, std::ssize(text), at::kLong));
  const at::Tensor own =
      at::zeros({lengths.max().item<int64_t>() + 1}, at::kByte);
  std::ranges::copy(text, own.data_ptr<uint8_t>());
  const at::Tensor bytes = gather(own);
  std::vector<std::string> texts(size_);
  for (int i = 0; i < size_; ++i)
    texts[i].assign(static_cast<const char*>(bytes[i].const_data_ptr()),
                    lengths[i].item<int64_t>());
  return texts;
}

absl::Status Collective::FirstError(const absl::Status& own) const {
  for (const std::string& text : Gather(absl::StrCat(
           std::string(1, static_cast<char>(own.code())), own.message()))) {
    if (text[0] != 0)
      return {static_cast<absl::StatusCode>(text[0]), text.substr(1)};
  }
  return absl::OkStatus();
}

bool Collective::AllAgree(int64_t value) const {
  return Sum(value == FromFirstRank(value) ? 0 : 1) == 0;
}

}  // namespace vla
