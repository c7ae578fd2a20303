#include "worker/data/calvin_dataset.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_split.h"
#include "common/base/text.h"
#include "worker/data/parallel.h"
#include "worker/models/needs.h"

namespace vla {
namespace {

constexpr int kCalvinFps = 30;
constexpr int kRobotObservationWidth = 15;

// A feature, and the array that holds it.
struct CalvinPart {
  const char* feature;
  const char* array;
  // Of a vector's elements, if it has as many.
  const char* names = "";
};

constexpr char kPoseNames[] = "x y z roll pitch yaw gripper";
constexpr auto kCalvinCameras =
    std::to_array<CalvinPart>({{"observation.images.static", "rgb_static"},
                               {"observation.images.gripper", "rgb_gripper"}});
constexpr auto kCalvinVectors = std::to_array<CalvinPart>(
    {{kState, "robot_obs", kPoseNames},
     {kAction, "rel_actions", kPoseNames},
     {"rel_actions", "rel_actions", kPoseNames},
     {"actions", "actions", kPoseNames},
     {"robot_obs", "robot_obs",
      "x y z roll pitch yaw gripper_width joint_1 joint_2 joint_3 joint_4 "
      "joint_5 joint_6 joint_7 gripper"},
     {"scene_obs", "scene_obs"}});

std::string ArrayOf(std::span<const CalvinPart> parts,
                    std::string_view feature) {
  return std::ranges::find(parts, feature, &CalvinPart::feature)->array;
}

absl::StatusOr<std::vector<float>> ReadVector(CalvinStore::Cursor& cursor,
                                              const std::string& feature,
                                              const CalvinStore::Run& run,
                                              int64_t frame) {
  VLA_ASSIGN_OR_RETURN(
      const NumberArray array,
      cursor.ReadNumbers(ArrayOf(kCalvinVectors, feature), run, frame));
  std::vector<float> row(array.size());
  for (int64_t i = 0; i < array.size(); ++i)
    row[i] = static_cast<float>(array[i]);
  // The pose and the gripper's last command, as GR-1 reads them.
  if (feature == kState && row.size() == kRobotObservationWidth)
    row.erase(row.begin() + 6, row.end() - 1);
  return row;
}

class CalvinFrames final : public FrameReader {
 public:
  CalvinFrames(const CalvinStore& store, const std::vector<Episode>& episodes)
      : runs_(store.runs()), episodes_(episodes), cursor_(store.NewCursor()) {}

  absl::StatusOr<ImageView> Read(const std::string& camera, size_t episode,
                                 int64_t frame) override {
    const int64_t index = episodes_[episode].index;
    absl::StatusOr<ImageView> image = cursor_->ReadPicture(
        ArrayOf(kCalvinCameras, camera), runs_[index], frame);
    if (image.ok()) return image;
    return WithContext(image.status(), absl::StrCat("episode ", index));
  }

  absl::Status ReadRow(const std::string& vector, size_t episode, int64_t frame,
                       std::span<float> values) override {
    const int64_t index = episodes_[episode].index;
    const auto row = ReadVector(*cursor_, vector, runs_[index], frame);
    absl::Status status = row.ok() ? CheckFinite(*row, frame) : row.status();
    if (status.ok() && row->size() != values.size()) {
      status = absl::DataLossError(absl::StrCat(
          "frame ", frame, " has ", Counted(std::ssize(*row), "value"),
          ", but the first has ", values.size(),
          ". Mend or leave out the episode."));
    }
    if (status.ok()) {
      std::ranges::copy(*row, values.begin());
      return status;
    }
    return WithContext(
        status, absl::StrCat("episode ", index, ", from stored frame ",
                             runs_[index].first, " on: column ", vector));
  }

 private:
  const std::vector<CalvinStore::Run>& runs_;
  const std::vector<Episode>& episodes_;
  std::unique_ptr<CalvinStore::Cursor> cursor_;
};

class CalvinDataset final : public StoredDataset {
 public:
  CalvinDataset(std::unique_ptr<CalvinStore> store, Findings findings,
                const fs::path& root, const Wanted& wanted)
      : store_(std::move(store)), findings_(std::move(findings)) {
    contents_.set_fps(kCalvinFps);
    contents_.set_calvin(true);
    std::vector<int64_t> chosen;
    for (int64_t i = 0; i < std::ssize(store_->runs()); ++i) {
      if (wanted.episode(i)) chosen.push_back(i);
    }
    if (chosen.empty()) {
      findings_.Fail(absl::FailedPreconditionError(
          root.string() + " has no episode that has rows"));
    } else {
      AddEpisodes(chosen, wanted);
    }
    warnings_ = findings_.Warnings();
  }

  std::string format() const override { return store_->format(); }
  const Findings& findings() const override { return findings_; }
  const Instructions& instructions() const override { return instructions_; }
  const v1::DatasetProfile& contents() const override { return contents_; }
  const std::vector<Alias>& aliases() const override { return aliases_; }
  const std::vector<Episode>& episodes() const override { return episodes_; }
  const std::vector<std::string>& warnings() const override {
    return warnings_;
  }
  uint32_t CameraFingerprint() const override {
    return static_cast<uint32_t>(camera_sum_);
  }

  std::map<std::string, Salvage> SalvageColumns(
      const std::vector<std::string>& names) const override {
    std::map<std::string, Salvage> salvages;
    std::map<std::string, std::vector<absl::Status>> errors;
    for (const std::string& name : names) {
      Column& column = salvages[name].column;
      column.width = FindFeature(contents_, name)->vector().width();
      column.values.resize(CountRows(episodes_) * column.width);
      errors[name].resize(episodes_.size());
    }
    ParallelFor(episodes_.size(), [&](size_t i) {
      CalvinFrames frames(*store_, episodes_);
      for (auto& [name, salvage] : salvages)
        errors.at(name)[i] = CopyEpisode(frames, name, i, salvage.column);
    });
    for (auto& [name, salvage] : salvages) {
      for (size_t i = 0; i < episodes_.size(); ++i) {
        if (errors[name][i].ok()) salvage.whole.push_back(episodes_[i]);
        salvage.errors.Fail(errors[name][i]);
      }
    }
    return salvages;
  }

  absl::StatusOr<TextColumn> ReadTexts(const std::string& name) const override {
    if (name == kTask && FindFeature(contents_, kTask))
      return instructions_.column;
    return absl::NotFoundError("there is no text named " + name);
  }

  std::unique_ptr<FrameReader> NewFrameReader() const override {
    return std::make_unique<CalvinFrames>(*store_, episodes_);
  }

 private:
  void AddEpisodes(const std::vector<int64_t>& chosen, const Wanted& wanted) {
    const auto cursor = store_->NewCursor();
    const std::vector<CalvinStore::Run>& runs = store_->runs();
    // The first that is there, since the others may be left out next.
    const auto sample = std::ranges::find_if(
        chosen, [&](int64_t i) { return cursor->Survey(runs[i], {}).ok(); });
    std::vector<std::string> cameras;
    if (sample != chosen.end()) cameras = AddFeatures(*cursor, *sample, wanted);
    for (const int64_t index : chosen) {
      const CalvinStore::Run& run = runs[index];
      const absl::StatusOr<int64_t> bytes = cursor->Survey(run, cameras);
      if (!bytes.ok()) {
        findings_.Fail(
            WithContext(bytes.status(), absl::StrCat("episode ", index)));
        continue;
      }
      camera_sum_ = absl::ExtendCrc32c(camera_sum_, absl::StrCat(*bytes, ";"));
      episodes_.push_back(
          {index, CountRows(episodes_), run.length, run.held_out});
    }
    AddInstructions();
  }

  // Those that the episode's first frame has. Returns the cameras' arrays.
  std::vector<std::string> AddFeatures(CalvinStore::Cursor& cursor,
                                       int64_t index, const Wanted& wanted) {
    const CalvinStore::Run& run = store_->runs()[index];
    absl::Status first_error;
    const auto is_there = [&](const absl::Status& status, const char* array) {
      if (absl::IsNotFound(status)) {
        findings_.Warn("absent", array,
                       absl::StrCat("the first frame of episode ", index,
                                    " lacks ", array, ", so that is left out"));
      } else {
        first_error.Update(status);
      }
      return status.ok();
    };
    std::vector<std::string> cameras;
    for (const CalvinPart& part : kCalvinCameras) {
      if (!wanted.camera(part.feature)) continue;
      const auto image = cursor.ReadPicture(part.array, run, 0);
      if (!is_there(image.status(), part.array)) continue;
      cameras.emplace_back(part.array);
      v1::Feature::Camera& camera = *AddFeature(part.feature).mutable_camera();
      camera.set_height(image->height);
      camera.set_width(image->width);
    }
    for (const CalvinPart& part : kCalvinVectors) {
      const auto row = ReadVector(cursor, part.feature, run, 0);
      if (!is_there(row.status(), part.array) || row->empty()) continue;
      v1::Feature::Vector& vector = *AddFeature(part.feature).mutable_vector();
      vector.set_width(static_cast<int>(row->size()));
      const std::vector<std::string> names =
          absl::StrSplit(part.names, ' ', absl::SkipEmpty());
      if (names.size() == row->size())
        vector.mutable_names()->Add(names.begin(), names.end());
    }
    findings_.Fail(WithContext(first_error, absl::StrCat("episode ", index)));
    return cameras;
  }

  v1::Feature& AddFeature(const char* name) {
    v1::Feature& feature = *contents_.add_features();
    feature.set_name(name);
    return feature;
  }

  void AddInstructions() {
    TextColumnBuilder builder(CountRows(episodes_));
    bool any = false;
    for (const Episode& episode : episodes_) {
      const std::string& task = store_->runs()[episode.index].task;
      builder.Set(episode.first_row, episode.length, task);
      any |= !task.empty();
    }
    if (!any) return;
    instructions_.column = std::move(builder).Finish();
    AddFeature(kTask).mutable_text();
  }

  absl::Status CopyEpisode(CalvinFrames& frames, const std::string& name,
                           size_t position, Column& column) const {
    const Episode& episode = episodes_[position];
    for (int64_t frame = 0; frame < episode.length; ++frame) {
      VLA_RETURN_IF_ERROR(frames.ReadRow(
          name, position, frame,
          std::span(column.values)
              .subspan((episode.first_row + frame) * column.width,
                       column.width)));
    }
    return absl::OkStatus();
  }

  std::unique_ptr<CalvinStore> store_;
  Findings findings_;
  std::vector<Episode> episodes_;
  Instructions instructions_;
  v1::DatasetProfile contents_;
  std::vector<Alias> aliases_;
  std::vector<std::string> warnings_;
  absl::crc32c_t camera_sum_{0};
};

}  // namespace

absl::StatusOr<std::unique_ptr<StoredDataset>> OpenCalvin(
    CalvinOpener open, const fs::path& root, const Wanted& wanted) {
  Findings findings;
  VLA_ASSIGN_OR_RETURN(std::unique_ptr<CalvinStore> store,
                       open(root, findings));
  return std::make_unique<CalvinDataset>(std::move(store), std::move(findings),
                                         root, wanted);
}

}  // namespace vla
