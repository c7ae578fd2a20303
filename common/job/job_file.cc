#include "common/job/job_file.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/base/text.h"
#include "common/job/resolve.h"
#include "common/job/scalar.h"
#include "yaml-cpp/depthguard.h"
#include "yaml-cpp/yaml.h"

namespace vla {
namespace {

constexpr int64_t kMaxFileBytes = 1 << 20;
// With the schema's fixed depth, these bound the work that aliases can cause.
constexpr size_t kMaxListLength = 1000;
constexpr size_t kMaxProblems = 20;

// The parser's own words rarely name what copying from a web page has done.
std::string_view SyntaxHint(std::string_view text) {
  if (absl::StrContains(text, "```")) return "remove the lines with ```";
  if (absl::StrContains(text, "\n\t")) return "indent with spaces, not tabs";
  return "check brackets, quotes and indentation";
}

// Builds a job from a file and overrides, and knows where each key came from.
class JobReader {
 public:
  explicit JobReader(const fs::path& path) : file_(path.string()) {
    base_ = folder_ =
        AbsolutePath(path.parent_path().string(), fs::current_path());
  }

  JobReader(v1::Job job, fs::path folder)
      : file_("the job"), folder_(std::move(folder)), job_(std::move(job)) {}

  void ReadDocument(std::string text) {
    ReadDocument(std::move(text), {"job", "the sections model, data and train"},
                 job_);
    if (!job_.has_name())
      job_.set_name(Printable(fs::path(file_).stem().string()));
  }

  void ReadDocument(std::string text, const FileKind& kind, Message& root) {
    // YAML allows lines that end in CR alone, but yaml-cpp does not.
    if (!absl::StrContains(text, '\n')) std::ranges::replace(text, '\r', '\n');
    try {
      std::vector<YAML::Node> documents;
      for (const YAML::Node& node : YAML::LoadAll(text)) {
        if (!node.IsNull()) documents.push_back(node);
      }
      if (documents.size() > 1) {
        Report(Where(documents[1].Mark()), "",
               absl::StrCat("a second YAML document starts here; keep one ",
                            kind.name, " in a file"));
      } else if (documents.empty() || !documents[0].IsMap()) {
        Report(file_, "",
               absl::StrCat("this is not a ", kind.name, " file: expected ",
                            kind.contents));
      } else {
        ReadSection(documents[0], root, "");
      }
    } catch (const YAML::DeepRecursion& error) {
      Report(Where(error.mark), "",
             absl::StrCat("nested too deeply to be a ", kind.name, " file"));
    } catch (const YAML::Exception& error) {
      Report(
          Where(error.mark), "",
          absl::StrCat("not valid YAML (", error.msg, "); ", SyntaxHint(text)));
    }
    // They look like spaces, and give errors that make no sense.
    const size_t no_break = text.find("\u00A0");
    if (!problems_.empty() && no_break != std::string::npos) {
      const auto line = 1 + std::ranges::count(text.substr(0, no_break), '\n');
      Report(absl::StrCat(file_, ":", line), "",
             "has no-break spaces; replace them with plain ones");
    }
  }

  void ApplyOverride(const std::string& assignment, const fs::path& base,
                     std::string_view flag = "--set") {
    override_ = absl::StrCat(flag, " ", Quoted(assignment));
    base_ = base;
    const size_t equals = assignment.find('=');
    if (equals == std::string::npos) {
      Report(override_, "", "expected KEY=VALUE, such as train.steps=60");
      return;
    }
    const std::vector<std::string> names =
        absl::StrSplit(assignment.substr(0, equals), '.');
    try {
      Override(job_, "", names, assignment.substr(equals + 1));
    } catch (const YAML::Exception& error) {
      Report(override_, "", absl::StrCat("not valid YAML (", error.msg, ")"));
    }
  }

  // The coordinator sees no files, but must know whether there is a split.
  void NoteOwnSplits() {
    for (int i = 0; i < job_.data().datasets_size(); ++i) {
      v1::DatasetSettings& dataset = *job_.mutable_data()->mutable_datasets(i);
      const fs::path root = dataset.path();
      if (!dataset.has_own_split() && !Exists(root / "meta") &&
          Exists(root / "training") && Exists(root / "validation"))
        dataset.set_own_split(true);
    }
  }

  absl::StatusOr<v1::Job> Finish() && {
    if (job_.has_command() && !job_.command().has_working_dir())
      job_.mutable_command()->set_working_dir(folder_.string());
    for (int i = 0; i < job_.evaluation().suites_size(); ++i) {
      v1::Suite& suite = *job_.mutable_evaluation()->mutable_suites(i);
      if (suite.has_command() && !suite.command().has_working_dir()) {
        suite.mutable_command()->set_working_dir(folder_.string());
      }
    }
    VLA_RETURN_IF_ERROR(Check([&] { return CheckJob(job_); }));
    return std::move(job_);
  }

  // All problems so far, or if there are none, those that `check` finds.
  absl::Status Check(absl::FunctionRef<std::vector<Problem>()> check) {
    if (problems_.empty()) {
      for (const Problem& problem : check()) {
        Report(OriginOf(problem.key), problem.key, problem.text);
      }
    }
    if (problems_.empty()) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrJoin(problems_, "\n"));
  }

 private:
  std::string Where(const YAML::Mark& mark) const {
    if (!override_.empty()) return override_;
    return mark.is_null() ? file_ : absl::StrCat(file_, ":", mark.line + 1);
  }

  // Where the key was given, or else the section that lacks it.
  std::string OriginOf(std::string key) const {
    while (!origins_.contains(key)) {
      const size_t dot = key.rfind('.');
      if (dot == std::string::npos) return file_;
      key.resize(dot);
    }
    return origins_.at(key);
  }

  void Report(const std::string& where, const std::string& key,
              std::string_view text) {
    if (problems_.size() == kMaxProblems) return;
    problems_.push_back(Printable(
        absl::StrCat(where, ": ", key, key.empty() ? "" : ": ", text)));
  }

  const Field* Find(const Message& message, const std::string& section_key,
                    const std::string& name, const std::string& where) {
    const Section& section = *message.GetDescriptor();
    const Field* field = FindField(section, name);
    if (name == "<<") {
      Report(where, section_key,
             "merge keys (<<) are not supported; write those keys out");
    } else if (field == nullptr) {
      Report(where, JoinKey(section_key, name.substr(0, 100)),
             absl::StrCat("unknown key; the nearest valid one is ",
                          NearestKey(section, section_key, name)));
    }
    return field;
  }

  void ReadSection(const YAML::Node& node, Message& message,
                   const std::string& section_key) {
    if (node.IsNull()) return;
    if (!node.IsMap()) {
      Report(
          Where(node.Mark()), section_key,
          absl::StrCat("expected a section of keys, such as \"",
                       message.GetDescriptor()->field(0)->name(), ": ...\""));
      return;
    }
    std::set<const Field*> seen;
    for (const auto& entry : node) {
      if (problems_.size() == kMaxProblems) return;
      const std::string where = Where(entry.first.Mark());
      const Field* field =
          Find(message, section_key, entry.first.Scalar(), where);
      if (field == nullptr) continue;
      const std::string key = JoinKey(section_key, field->name());
      const Field* rival = Rival(message, *field);
      // A section with nothing in it is there, with its defaults.
      const bool given = !entry.second.IsNull() || field->message_type();
      if (!seen.insert(field).second) {
        Report(where, key,
               absl::StrCat("already given at ", OriginOf(key), "; keep one"));
      } else if (seen.contains(rival) && given) {
        Report(where, key,
               absl::StrCat("cannot be given together with ",
                            JoinKey(section_key, rival->name()), "; keep one"));
      } else {
        origins_[key] = where;
        ReadField(entry.second, message, *field, key);
      }
    }
  }

  // The alternative to `field` that is set, such as steps for epochs.
  static const Field* Rival(const Message& message, const Field& field) {
    const auto* choice = field.real_containing_oneof();
    if (choice == nullptr) return nullptr;
    const Field* chosen =
        message.GetReflection()->GetOneofFieldDescriptor(message, choice);
    return chosen == &field ? nullptr : chosen;
  }

  void ReadField(const YAML::Node& node, Message& message, const Field& field,
                 const std::string& key) {
    if (field.is_repeated() || (node.IsNull() && !field.message_type())) {
      message.GetReflection()->ClearField(&message, &field);
      if (node.IsNull()) return;
    }
    if (!field.is_repeated()) {
      ReadValue(node, message, field, 0, key);
    } else if (!node.IsSequence()) {
      Report(OriginOf(key), key,
             "expected a list: [a, b], or lines that start with \"- \"");
    } else if (node.size() > kMaxListLength) {
      Report(OriginOf(key), key,
             absl::StrCat("a list has at most ", kMaxListLength, " entries"));
    } else {
      int index = 0;
      for (const YAML::Node& item : node) {
        const std::string item_key = absl::StrCat(key, ".", index);
        origins_[item_key] = Where(item.Mark());
        ReadValue(item, message, field, index++, item_key);
      }
    }
  }

  // Reads the value of a single field, or entry `index` of a list.
  void ReadValue(const YAML::Node& node, Message& message, const Field& field,
                 int index, const std::string& key) {
    if (field.message_type()) {
      ReadSection(node, Child(message, field, index), key);
    } else if (!node.IsScalar()) {
      Report(OriginOf(key), key,
             "expected a single value; put text in quotes if it has brackets "
             "or a colon");
    } else {
      std::string text = node.Scalar();
      if (RuleOf(field).path() && !text.empty() &&
          !absl::StrContains(text, "://")) {
        text = AbsolutePath(text, base_).string();
      }
      const absl::Status status = SetScalar(message, field, index, text);
      if (!status.ok()) Report(OriginOf(key), key, status.message());
    }
  }

  static Message& Child(Message& message, const Field& field, int index) {
    const auto& reflection = *message.GetReflection();
    if (!field.is_repeated()) {
      return *reflection.MutableMessage(&message, &field);
    }
    return index < reflection.FieldSize(message, &field)
               ? *reflection.MutableRepeatedMessage(&message, &field, index)
               : *reflection.AddMessage(&message, &field);
  }

  // Follows `names` down from `message`, and stores `text` where they end.
  void Override(Message& message, const std::string& section_key,
                std::span<const std::string> names, const std::string& text) {
    const Field* field = Find(message, section_key, names[0], override_);
    if (field == nullptr) return;
    std::string key = JoinKey(section_key, field->name());
    names = names.subspan(1);

    int index = 0;
    const bool indexed = field->is_repeated() && !names.empty();
    if (indexed) {
      const int size = message.GetReflection()->FieldSize(message, field);
      if (!absl::SimpleAtoi(names[0], &index) || index < 0 || index > size) {
        Report(override_, key,
               absl::StrCat("is a list; follow it with an index from 0 to ",
                            size, ", which adds an entry"));
        return;
      }
      absl::StrAppend(&key, ".", index);
      names = names.subspan(1);
    }
    if (!names.empty()) {
      if (field->message_type()) {
        Override(Child(message, *field, index), key, names, text);
      } else {
        Report(override_, key, "takes a value, and has no keys under it");
      }
      return;
    }

    origins_[key] = override_;
    // The shell has already unquoted text, and "#" or ":" in it mean nothing.
    const bool verbatim = field->cpp_type() == Field::CPPTYPE_STRING &&
                          (indexed || !field->is_repeated());
    const YAML::Node node =
        verbatim || text.empty() ? YAML::Node(text) : YAML::Load(text);
    if (indexed) {
      ReadValue(node, message, *field, index, key);
    } else if (node.IsNull()) {
      message.GetReflection()->ClearField(&message, field);
    } else {
      ReadField(node, message, *field, key);
    }
  }

  std::string file_;
  // The override being applied; empty while the file is read.
  std::string override_;
  fs::path folder_;
  // Where relative paths start.
  fs::path base_;
  v1::Job job_;
  std::map<std::string, std::string> origins_;
  std::vector<std::string> problems_;
};

}  // namespace

absl::StatusOr<std::vector<v1::Job>> ReadJobVariants(
    const fs::path& path, const std::vector<std::string>& overrides,
    const std::vector<std::vector<std::string>>& variants) {
  const absl::StatusOr<std::string> text = ReadFile(path, kMaxFileBytes);
  if (!text.ok()) {
    return absl::InvalidArgumentError(Printable(text.status().message()));
  }
  JobReader reader(path);
  reader.ReadDocument(*text);
  for (const std::string& assignment : overrides) {
    reader.ApplyOverride(assignment, fs::current_path());
  }
  std::vector<v1::Job> jobs;
  for (const std::vector<std::string>& assignments : variants) {
    JobReader variant = reader;
    for (const std::string& assignment : assignments)
      variant.ApplyOverride(assignment, fs::current_path(), "--sweep");
    variant.NoteOwnSplits();
    absl::StatusOr<v1::Job> job = std::move(variant).Finish();
    if (!job.ok() && !assignments.empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat(job.status().message(),
                       "\nnothing was submitted, because of the job with ",
                       Printable(absl::StrJoin(assignments, " "))));
    }
    VLA_ASSIGN_OR_RETURN(jobs.emplace_back(), std::move(job));
  }
  return jobs;
}

absl::StatusOr<v1::Job> ReadJobFile(const fs::path& path,
                                    const std::vector<std::string>& overrides) {
  VLA_ASSIGN_OR_RETURN(
      std::vector<v1::Job> jobs,
      ReadJobVariants(path, overrides, {std::vector<std::string>()}));
  return std::move(jobs[0]);
}

absl::Status ReadSettingsFile(const fs::path& path, const FileKind& kind,
                              Message& settings,
                              absl::FunctionRef<std::vector<Problem>()> check) {
  const absl::StatusOr<std::string> text = ReadFile(path, kMaxFileBytes);
  if (!text.ok()) {
    return absl::InvalidArgumentError(Printable(text.status().message()));
  }
  JobReader reader(path);
  reader.ReadDocument(*text, kind, settings);
  VLA_RETURN_IF_ERROR(reader.Check([&] { return CheckRules(settings); }));
  return reader.Check(check);
}

absl::StatusOr<v1::Job> ReviseJob(v1::Job job,
                                  const std::vector<std::string>& overrides,
                                  const fs::path& folder) {
  // A data set that moves keeps the name that its first path gave it.
  const v1::Job resolved = WithDefaults(job);
  for (int i = 0; i < job.data().datasets_size(); ++i) {
    job.mutable_data()->mutable_datasets(i)->set_name(
        resolved.data().datasets(i).name());
  }
  JobReader reader(std::move(job), folder);
  for (const std::string& assignment : overrides)
    reader.ApplyOverride(assignment, folder);
  return std::move(reader).Finish();
}

}  // namespace vla
