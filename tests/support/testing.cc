#include "tests/support/testing.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"

namespace vla::test {

void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

void WaitUntil(std::string_view what, absl::FunctionRef<bool()> condition) {
  const absl::Time deadline = absl::Now() + absl::Seconds(120);
  while (!condition()) {
    if (absl::Now() > deadline) {
      throw std::runtime_error(absl::StrCat("gave up waiting until ", what));
    }
    absl::SleepFor(absl::Milliseconds(2));
  }
}

std::string ErrorOf(const absl::Status& status) {
  return status.ok() ? "ok" : std::string(status.message());
}

TempDir::TempDir() {
  std::string pattern =
      fs::canonical(fs::temp_directory_path()) / "vla-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) Must(FileError("make", pattern));
  path_ = pattern;
}

TempDir::~TempDir() { RemoveAll(path_).IgnoreError(); }

std::string Contents(const fs::path& path) {
  return Must(ReadFile(path, 1 << 30));
}

fs::path Write(const fs::path& path, std::string_view contents) {
  fs::create_directories(path.parent_path());
  Must(Must(FileWriter::Create(path)).Append(contents));
  return path;
}

void Replace(const fs::path& path, std::string_view from, std::string_view to) {
  std::string text = Contents(path);
  if (absl::StrReplaceAll({{from, to}}, &text) == 0) {
    throw std::invalid_argument(absl::StrCat(path.string(), " lacks ", from));
  }
  Write(path, text);
}

void FlipByte(const fs::path& path, int64_t offset) {
  std::string bytes = Contents(path);
  bytes.at(offset) ^= 1;
  Write(path, bytes);
}

std::vector<std::string> NamesIn(const fs::path& folder) {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

fs::path SourcePath(const fs::path& relative) {
  return (fs::path(VLA_SOURCE_DIR) / relative).lexically_normal();
}

}  // namespace vla::test
