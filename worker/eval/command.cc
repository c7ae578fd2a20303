// The user's own program, with the policy served to it.
#include <poll.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iostream>
#include <set>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "common/base/json.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "worker/eval/gpu_room.h"
#include "worker/eval/suite.h"
#include "worker/serve/policy_server.h"

namespace vla {
namespace {

constexpr char kHost[] = "127.0.0.1";
constexpr char kResultFile[] = "result.json";
constexpr int64_t kMaxResultBytes = 16 << 20;
constexpr size_t kMaxNameBytes = 100;
constexpr size_t kMaxMediaNameBytes = 255;
// Between SIGTERM and SIGKILL, so that a robot can be brought to rest.
constexpr absl::Duration kStopGrace = absl::Seconds(5);

Command CommandFor(const EvaluationTask& task, const WebSocketServer& server) {
  const v1::CommandSuite& settings = task.suite.command();
  const std::string port = absl::StrCat(server.port());
  Command command = {
      .environment = {{"VLA_POLICY_URL", server.url()},
                      {"VLA_POLICY_HOST", kHost},
                      {"VLA_POLICY_PORT", port},
                      {"VLA_EVAL_DIR", task.folder},
                      {"VLA_CHECKPOINT", task.checkpoint.folder()},
                      {"VLA_JOB_ID", task.job_id},
                      {"VLA_STEP",
                       absl::StrCat(task.checkpoint.manifest().step())},
                      {"PYTHONUNBUFFERED", "1"}},
      .working_dir = settings.working_dir()};
  if (!task.gpu_uuid.empty()) {
    // robosuite, and so LIBERO, takes only numbers here.
    command.environment["CUDA_VISIBLE_DEVICES"] = GpuNumber(task.gpu_uuid);
    command.environment["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID";
  }
  for (const std::string& word : settings.run()) {
    command.arguments.push_back(
        absl::StrReplaceAll(word, {{"{url}", server.url()},
                                   {"{host}", kHost},
                                   {"{port}", port},
                                   {"{dir}", task.folder.native()}}));
  }
  return command;
}

// The user's program, with its output passed on to ours.
class Program {
 public:
  Program(pid_t pid, Descriptor output)
      : pid_(pid), output_(std::move(output)) {}

  // Nothing if it is still running after `limit`.
  std::optional<ExitStatus> Await(absl::Duration limit) {
    const absl::Time deadline = absl::Now() + limit;
    std::optional<ExitStatus> status;
    while (!(status = PollForExit(pid_)) && absl::Now() < deadline)
      PassOnOutput(/*wait_ms=*/20);
    PassOnOutput(/*wait_ms=*/0);
    return status;
  }

  // A wrapper script ends at once, while its children still tidy up.
  void AwaitAll(absl::Duration limit) {
    const absl::Time deadline = absl::Now() + limit;
    Await(limit);
    while (SignalSession(getpid(), 0) > 0 && absl::Now() < deadline)
      PassOnOutput(/*wait_ms=*/20);
  }

  // For the end of a message; empty if it wrote nothing.
  std::string LastWords() const {
    const std::string_view text = absl::StripAsciiWhitespace(tail_);
    return text.empty()
               ? ""
               : absl::StrCat("; its last line was: ",
                              text.substr(text.find_last_of("\r\n") + 1));
  }

 private:
  void PassOnOutput(int wait_ms) {
    constexpr size_t kTailBytes = 500;
    pollfd source = {output_.get(), POLLIN, 0};
    if (poll(&source, 1, wait_ms) <= 0) return;
    // All that a pipe holds.
    std::array<char, 64 << 10> block;
    const ssize_t size = read(output_.get(), block.data(), block.size());
    if (size == 0) output_.Reset();
    if (size <= 0) return;
    std::cerr.write(block.data(), size);
    tail_.append(block.data(), size);
    tail_.erase(0, tail_.size() - std::min(tail_.size(), kTailBytes));
  }

  pid_t pid_;
  Descriptor output_;
  std::string tail_;
};

// What it leaves running, the worker kills when this process ends.
absl::Status RunToEnd(Command command, double timeout_seconds) {
  if (!Exists(command.working_dir))
    return absl::FailedPreconditionError("there is no working_dir " +
                                         command.working_dir.string());
  VLA_ASSIGN_OR_RETURN(Pipe output, Pipe::Make());
  command.outputs = {output.write_end.get(), output.write_end.get()};
  const absl::StatusOr<pid_t> pid = Spawn(command);
  if (!pid.ok()) {
    return absl::FailedPreconditionError(absl::StrCat(
        pid.status().message(), ". It runs in ", command.working_dir.string(),
        ", with the PATH that the worker was started with."));
  }
  output.write_end.Reset();
  Program program(*pid, std::move(output.read_end));
  const std::optional<ExitStatus> status =
      program.Await(absl::Seconds(timeout_seconds));
  if (!status) {
    SignalSession(getpid(), SIGTERM);
    program.AwaitAll(kStopGrace);
    return absl::FailedPreconditionError(
        absl::StrCat("the command ran past its time limit of ", timeout_seconds,
                     " s (timeout_seconds)", program.LastWords()));
  }
  if (status->code() == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the command ", status->Describe(), program.LastWords()));
}

// Texts and lists are for people, and stay in the file.
absl::Status AddValues(const nlohmann::ordered_json& object,
                       const std::string& prefix,
                       v1::EvaluationResult& result) {
  for (const auto& [key, value] : object.items()) {
    const std::string name = prefix + Printable(key);
    if (value.is_string() || value.is_array()) continue;
    if (name.size() > kMaxNameBytes || result.values_size() == kMaxValues) {
      return absl::InvalidArgumentError(absl::StrCat(
          "at ", Quoted(name), " it goes past ", kMaxValues,
          " values, or past ", kMaxNameBytes, " bytes for a name"));
    }
    if (value.is_object()) {
      VLA_RETURN_IF_ERROR(AddValues(value, name + "/", result));
    } else if (value.is_boolean()) {
      (*result.mutable_values())[name] = value.get<bool>() ? 1 : 0;
    } else {
      (*result.mutable_values())[name] =
          value.is_null() ? NAN : value.get<double>();
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::EvaluationResult> ParseResult(std::string_view text) {
  VLA_ASSIGN_OR_RETURN(const nlohmann::ordered_json object,
                       ParseJsonObject(text));
  for (const char* key : {"success_rate", "episodes"}) {
    if (object.contains(key) && object[key].is_string())
      return absl::InvalidArgumentError(
          absl::StrCat(key, " is a text; write it as a number"));
  }
  v1::EvaluationResult result;
  VLA_RETURN_IF_ERROR(AddValues(object, "", result));
  if (result.values().empty()) {
    return absl::InvalidArgumentError(
        R"(it has no number; write an object such as {"success_rate": 0.9})");
  }
  if (const auto rate = result.values().find("success_rate");
      rate != result.values().end() && (rate->second < 0 || rate->second > 1)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "success_rate is ", rate->second, "; give it from 0 to 1"));
  }
  AddSuccessInterval(result);
  return result;
}

void ListMedia(const fs::path& folder, v1::EvaluationResult& result) {
  std::set<std::string> names;
  for (const auto& entry : fs::recursive_directory_iterator(
           folder, fs::directory_options::skip_permission_denied)) {
    const std::string name = entry.path().lexically_relative(folder);
    if (!entry.is_symlink() && entry.is_regular_file() && name != kResultFile &&
        name.size() <= kMaxMediaNameBytes && name == Printable(name)) {
      names.insert(name);
    }
    if (names.size() > kMaxMedia) names.erase(std::prev(names.end()));
  }
  result.mutable_media()->Add(names.begin(), names.end());
}

}  // namespace

absl::StatusOr<v1::EvaluationResult> RunCommand(const EvaluationTask& task) {
  const v1::CommandSuite& settings = task.suite.command();
  v1::ServeOrders orders;
  orders.set_host(kHost);
  *orders.mutable_map() = settings.map();
  VLA_ASSIGN_OR_RETURN(const TrainedPolicy policy, LoadPolicy(task));
  VLA_ASSIGN_OR_RETURN(const auto server, ServePolicy(policy, orders));
  VLA_RETURN_IF_ERROR(
      RunToEnd(CommandFor(task, *server), settings.timeout_seconds()));

  const fs::path path = task.folder / kResultFile;
  if (!fs::is_regular_file(path)) {
    return absl::FailedPreconditionError(
        absl::StrCat("the command wrote no ", kResultFile,
                     " into $VLA_EVAL_DIR, which is ", task.folder.string()));
  }
  VLA_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxResultBytes));
  VLA_ASSIGN_OR_RETURN(v1::EvaluationResult result,
                       WithContext(ParseResult(text), path.string()));
  ListMedia(task.folder, result);
  return result;
}

}  // namespace vla
