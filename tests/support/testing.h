// What every test may use.
#ifndef VLA_TESTS_SUPPORT_TESTING_H_
#define VLA_TESTS_SUPPORT_TESTING_H_

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "common/base/files.h"
#include "gmock/gmock.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"

namespace vla::test {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

// These throw, which fails the test at once, from any depth.
void Must(const absl::Status& status);
template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}
// Returns as soon as `condition` holds, and throws if it never does.
void WaitUntil(std::string_view what, absl::FunctionRef<bool()> condition);

// The message of a failure, or "ok".
std::string ErrorOf(const absl::Status& status);
template <typename T>
std::string ErrorOf(const absl::StatusOr<T>& result) {
  return ErrorOf(result.status());
}

// From Protobuf's text format. Values in `text` override those of `message`.
template <typename Message>
Message Parse(const std::string& text, Message message = {}) {
  if (!google::protobuf::TextFormat::MergeFromString(text, &message)) {
    throw std::invalid_argument("cannot parse " + text);
  }
  return message;
}

// Removed, with all in it, when this is destroyed.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const fs::path& path() const { return path_; }
  fs::path operator/(const fs::path& name) const { return path_ / name; }

 private:
  fs::path path_;
};

std::string Contents(const fs::path& path);
// Makes the folders too, and returns `path`.
fs::path Write(const fs::path& path, std::string_view contents);
void Replace(const fs::path& path, std::string_view from, std::string_view to);
void FlipByte(const fs::path& path, int64_t offset);
// Sorted.
std::vector<std::string> NamesIn(const fs::path& folder);

// From the checkout's root.
fs::path SourcePath(const fs::path& relative);

}  // namespace vla::test

#endif  // VLA_TESTS_SUPPORT_TESTING_H_
