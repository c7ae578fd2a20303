#include "worker/command/launch.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstdlib>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "re2/re2.h"
#include "worker/command/process_tree.h"

namespace vla {
namespace {

absl::StatusOr<int> FreePort() {
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address = {};
  address.sin_family = AF_INET;
  socklen_t size = sizeof(address);
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(probe.get(), generic, size) != 0 ||
      getsockname(probe.get(), generic, &size) != 0)
    return absl::ErrnoToStatus(errno, "cannot find a free port");
  return ntohs(address.sin_port);
}

void AddTorchrunVariables(const v1::RankOrders& orders, const Meeting& meeting,
                          Command& command) {
  const v1::Assignment& assignment = orders.assignment();
  const std::map<std::string, int> numbers = {
      {"GROUP_RANK", assignment.host_index()},
      {"GROUP_WORLD_SIZE", assignment.hosts()},
      {"LOCAL_RANK", orders.gpu_index()},
      {"LOCAL_WORLD_SIZE", assignment.ranks_size()},
      {"MASTER_PORT", meeting.port},
      {"RANK", orders.rank()},
      {"ROLE_RANK", orders.rank()},
      {"ROLE_WORLD_SIZE", assignment.world_size()},
      {"TORCHELASTIC_MAX_RESTARTS", assignment.job().max_restarts()},
      {"TORCHELASTIC_RESTART_COUNT", assignment.attempt() - 1},
      {"WORLD_SIZE", assignment.world_size()}};
  auto& environment = command.environment;
  for (const auto& [name, number] : numbers)
    environment[name] = absl::StrCat(number);
  environment["MASTER_ADDR"] = meeting.host;
  environment["ROLE_NAME"] = "default";
  environment["TORCHELASTIC_RUN_ID"] = assignment.job_id();
  // Rank 0 itself serves the store.
  environment["TORCHELASTIC_USE_AGENT_STORE"] = "False";
  if (!std::getenv("TORCH_NCCL_ASYNC_ERROR_HANDLING"))
    environment["TORCH_NCCL_ASYNC_ERROR_HANDLING"] = "1";
  // For torchrun's `python -u`.
  environment["PYTHONUNBUFFERED"] = "1";
}

}  // namespace

absl::StatusOr<Meeting> Meeting::Choose(const v1::Assignment& assignment) {
  Meeting meeting = {assignment.address().empty() ? "127.0.0.1"
                                                  : assignment.address()};
  VLA_ASSIGN_OR_RETURN(meeting.port, FreePort());
  if (assignment.resume_from().empty()) return meeting;
  for (const v1::Checkpoint& checkpoint : assignment.resume_from()) {
    meeting.checkpoint_step = checkpoint.step();
    if (Exists(checkpoint.path())) return meeting;
  }
  return absl::NotFoundError(absl::StrCat(
      "cannot resume: ", assignment.resume_from(0).path(),
      " is not there, nor an earlier checkpoint. Put it back and resume the "
      "job, or submit a new one"));
}

absl::StatusOr<Meeting> Meeting::Parse(std::string_view text) {
  Meeting meeting;
  if (RE2::FullMatch(text, R"((.+):(\d+)/(\d+))", &meeting.host, &meeting.port,
                     &meeting.checkpoint_step))
    return meeting;
  return absl::InternalError(absl::StrCat("cannot meet rank 0 at ", text));
}

std::string Meeting::Text() const {
  return absl::StrCat(host, ":", port, "/", checkpoint_step);
}

CommandFacts FactsOf(const v1::RankOrders& orders, const Meeting& meeting) {
  const v1::Assignment& assignment = orders.assignment();
  CommandFacts facts = {.job_id = assignment.job_id(),
                        .job_dir = assignment.checkpoint_dir(),
                        .attempt = assignment.attempt(),
                        .rank = orders.rank(),
                        .ranks = assignment.world_size(),
                        .checkpoint_step = meeting.checkpoint_step};
  for (const v1::Checkpoint& checkpoint : assignment.resume_from()) {
    if (checkpoint.step() == meeting.checkpoint_step)
      facts.checkpoint = checkpoint.path();
  }
  return facts;
}

absl::StatusOr<Command> TrainerCommand(const v1::RankOrders& orders,
                                       const Meeting& meeting,
                                       const std::string& report_path) {
  const v1::Job& job = orders.assignment().job();
  const v1::CommandSettings& settings = job.command();
  const CommandFacts facts = FactsOf(orders, meeting);
  const Placeholders values = PlaceholdersOf(job, facts);

  Command command = {.working_dir = settings.working_dir()};
  const bool resumes = !facts.checkpoint.empty() && !settings.resume().empty();
  for (const std::string& word : resumes ? settings.resume() : settings.run()) {
    VLA_ASSIGN_OR_RETURN(command.arguments.emplace_back(),
                         FillIn(word, values));
  }
  AddTorchrunVariables(orders, meeting, command);
  for (const auto& [name, value] : values) {
    command.environment["VLA_" + absl::AsciiStrToUpper(name)] =
        value.empty() ? std::nullopt : std::optional(value);
  }
  command.environment["VLA_REPORT_FD"] =
      absl::StrCat(ProcessTree::kReportDescriptor);
  command.environment["VLA_REPORT_PATH"] = report_path;
  command.environment["PWD"] = settings.working_dir();
  for (const std::string& entry : settings.env()) {
    const std::pair<std::string, std::string> sides =
        absl::StrSplit(entry, absl::MaxSplits('=', 1));
    VLA_ASSIGN_OR_RETURN(command.environment[sides.first],
                         FillIn(sides.second, values));
  }
  return command;
}

}  // namespace vla
