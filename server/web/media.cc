#include "server/web/media.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/match.h"
#include "common/base/files.h"
#include "common/base/text.h"

namespace vla {
namespace {

std::string_view MediaType(std::string_view name) {
  constexpr std::string_view kText = "text/plain; charset=utf-8";
  constexpr auto kTypes =
      std::to_array<std::pair<std::string_view, std::string_view>>(
          {{".png", "image/png"},
           {".jpg", "image/jpeg"},
           {".jpeg", "image/jpeg"},
           {".gif", "image/gif"},
           {".webp", "image/webp"},
           {".mp4", "video/mp4"},
           {".webm", "video/webm"},
           {".txt", kText},
           {".log", kText},
           {".csv", kText},
           {".json", kText},
           {".jsonl", kText}});
  for (const auto& [ending, type] : kTypes) {
    if (absl::EndsWithIgnoreCase(name, ending)) return type;
  }
  return "application/octet-stream";
}

// Not valid unless `path` stays below `root`. Each part is opened in turn, so
// that none can become a link after it was checked.
Descriptor OpenBelow(const fs::path& root, const fs::path& path) {
  Descriptor at(open(root.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  for (const fs::path& part : path) {
    if (!at.valid() || part == ".." || part.is_absolute()) return {};
    // Opening a named pipe would wait for its writer.
    at = Descriptor(openat(at.get(), part.c_str(),
                           O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  }
  return at;
}

}  // namespace

absl::StatusOr<HttpResponse> OpenMedia(const v1::JobStatus& job,
                                       const v1::Evaluation& evaluation,
                                       const std::string& name) {
  // The system would read a name only up to a zero byte.
  if (std::ranges::count(evaluation.result().media(), name) == 0 ||
      absl::StrContains(name, '\0')) {
    return absl::NotFoundError("the evaluation has no file " + Quoted(name));
  }
  const fs::path root = fs::path(job.checkpoint_dir()).parent_path();
  Descriptor file = OpenBelow(
      root, fs::path(evaluation.folder()).lexically_relative(root) / name);
  struct stat facts = {};
  if (!file.valid() || fstat(file.get(), &facts) != 0 ||
      !S_ISREG(facts.st_mode)) {
    return absl::NotFoundError(absl::StrCat(
        "the coordinator finds no plain file ", Quoted(name), " in ",
        evaluation.folder(), "; its machine must share the job's output_dir"));
  }
  return HttpResponse{.type = MediaType(name),
                      .file = std::make_shared<Descriptor>(std::move(file)),
                      .file_bytes = facts.st_size};
}

}  // namespace vla
