#include "cli/completion/candidates.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "cli/client.h"
#include "common/base/text.h"
#include "common/job/job_state.h"
#include "common/job/schema.h"

namespace vla {
namespace {

constexpr absl::Duration kCompletionPatience = absl::Seconds(1);

const Syntax::Argument* FindFlag(const Syntax& command, std::string_view flag) {
  for (const Syntax::Argument& argument : command.arguments) {
    if (std::ranges::count(argument.flags, flag) > 0) return &argument;
  }
  return nullptr;
}

const Syntax::Argument* FindPositional(const Syntax& command, int place) {
  for (const Syntax::Argument& argument : command.arguments) {
    if (argument.flags.empty() && (place-- == 0 || argument.repeats))
      return &argument;
  }
  return nullptr;
}

// The section that `path`, such as "data.datasets.0.", leads to, or null.
const Section* SectionAt(std::string_view path) {
  const Section* section = v1::Job::descriptor();
  bool at_index = false;
  for (const std::string_view name :
       absl::StrSplit(path, '.', absl::SkipEmpty())) {
    if (std::exchange(at_index, false)) continue;
    const Field* field = FindField(*section, name);
    if (field == nullptr || field->message_type() == nullptr) return nullptr;
    section = field->message_type();
    at_index = field->is_repeated();
  }
  return at_index ? nullptr : section;
}

// Follows the finished words through the grammar, and then offers the next.
class Completer {
 public:
  explicit Completer(const Syntax& program) : command_(&program) {
    if (const char* server = std::getenv("VLA_SERVER")) server_ = server;
  }

  void Pass(const std::string& word) {
    if (const Syntax::Argument* flag = std::exchange(awaiting_, nullptr)) {
      if (flag == FindFlag(*command_, "--server")) server_ = word;
    } else if (word == "--") {
      flags_ended_ = true;
    } else if (IsFlag(word)) {
      if (word.starts_with("--server="))
        server_ = word.substr(word.find('=') + 1);
      flag = FindFlag(*command_, word);
      if (flag != nullptr && !flag->value.empty()) awaiting_ = flag;
    } else if (const auto inner =
                   std::ranges::find(command_->commands, word, &Syntax::name);
               inner != command_->commands.end()) {
      command_ = &*inner;
    } else {
      ++positionals_;
    }
  }

  Candidates Complete(const std::string& word) && {
    typed_ = word;
    const size_t equals = word.find('=');
    if (awaiting_ != nullptr) {
      OfferValues(*awaiting_);
    } else if (IsFlag(word) && equals != std::string::npos) {
      Settle(equals + 1);
      if (const auto* flag = FindFlag(*command_, word.substr(0, equals)))
        OfferValues(*flag);
    } else if (!IsFlag(word) && !command_->commands.empty()) {
      for (const Syntax& inner : command_->commands)
        Offer(inner.name, inner.description);
    } else if (const auto* argument = FindPositional(*command_, positionals_);
               argument != nullptr && !IsFlag(word)) {
      OfferValues(*argument);
    } else {
      OfferFlags();
    }
    return std::move(found_);
  }

 private:
  bool IsFlag(const std::string& word) const {
    return !flags_ended_ && word.starts_with('-');
  }

  // The next `length` bytes of the word stay as they are.
  void Settle(size_t length) {
    settled_ += typed_.substr(0, length);
    typed_.erase(0, length);
  }

  void Offer(std::string_view text, std::string_view description = "") {
    std::string word = absl::StrCat(settled_, text);
    if (text.starts_with(typed_) && Printable(word) == word)
      found_.words.push_back({std::move(word), Printable(description)});
  }

  void OfferPaths(Candidates::Paths paths) {
    if (Printable(settled_) != settled_) return;
    found_.paths = paths;
    found_.before_path = settled_;
  }

  void OfferFlags() {
    for (const Syntax::Argument& argument : command_->arguments) {
      for (const std::string& flag : argument.flags) {
        if (flag.starts_with("--")) Offer(flag, argument.description);
      }
    }
  }

  void OfferValues(const Syntax::Argument& argument) {
    const std::string& value = argument.value;
    if (value == "JOB" || value == "GROUP") {
      OfferJobsOrGroups(value == "JOB");
    } else if (value == "WORKER") {
      OfferWorkers();
    } else if (value == "FAMILY") {
      for (const Field* family : FieldsOf(*v1::ModelSettings::descriptor()))
        Offer(family->name());
    } else if (value.starts_with("KEY=")) {
      OfferSettings(/*several=*/absl::StrContains(value, ','));
    } else if (absl::StrContains(value, '|')) {
      // Capitals stand for something, as in latest|best|STEP.
      for (const std::string_view choice : absl::StrSplit(value, '|')) {
        if (choice == absl::AsciiStrToLower(choice)) Offer(choice);
      }
    } else if (value == "DIR" && !argument.flags.empty()) {
      OfferPaths(Candidates::Paths::kFolders);
    } else if (value == "DIR" || value == "PATH" || value.ends_with("FILE") ||
               absl::StrContains(value, '.')) {
      // As in VIEW=FILE.
      if (absl::StrContains(value, '=')) Settle(typed_.find('=') + 1);
      OfferPaths(Candidates::Paths::kFiles);
    }
  }

  // Keys a section at a time, and after the "=" their values.
  void OfferSettings(bool several) {
    const size_t equals = typed_.find('=');
    const std::string key = typed_.substr(0, equals);
    const size_t name_start = key.rfind('.') + 1;
    const Section* section = SectionAt(key.substr(0, name_start));
    if (section == nullptr) {
      if (key.ends_with('.') && IsListOfSections(key)) Offer(key + "0.");
    } else if (equals == std::string::npos) {
      Settle(name_start);
      for (const Field* field : FieldsOf(*section)) {
        const char* inward = field->is_repeated() ? ".0." : ".";
        Offer(
            absl::StrCat(field->name(), field->message_type() ? inward : "="));
      }
    } else if (const Field* field =
                   FindField(*section, key.substr(name_start))) {
      Settle(equals + 1);
      if (several) Settle(typed_.rfind(',') + 1);
      if (!field->is_repeated()) OfferSettingValues(*field);
    }
  }

  static bool IsListOfSections(const std::string& path) {
    return SectionAt(path + "0.") != nullptr;
  }

  void OfferSettingValues(const Field& field) {
    if (const auto* choices = field.enum_type()) {
      for (int i = 0; i < choices->value_count(); ++i)
        Offer(absl::AsciiStrToLower(choices->value(i)->name()));
    } else if (field.cpp_type() == Field::CPPTYPE_BOOL) {
      Offer("true");
      Offer("false");
    } else if (RuleOf(field).path()) {
      OfferPaths(Candidates::Paths::kFiles);
    }
  }

  // Nothing if the coordinator is away, slow or unwilling.
  template <typename Request, typename Response>
  Response Ask(Client::Method<Request, Response> method,
               const Request& request) {
    if (!client_) client_.emplace(Home::FromEnvironment(), server_);
    Response response;
    const absl::Status status =
        client_->Retry(absl::ZeroDuration(),
                       [&](Client::Stub& stub, grpc::ClientContext& context) {
                         context.set_deadline(absl::ToChronoTime(deadline_));
                         return (stub.*method)(&context, request, &response);
                       });
    return status.ok() ? response : Response();
  }

  void OfferJobsOrGroups(bool jobs) {
    // Some commands also take a checkpoint's folder.
    if (jobs && typed_.find_first_of("/.~") != std::string::npos)
      OfferPaths(Candidates::Paths::kFolders);
    std::map<std::string, std::vector<std::string>> named;
    std::map<std::string, int> groups;
    v1::ListJobsRequest request;
    request.set_brief(true);
    while (true) {
      const auto page = Ask(&Client::Stub::ListJobs, request);
      if (page.jobs().empty()) break;
      request.set_offset(request.offset() + page.jobs_size());
      for (const v1::JobStatus& job : page.jobs()) {
        if (job.job().has_group()) ++groups[job.job().group()];
        if (!jobs) continue;
        const std::string state = ", " + StateName(job.state());
        Offer(job.id(), job.job().name() + state);
        named[job.job().name()].push_back(job.id() + state);
      }
    }
    // Only words that the command would accept.
    const bool takes_groups = FindFlag(*command_, "--group") != nullptr;
    for (const auto& [name, owners] : named) {
      if (owners.size() == 1 && !IsFlag(name) &&
          !(takes_groups && groups.contains(name)))
        Offer(name, owners[0]);
    }
    for (const auto& [group, size] : groups) {
      if (takes_groups && !named.contains(group))
        Offer(group, "group of " + Counted(size, "job"));
    }
    if (!found_.words.empty()) found_.paths = Candidates::Paths::kNone;
  }

  void OfferWorkers() {
    const auto pool = Ask(&Client::Stub::ListWorkers, v1::ListWorkersRequest());
    for (const v1::WorkerStatus& worker : pool.workers())
      Offer(worker.identity().name(), worker.state());
  }

  const Syntax* command_;
  // The flag whose value comes next.
  const Syntax::Argument* awaiting_ = nullptr;
  int positionals_ = 0;
  bool flags_ended_ = false;
  std::string server_;
  std::optional<Client> client_;
  absl::Time deadline_ = absl::Now() + kCompletionPatience;
  // The word at the cursor is these two.
  std::string settled_;
  std::string typed_;
  Candidates found_;
};

}  // namespace

Candidates FindCandidates(const Syntax& program,
                          const std::vector<std::string>& words) {
  Completer completer(program);
  for (const std::string& word : std::span(words).first(words.size() - 1))
    completer.Pass(word);
  return std::move(completer).Complete(words.back());
}

}  // namespace vla
