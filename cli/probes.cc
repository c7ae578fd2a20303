#include "cli/probes.h"

#include <poll.h>

#include <array>
#include <csignal>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "common/base/file_lock.h"
#include "common/base/json.h"
#include "common/base/process.h"

namespace vla {
namespace {

// CUDA's first start on a host with many GPUs takes tens of seconds.
constexpr absl::Duration kProbeTimeout = absl::Seconds(90);
constexpr absl::Duration kVersionTimeout = absl::Seconds(5);
constexpr size_t kMaxProbeBytes = 1 << 20;

// Of standard output and standard error.
using ProbeTexts = std::array<std::string, 2>;

// False if the time runs out first.
bool ReadToEnd(const std::array<int, 2>& fds, ProbeTexts& texts) {
  std::array<pollfd, 2> open = {{{fds[0], POLLIN, 0}, {fds[1], POLLIN, 0}}};
  const absl::Time deadline = absl::Now() + kProbeTimeout;
  while (open[0].fd >= 0 || open[1].fd >= 0) {
    const int64_t left = absl::ToInt64Milliseconds(deadline - absl::Now());
    if (left <= 0) return false;
    if (poll(open.data(), open.size(), static_cast<int>(left)) <= 0) continue;
    for (size_t i = 0; i < open.size(); ++i) {
      if (open[i].revents == 0) continue;
      std::array<char, 4096> block;
      const ssize_t size = read(open[i].fd, block.data(), block.size());
      if (size <= 0) {
        open[i].fd = -1;
      } else if (texts[i].size() < kMaxProbeBytes) {
        texts[i].append(block.data(), size);
      }
    }
  }
  return true;
}

std::string LastLineOf(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  return std::string(text.substr(text.rfind('\n') + 1));
}

}  // namespace

absl::StatusOr<std::string> RunProbe(
    const std::vector<std::string>& arguments) {
  VLA_ASSIGN_OR_RETURN(Pipe out, Pipe::Make());
  VLA_ASSIGN_OR_RETURN(Pipe err, Pipe::Make());
  VLA_ASSIGN_OR_RETURN(
      const pid_t pid,
      Spawn({.arguments = arguments,
             .outputs = {out.write_end.get(), err.write_end.get()}}));
  out.write_end.Reset();
  err.write_end.Reset();
  const std::string program = fs::path(arguments[0]).filename();
  ProbeTexts texts;
  if (!ReadToEnd({out.read_end.get(), err.read_end.get()}, texts)) {
    // Without waiting, since a process that is stuck in a driver cannot die.
    kill(pid, SIGKILL);
    return absl::DeadlineExceededError(absl::StrCat(
        program, " gave no answer in ", absl::FormatDuration(kProbeTimeout)));
  }
  const ExitStatus status = WaitForExit(pid);
  if (status.code() == 0) return texts[0];
  for (const std::string& text : texts) {
    if (const std::string line = LastLineOf(text); !line.empty())
      return absl::AbortedError(line);
  }
  return absl::AbortedError(program + " " + status.Describe());
}

absl::StatusOr<Json> ProbeRank(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), SiblingProgram("vla-rank"));
  VLA_ASSIGN_OR_RETURN(const std::string output, RunProbe(arguments));
  // NCCL logs to standard output, before and after the answer.
  for (const std::string_view line : absl::StrSplit(output, '\n')) {
    if (line.starts_with('{')) return ParseJsonObject(line);
  }
  return absl::AbortedError("vla-rank gave no answer");
}

std::string DescribeBuild(const Json& engine) {
  const Json cuda = engine.value("cuda", Json());
  return absl::StrCat(engine.value("flavour", ""),
                      cuda.is_string() ? " " + cuda.get<std::string>() : "",
                      ", LibTorch ", engine.value("libtorch", ""));
}

absl::StatusOr<std::optional<v1::Version>> AskCoordinatorVersion(
    Client& client) {
  if (client.is_local() && !FileLock::Holder(client.home().server_lock()))
    return std::nullopt;
  v1::Version version;
  const absl::Status status = client.Retry(
      absl::ZeroDuration(),
      [&](Client::Stub& stub, grpc::ClientContext& context) {
        context.set_deadline(absl::ToChronoTime(absl::Now() + kVersionTimeout));
        return stub.GetVersion(&context, v1::GetVersionRequest(), &version);
      });
  if (absl::IsDeadlineExceeded(status)) {
    return absl::UnavailableError("no answer from " + client.address());
  }
  VLA_RETURN_IF_ERROR(status);
  return version;
}

}  // namespace vla
