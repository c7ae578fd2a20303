#include "common/job/hub_path.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/base/status.h"
#include "common/job/scalar.h"

namespace vla {
namespace {

constexpr std::string_view kScheme = "hf://";

// By the Hub's rules. "--" separates the names in the cache.
bool IsName(std::string_view name) {
  return IsPlainRelativePath(name) && name.size() <= 96 &&
         !absl::StrContains(name, "--") &&
         std::ranges::all_of(name, [](char c) {
           return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
         });
}

absl::Status Visit(
    Message& message, const std::string& section,
    absl::FunctionRef<absl::Status(v1::Rule::Contents, std::string&)> visit) {
  const auto& reflection = *message.GetReflection();
  std::vector<const Field*> fields;
  reflection.ListFields(message, &fields);
  for (const Field* field : fields) {
    const bool list = field->is_repeated();
    for (int i = 0; i < (list ? reflection.FieldSize(message, field) : 1);
         ++i) {
      const std::string key = absl::StrCat(JoinKey(section, field->name()),
                                           list ? absl::StrCat(".", i) : "");
      if (field->message_type()) {
        VLA_RETURN_IF_ERROR(
            Visit(list ? *reflection.MutableRepeatedMessage(&message, field, i)
                       : *reflection.MutableMessage(&message, field),
                  key, visit));
      } else if (std::string path = ScalarText(message, *field, i);
                 RuleOf(*field).hub() && IsHubPath(path)) {
        VLA_RETURN_IF_ERROR(
            WithContext(visit(RuleOf(*field).holds(), path), key));
        if (path.empty()) {
          reflection.ClearField(&message, field);
        } else {
          VLA_RETURN_IF_ERROR(SetScalar(message, *field, i, path));
        }
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool IsHubPath(std::string_view text) {
  return absl::StartsWithIgnoreCase(text, kScheme);
}

bool IsPlainRelativePath(std::string_view path) {
  const std::vector<std::string_view> parts = absl::StrSplit(path, '/');
  return !absl::StrContains(path, '\0') &&
         std::ranges::none_of(parts, [](std::string_view part) {
           return part.empty() || part == "." || part == "..";
         });
}

absl::StatusOr<HubPath> HubPath::Parse(std::string_view text,
                                       v1::Rule::Contents holds) {
  absl::Status malformed = absl::InvalidArgumentError(
      "must be a local path, or hf://OWNER/NAME with an optional @REVISION and "
      "/PATH");
  if (!IsHubPath(text)) return malformed;
  std::vector<std::string> parts =
      absl::StrSplit(absl::StripSuffix(text.substr(kScheme.size()), "/"), '/');
  HubPath path = {.dataset = holds == v1::Rule::DATASET, .repository = {}};
  if (parts[0] == "datasets" || parts[0] == "models") {
    path.dataset = parts[0] == "datasets";
    parts.erase(parts.begin());
  }
  if (parts.size() < 2) return malformed;
  auto rest = parts.begin() + 2;
  if (const size_t at = parts[1].find('@'); at != std::string::npos) {
    path.revision = absl::StrReplaceAll(parts[1].substr(at + 1),
                                        {{"%2F", "/"}, {"%2f", "/"}});
    parts[1].resize(at);
    // As refs/pr/1 and refs/convert/parquet.
    if (path.revision == "refs" && parts.size() >= 4) {
      absl::StrAppend(&path.revision, "/", parts[2], "/", parts[3]);
      rest += 2;
    }
  }
  path.repository = absl::StrCat(parts[0], "/", parts[1]);
  path.subpath = absl::StrJoin(rest, parts.end(), "/");
  if (!IsName(parts[0]) || !IsName(parts[1]) ||
      !IsPlainRelativePath(path.revision) ||
      (rest != parts.end() && !IsPlainRelativePath(path.subpath))) {
    return malformed;
  }
  return path;
}

std::string HubPath::ToString() const {
  return absl::StrCat(kScheme, dataset ? "datasets/" : "", repository,
                      revision == "main"
                          ? ""
                          : "@" + absl::StrReplaceAll(revision, {{"/", "%2F"}}),
                      subpath.empty() ? "" : "/", subpath);
}

absl::Status ForEachHubPath(
    Message& job,
    absl::FunctionRef<absl::Status(v1::Rule::Contents, std::string&)> visit) {
  return Visit(job, "", visit);
}

}  // namespace vla
