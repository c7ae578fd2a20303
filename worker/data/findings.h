#ifndef VLA_WORKER_DATA_FINDINGS_H_
#define VLA_WORKER_DATA_FINDINGS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/files.h"

namespace vla {

// What is wrong or odd in a data set. Reading goes on after either, so that one
// pass finds all. Not thread-safe.
class Findings {
 public:
  // OK is ignored.
  void Fail(absl::Status error);
  void Warn(std::string text);
  // Of one `kind`, only the first text is shown. The other warnings add their
  // subject or episode to it.
  void Warn(std::string kind, std::string subject, std::string text);
  void Warn(std::string kind, int64_t episode, std::string text);
  void Add(const Findings& other);

  const std::vector<absl::Status>& errors() const { return errors_; }
  std::vector<std::string> Errors() const;
  std::vector<std::string> Warnings() const;
  // The first error, and how many follow; or OK.
  absl::Status Verdict() const;

 private:
  struct Warning {
    std::string kind;
    std::string text;
    std::string subject = {};
    std::optional<int64_t> episode = {};
  };

  std::vector<absl::Status> errors_;
  std::vector<Warning> warnings_;
};

// The error for a file that is not of its `format`, with the likely cause.
absl::Status NotWhole(const fs::path& path, std::string_view format);

// "episode 3", "episodes 0-4, 7". A long list is cut short.
std::string Numbered(std::string_view noun, std::vector<int64_t> numbers);

// "a, b, c". A long list is cut short.
std::string Listed(const std::vector<std::string>& names);

}  // namespace vla

#endif  // VLA_WORKER_DATA_FINDINGS_H_
