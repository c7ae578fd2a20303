#include "worker/collective/collective.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <atomic>
#include <cerrno>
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
  ~Backend() {
    if (group) group->shutdown();
  }

  c10::intrusive_ptr<c10d::Backend> group;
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
  collective.backend_ = std::make_shared<Backend>();
  collective.backend_->group = BlamingPeers([&] {
    const auto store =
        c10::make_intrusive<c10d::TCPStore>(address.substr(0, colon), options);
    return membership.device.is_cuda() ? MakeNcclBackend(store, membership)
                                       : MakeGlooBackend(store, membership);
  });
  if (!collective.backend_->group) {
    return absl::FailedPreconditionError(
        "this build has no NCCL; build with `./dev build --cuda`");
  }
  return collective;
}

Collective::Wait Collective::StartSum(const at::Tensor& tensor) const {
  if (!backend_) return [] {};
  std::vector<at::Tensor> tensors = {tensor};
  auto work = BlamingPeers([&] { return backend_->group->allreduce(tensors); });
  return [work = std::move(work)] { BlamingPeers([&] { work->wait(); }); };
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

bool Collective::AllAgree(int64_t value) const {
  return Sum(value == FromFirstRank(value) ? 0 : 1) == 0;
}

}  // namespace vla
