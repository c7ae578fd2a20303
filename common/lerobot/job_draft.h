#ifndef VLA_COMMON_LEROBOT_JOB_DRAFT_H_
#define VLA_COMMON_LEROBOT_JOB_DRAFT_H_

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "nlohmann/json.hpp"

namespace vla {

// A job file that is being made from another program's settings, and an account
// of which of those it follows. Keys are dotted on both sides.
class JobDraft {
 public:
  using Json = nlohmann::ordered_json;

  explicit JobDraft(Json source) : source_(std::move(source)) {}

  // Null if the source lacks it.
  const Json& Peek(const std::string& key) const;
  // The same, and it and all under it then count as followed.
  const Json& Take(const std::string& key);
  // Undoes that, and gives a reason to list it with.
  void Leave(const std::string& key, const std::string& why);

  // Null sets nothing.
  void Set(const std::string& setting, const Json& value);
  void Carry(const std::string& key, const std::string& setting) {
    Set(setting, Take(key));
  }

  // The job's problems, by its own keys.
  absl::Status Check() const;
  std::string Yaml() const;
  // What was not taken and is not off or empty, as printable lines.
  std::vector<std::string> LeftOut() const;

 private:
  void List(const std::string& key, const Json& value,
            std::vector<std::string>& lines) const;

  Json source_;
  std::set<std::string> taken_;
  std::map<std::string, std::string> reasons_;
  Json job_ = Json::object();
};

}  // namespace vla

#endif  // VLA_COMMON_LEROBOT_JOB_DRAFT_H_
