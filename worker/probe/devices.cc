#include "worker/probe/devices.h"

#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <torch/version.h>

#include <cerrno>
#include <csignal>
#include <utility>

#include "common/base/process.h"
#include "worker/collective/collective.h"
#include "worker/nn/exceptions.h"
#include "worker/train/checkpoint.h"
#include "worker/train/device.h"

namespace vla {
namespace {

constexpr int kPeerSeconds = 120;

absl::Status Knock(const Rendezvous& rendezvous) {
  sockaddr_in address = {};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  const Descriptor caller(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (getsockname(rendezvous.socket.get(), generic, &size) != 0 ||
      connect(caller.get(), generic, size) != 0) {
    return absl::ErrnoToStatus(errno, "cannot reach " + rendezvous.address);
  }
  const Descriptor answered(
      accept4(rendezvous.socket.get(), nullptr, nullptr, SOCK_CLOEXEC));
  return absl::OkStatus();
}

absl::StatusOr<at::Device> ProbedDevice(bool cuda, int index) {
  v1::Job job;
  job.mutable_resources()->set_threads(1);
  job.mutable_resources()->set_device(cuda ? v1::Resources::CUDA
                                           : v1::Resources::CPU);
  return SetUpDevice(job, index);
}

// By way of a product, so that the BLAS has to find its kernels.
at::Tensor FilledWith(double value, at::Device device) {
  constexpr int64_t kSide = 256;
  const at::Tensor ones = at::ones({kSide, kSide}, device);
  return at::mm(ones, ones) * (value / kSide);
}

absl::Status ExpectAll(const at::Tensor& tensor, double value) {
  if (tensor.eq(value).all().item<bool>()) return absl::OkStatus();
  return absl::DataLossError("the result is wrong");
}

absl::Status ComputeOnGpu(int index) {
  VLA_ASSIGN_OR_RETURN(const at::Device device, ProbedDevice(true, index));
  return ExpectAll(FilledWith(2, device), 2);
}

}  // namespace

Record DescribeEngine() {
  Record cuda;
  if (at::Context::hasCUDART()) {
    const int64_t number = at::Context::versionCUDART();
    cuda = absl::StrCat(number / 1000, ".", number % 1000 / 10);
  }
  return {{"flavour", cuda.is_null() ? "cpu" : "cuda"},
          {"libtorch", TORCH_VERSION},
          {"cuda", cuda},
          {"checkpoint_format", kCheckpointFormat}};
}

absl::StatusOr<Record> ProbeGpus() {
  const auto count = static_cast<int>(at::getNumGPUs());
  for (int index = 0; index < count; ++index) {
    VLA_RETURN_IF_ERROR(
        WithContext(Guarded([&] { return ComputeOnGpu(index); }),
                    absl::StrCat("GPU ", index)));
  }
  return Record{{"gpus", count}};
}

absl::StatusOr<Record> ProbeCollective(const std::string& device,
                                       const std::string& address) {
  Membership membership = {.rank = address.empty() ? 0 : 1, .size = 2};
  pid_t peer = 0;
  if (address.empty()) {
    VLA_ASSIGN_OR_RETURN(membership.rendezvous, Rendezvous::Open());
    // Or the ranks would go on trying for minutes.
    VLA_RETURN_IF_ERROR(Knock(membership.rendezvous));
    VLA_ASSIGN_OR_RETURN(
        peer, Spawn({.arguments = {SiblingProgram("vla-rank"), "collective",
                                   device, membership.rendezvous.address},
                     .outputs = {STDERR_FILENO, STDERR_FILENO}}));
  } else {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    // If rank 0 has gone already, nothing else would end this one soon.
    alarm(kPeerSeconds);
    membership.rendezvous.address = address;
  }
  VLA_ASSIGN_OR_RETURN(membership.device,
                       ProbedDevice(device == "cuda", membership.rank));
  {
    VLA_ASSIGN_OR_RETURN(const Collective ranks,
                         Collective::Join(std::move(membership)));
    const at::Tensor values = FilledWith(ranks.rank() + 1, ranks.device());
    ranks.StartSum(values)();
    VLA_RETURN_IF_ERROR(ranks.FirstError(ExpectAll(values, 3)));
  }
  if (peer != 0) WaitForExit(peer);
  return Record{{"ranks", 2}};
}

}  // namespace vla
