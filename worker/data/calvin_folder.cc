// CALVIN as it is published: a NumPy archive for each frame.
#include <zip.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "common/base/text.h"
#include "worker/data/calvin_store.h"

namespace vla {
namespace {

using Runs = std::vector<CalvinStore::Run>;

constexpr char kAnnotationsFile[] = "lang_annotations/auto_lang_ann.npy";
constexpr char kRecordingsFile[] = "ep_start_end_ids.npy";
constexpr int64_t kMaxListBytes = 1 << 30;
// By CalvinStore::Run::held_out.
constexpr std::array kHalves = {"training", "validation"};

// The digits of "episode_0000012.npz", or nothing.
std::string_view FrameDigits(std::string_view name) {
  const bool fits =
      absl::ConsumePrefix(&name, "episode_") &&
      absl::ConsumeSuffix(&name, ".npz") && name.size() < 16 &&
      name.find_first_not_of("0123456789") == std::string_view::npos;
  return fits ? name : "";
}

bool HasFrameFiles(const fs::path& folder) {
  std::error_code ignored;
  return std::ranges::any_of(
      fs::directory_iterator(folder, ignored),
      [](const fs::directory_entry& entry) {
        return !FrameDigits(entry.path().filename().native()).empty();
      });
}

struct FrameFolder {
  fs::path FileOf(int64_t number) const {
    return path / absl::StrFormat("episode_%0*d.npz", digits, number);
  }

  fs::path path;
  int digits = 16;
  // Sorted.
  std::vector<int64_t> numbers = {};
};

absl::StatusOr<FrameFolder> ListFrames(const fs::path& path) {
  FrameFolder folder = {path};
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(path, error)) {
    const std::string name = entry.path().filename();
    const std::string_view digits = FrameDigits(name);
    if (int64_t number = 0; absl::SimpleAtoi(digits, &number)) {
      folder.numbers.push_back(number);
      folder.digits = std::min(folder.digits, static_cast<int>(digits.size()));
    }
  }
  errno = error.value();
  if (error) return FileError("read", path);
  std::ranges::sort(folder.numbers);
  const auto twice = std::ranges::adjacent_find(folder.numbers);
  if (twice == folder.numbers.end()) return folder;
  return absl::DataLossError(absl::StrCat(
      path.string(), " has two files for frame ", *twice, "; remove one"));
}

// `ends` are the first and the last frame of each in turn.
absl::StatusOr<Runs> RunsBetween(const NumberArray& ends) {
  Runs runs;
  for (int64_t i = 0; i < ends.size(); i += 2) {
    const bool sound = i + 1 < ends.size() && ends[i] >= 0 &&
                       ends[i] <= ends[i + 1] && ends[i + 1] < 1e15;
    if (!sound) {
      return absl::DataLossError(absl::StrCat(
          "range ", i / 2, " is not a first and a last frame; mend it"));
    }
    const auto first = static_cast<int64_t>(ends[i]);
    runs.push_back({first, static_cast<int64_t>(ends[i + 1]) - first + 1});
  }
  return runs;
}

absl::StatusOr<Runs> AnnotatedRanges(const PickleValue& ranges) {
  const auto pairs = AsItems(ranges);
  if (!pairs.ok()) {
    VLA_ASSIGN_OR_RETURN(const NumberArray ends, AsNumbers(ranges));
    return RunsBetween(ends);
  }
  Runs runs;
  for (const PickleValue* pair : *pairs) {
    VLA_ASSIGN_OR_RETURN(const NumberArray ends, AsNumbers(*pair));
    const absl::StatusOr<Runs> one = RunsBetween(ends);
    if (!one.ok() || one->size() != 1) {
      return absl::DataLossError(absl::StrCat(
          "range ", runs.size(), " is not a first and a last frame; mend it"));
    }
    runs.push_back(one->front());
  }
  return runs;
}

absl::StatusOr<Runs> ParseAnnotations(std::string_view file) {
  VLA_ASSIGN_OR_RETURN(const Pickle pickle, ParseNpyOfObjects(file));
  VLA_ASSIGN_OR_RETURN(const auto objects, AsItems(pickle.root()));
  const auto find = [&](const char* section, const char* key) {
    const PickleValue* inner =
        objects.size() == 1 ? objects[0]->Find(section) : nullptr;
    return inner ? inner->Find(key) : nullptr;
  };
  const PickleValue* texts = find("language", "ann");
  const PickleValue* ranges = find("info", "indx");
  if (texts == nullptr || ranges == nullptr) {
    return absl::DataLossError(
        "it is not a dictionary with language.ann and info.indx");
  }
  VLA_ASSIGN_OR_RETURN(Runs runs,
                       WithContext(AnnotatedRanges(*ranges), "info.indx"));
  VLA_ASSIGN_OR_RETURN(const auto tasks,
                       WithContext(AsItems(*texts), "language.ann"));
  if (tasks.size() != runs.size()) {
    return absl::DataLossError(absl::StrCat(
        "language.ann has ", Counted(std::ssize(tasks), "instruction"),
        ", but info.indx has ", Counted(std::ssize(runs), "range"),
        "; mend one of them"));
  }
  for (size_t i = 0; i < runs.size(); ++i) {
    VLA_ASSIGN_OR_RETURN(
        runs[i].task,
        WithContext(AsText(*tasks[i]), absl::StrCat("language.ann.", i)));
  }
  return runs;
}

absl::StatusOr<Runs> ParseRecordings(std::string_view file) {
  VLA_ASSIGN_OR_RETURN(const NumberArray ends, ParseNpy(file));
  return RunsBetween(ends);
}

absl::StatusOr<Runs> FindRuns(const FrameFolder& folder, Findings& findings) {
  const auto read = [&](const char* name, auto parse) -> absl::StatusOr<Runs> {
    const fs::path path = folder.path / name;
    VLA_ASSIGN_OR_RETURN(const std::string file, ReadFile(path, kMaxListBytes));
    return WithContext(parse(file), path.string());
  };
  if (Exists(folder.path / kAnnotationsFile))
    return read(kAnnotationsFile, ParseAnnotations);
  const bool listed = Exists(folder.path / kRecordingsFile);
  findings.Warn(absl::StrCat(
      folder.path.string(), " has no ", kAnnotationsFile,
      ", so it has no instructions, and its episodes are ",
      listed ? "the whole recordings" : "the runs of consecutive frames"));
  if (listed) return read(kRecordingsFile, ParseRecordings);
  Runs runs;
  for (const int64_t number : folder.numbers) {
    if (runs.empty() || runs.back().first + runs.back().length != number)
      runs.push_back({number});
    ++runs.back().length;
  }
  return runs;
}

absl::StatusOr<NumberArray> ReadFromNpz(const fs::path& path,
                                        const std::string& array) {
  int error = 0;
  const std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open(path.c_str(), ZIP_RDONLY, &error), zip_discard);
  if (error == ZIP_ER_OPEN || error == ZIP_ER_NOENT)
    return absl::DataLossError(FileError("open", path).message());
  if (!archive) return NotWhole(path, "NumPy");
  zip_stat_t entry;
  if (zip_stat(archive.get(), (array + ".npy").c_str(), 0, &entry) != 0)
    return absl::NotFoundError(absl::StrCat(path.string(), " lacks ", array));
  if (entry.size > kMaxPictureBytes) {
    return absl::DataLossError(absl::StrCat(path.string(), ": ", array,
                                            " exceeds the limit of ",
                                            FormatBytes(kMaxPictureBytes)));
  }
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(archive.get(), entry.index, 0), zip_fclose);
  std::string bytes(entry.size, '\0');
  // Only a read past the end checks the sum.
  char beyond = 0;
  if (!file ||
      zip_fread(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes) ||
      zip_fread(file.get(), &beyond, 1) != 0)
    return NotWhole(path, "NumPy");
  return WithContext(ParseNpy(bytes), absl::StrCat(path.string(), ": ", array));
}

class NpzCursor final : public CalvinStore::Cursor {
 public:
  explicit NpzCursor(const std::array<FrameFolder, 2>& halves)
      : halves_(halves) {}

  absl::StatusOr<NumberArray> ReadNumbers(const std::string& array,
                                          const CalvinStore::Run& run,
                                          int64_t frame) override {
    return ReadFromNpz(FolderOf(run).FileOf(run.first + frame), array);
  }

  absl::StatusOr<ImageView> ReadPicture(const std::string& array,
                                        const CalvinStore::Run& run,
                                        int64_t frame) override {
    VLA_ASSIGN_OR_RETURN(picture_, ReadNumbers(array, run, frame));
    const std::vector<int64_t>& shape = picture_.shape;
    if (!picture_.holds_bytes() || shape.size() != 3 || shape[2] != 3 ||
        picture_.size() == 0) {
      return absl::DataLossError(
          absl::StrCat(FolderOf(run).FileOf(run.first + frame).string(), ": ",
                       array, " is [", absl::StrJoin(shape, ", "), "] of ",
                       std::string(1, picture_.kind), picture_.item_bytes,
                       "; store it as [height, width, 3] of uint8"));
    }
    const auto width = static_cast<int>(shape[1]);
    return ImageView{reinterpret_cast<const uint8_t*>(picture_.bytes.data()),
                     static_cast<int>(shape[0]), width, 3 * width};
  }

  absl::StatusOr<int64_t> Survey(
      const CalvinStore::Run& run,
      const std::vector<std::string>& /*cameras*/) override {
    const FrameFolder& folder = FolderOf(run);
    auto next = std::ranges::lower_bound(folder.numbers, run.first);
    for (int64_t frame = run.first; frame < run.first + run.length;
         ++frame, ++next) {
      if (next != folder.numbers.end() && *next == frame) continue;
      return absl::DataLossError(absl::StrCat(
          "it has frames ", run.first, "-", run.first + run.length - 1,
          ", but there is no ", folder.FileOf(frame).string(),
          ". Copy that again, or leave out the episode."));
    }
    VLA_ASSIGN_OR_RETURN(const FileReader first,
                         FileReader::Open(folder.FileOf(run.first)));
    return first.size();
  }

 private:
  const FrameFolder& FolderOf(const CalvinStore::Run& run) const {
    return halves_[run.held_out ? 1 : 0];
  }

  const std::array<FrameFolder, 2>& halves_;
  NumberArray picture_;
};

class NpzStore final : public CalvinStore {
 public:
  absl::Status Add(const fs::path& path, bool held_out, Findings& findings) {
    FrameFolder& folder = halves_[held_out ? 1 : 0];
    VLA_ASSIGN_OR_RETURN(folder, ListFrames(path));
    VLA_ASSIGN_OR_RETURN(Runs runs, FindRuns(folder, findings));
    for (Run& run : runs)
      runs_.emplace_back(std::move(run)).held_out = held_out;
    return absl::OkStatus();
  }

  std::string format() const override { return "CALVIN"; }
  const Runs& runs() const override { return runs_; }
  std::unique_ptr<Cursor> NewCursor() const override {
    return std::make_unique<NpzCursor>(halves_);
  }

 private:
  std::array<FrameFolder, 2> halves_;
  Runs runs_;
};

}  // namespace

bool IsCalvinFolder(const fs::path& root) {
  return HasFrameFiles(root) || HasFrameFiles(root / kHalves[0]) ||
         Exists(root / kAnnotationsFile) ||
         Exists(root / kHalves[0] / kAnnotationsFile);
}

absl::StatusOr<std::unique_ptr<CalvinStore>> OpenCalvinFolder(
    const fs::path& root, Findings& findings) {
  auto store = std::make_unique<NpzStore>();
  const bool split = Exists(root / kHalves[0]);
  VLA_RETURN_IF_ERROR(store->Add(split ? root / kHalves[0] : root,
                                 /*held_out=*/false, findings));
  if (split && Exists(root / kHalves[1])) {
    VLA_RETURN_IF_ERROR(
        store->Add(root / kHalves[1], /*held_out=*/true, findings));
  }
  return store;
}

}  // namespace vla
