#include "worker/data/joined_dataset.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "common/base/text.h"
#include "worker/data/stored_dataset.h"
#include "worker/models/needs.h"

namespace vla {
namespace {

constexpr size_t kMostMembers = 10'000;

class JoinedDataset final : public Dataset {
 public:
  // `first_index` is added to its episodes' numbers.
  void Add(const std::string& name, std::unique_ptr<Dataset> member,
           int64_t first_index) {
    if (members_.empty()) contents_ = member->contents();
    const double fps = member->contents().fps();
    if (fps != contents_.fps()) {
      warnings_.push_back(
          absl::StrCat(name, " has ", FormatNumber(fps),
                       " frames a second, and the first data set ",
                       FormatNumber(contents_.fps())));
    }
    for (const std::string& warning : member->warnings())
      warnings_.push_back(absl::StrCat(name, ": ", warning));
    KeepWhatItShares(name, member->contents());
    first_episodes_.push_back(episodes_.size());
    const int64_t rows = CountRows(episodes_);
    for (Episode episode : member->episodes()) {
      episode.index += first_index;
      episode.first_row += rows;
      episode.fps = fps;
      episodes_.push_back(episode);
    }
    members_.push_back(std::move(member));
  }

  const v1::DatasetProfile& contents() const override { return contents_; }
  const std::vector<Alias>& aliases() const override { return aliases_; }
  const std::vector<Episode>& episodes() const override { return episodes_; }
  const std::vector<std::string>& warnings() const override {
    return warnings_;
  }

  uint32_t CameraFingerprint() const override {
    absl::crc32c_t sum{0};
    for (const auto& member : members_)
      sum = absl::ExtendCrc32c(sum,
                               absl::StrCat(member->CameraFingerprint(), ";"));
    return static_cast<uint32_t>(sum);
  }

  absl::StatusOr<std::map<std::string, Column>> ReadColumns(
      const std::vector<std::string>& names) const override {
    std::map<std::string, Column> all;
    for (const auto& member : members_) {
      VLA_ASSIGN_OR_RETURN(const auto own, member->ReadColumns(names));
      for (const auto& [name, column] : own) {
        Column& joined = all[name];
        joined.width = column.width;
        joined.values.insert(joined.values.end(), column.values.begin(),
                             column.values.end());
      }
    }
    return all;
  }

  absl::StatusOr<TextColumn> ReadTexts(const std::string& name) const override {
    TextColumnBuilder all(CountRows(episodes_));
    int64_t row = 0;
    for (const auto& member : members_) {
      VLA_ASSIGN_OR_RETURN(const TextColumn own, member->ReadTexts(name));
      for (const int32_t text : own.rows) all.Set(row++, 1, own.texts[text]);
    }
    return std::move(all).Finish();
  }

  std::unique_ptr<FrameReader> NewFrameReader() const override {
    return std::make_unique<Frames>(*this);
  }

 private:
  // Holds the files of a few members open, however many there are.
  class Frames final : public FrameReader {
   public:
    explicit Frames(const JoinedDataset& all) : all_(all) {}

    absl::StatusOr<ImageView> Read(const std::string& camera, size_t episode,
                                   int64_t frame) override {
      FrameReader& reader = ReaderOf(episode);
      return reader.Read(camera, episode, frame);
    }

    std::optional<ContentKey> KeyOf(const std::string& camera, size_t episode,
                                    int64_t frame) override {
      FrameReader& reader = ReaderOf(episode);
      return reader.KeyOf(camera, episode, frame);
    }

    absl::Status ReadRow(const std::string& vector, size_t episode,
                         int64_t frame, std::span<float> values) override {
      FrameReader& reader = ReaderOf(episode);
      return reader.ReadRow(vector, episode, frame, values);
    }

   private:
    // Makes `episode` a position within that member.
    FrameReader& ReaderOf(size_t& episode) {
      constexpr size_t kMostReaders = 4;
      const auto& firsts = all_.first_episodes_;
      const size_t member =
          std::ranges::upper_bound(firsts, episode) - firsts.begin() - 1;
      episode -= firsts[member];
      if (!readers_.contains(member)) {
        if (readers_.size() == kMostReaders) readers_.erase(readers_.begin());
        readers_[member] = all_.members_[member]->NewFrameReader();
      }
      return *readers_[member];
    }

    const JoinedDataset& all_;
    std::map<size_t, std::unique_ptr<FrameReader>> readers_;
  };

  void KeepWhatItShares(const std::string& name,
                        const v1::DatasetProfile& own) {
    for (const v1::Feature& feature :
         std::exchange(*contents_.mutable_features(), {})) {
      const v1::Feature* same = FindFeature(own, feature.name());
      if (same && same->kind_case() == feature.kind_case() &&
          same->vector().width() == feature.vector().width()) {
        *contents_.add_features() = feature;
      } else {
        warnings_.push_back(absl::StrCat("left out ", feature.name(),
                                         ", which ", name,
                                         " lacks, or has in another shape"));
      }
    }
  }

  std::vector<std::unique_ptr<Dataset>> members_;
  std::vector<size_t> first_episodes_;
  v1::DatasetProfile contents_;
  std::vector<Alias> aliases_;
  std::vector<Episode> episodes_;
  std::vector<std::string> warnings_;
};

}  // namespace

std::vector<fs::path> DatasetsIn(const fs::path& root) {
  if (Exists(root / "meta")) return {};
  std::error_code ignored;
  std::vector<fs::path> folders;
  for (const auto& entry : fs::directory_iterator(root, ignored)) {
    if (entry.is_directory(ignored) &&
        !entry.path().filename().native().starts_with('.'))
      folders.push_back(entry.path());
  }
  const auto is_dataset = [](const fs::path& folder) {
    return Exists(folder / "meta" / "info.json");
  };
  if (std::ranges::none_of(folders, is_dataset)) return {};
  std::ranges::sort(folders);
  return folders;
}

absl::StatusOr<std::unique_ptr<Dataset>> OpenJoined(
    const std::vector<fs::path>& members, const Wanted& wanted) {
  if (members.size() > kMostMembers) {
    return absl::InvalidArgumentError(
        absl::StrCat(members[0].parent_path().string(),
                     " exceeds the limit of ", kMostMembers, " data sets"));
  }
  auto joined = std::make_unique<JoinedDataset>();
  int64_t first_index = 0;
  for (const fs::path& path : members) {
    int64_t count = 0;
    bool any_wanted = false;
    Wanted own = wanted;
    own.episode = [&](int64_t index) {
      count = std::max(count, index + 1);
      const bool is_wanted = wanted.episode(first_index + index);
      any_wanted |= is_wanted;
      return is_wanted;
    };
    absl::StatusOr<std::unique_ptr<StoredDataset>> member =
        StoredDataset::OpenAsItIs(path, own);
    if (any_wanted || count == 0) {
      VLA_RETURN_IF_ERROR(member.status());
      VLA_RETURN_IF_ERROR(
          WithContext((*member)->findings().Verdict(), path.string()));
      joined->Add(path.filename(), *std::move(member), first_index);
    }
    first_index += count;
  }
  if (joined->episodes().empty())
    return absl::FailedPreconditionError("none of its episodes is chosen");
  return joined;
}

}  // namespace vla
