#include "worker/data/job_data.h"

#include <ATen/Parallel.h>
#include <omp.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "absl/strings/str_format.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "worker/data/resize.h"
#include "worker/data/statistics.h"

namespace vla {

namespace {

absl::Status CheckActionGroups(const v1::DataSettings::Dataset& dataset,
                               const v1::DataProfile& data) {
  const v1::Feature* action = FindFeature(data, kAction);
  const int width = action ? action->vector().width() : 0;
  for (const auto& group : dataset.action_groups()) {
    if (const int last = std::ranges::max(group.dimensions()); last >= width) {
      return absl::InvalidArgumentError(absl::StrCat(
          "data.datasets.0.action_groups: ", group.name(), " has dimension ",
          last, ", but the action of ", dataset.path(), " has ",
          Counted(width, "dimension"), ", counted from 0"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

class JobData::Reader final : public SampleReader {
 public:
  Reader(const JobData& data, const Part& part)
      : data_(data), part_(part), frames_(data.dataset_->NewFrameReader()) {
    // Or each loader thread would start as many helpers as the model has.
    at::internal::lazy_init_num_threads();
    omp_set_num_threads(1);
  }

  absl::StatusOr<Batch> Read(std::span<const int64_t> samples) override {
    Batch batch;
    for (const Window& window : data_.needs_) {
      const std::vector<Place> places = Locate(samples, window);
      const std::vector<int64_t> shape = {std::ssize(samples),
                                          std::ssize(window.offsets)};
      const v1::Feature& feature = *FindFeature(data_.profile_, window.feature);
      at::Tensor values;
      if (feature.has_camera()) {
        VLA_ASSIGN_OR_RETURN(values, ReadFrames(feature, places));
      } else {
        values = ReadVectors(data_.columns_.at(window.feature), places);
      }
      batch[window.feature] = values.unflatten(0, shape);
      const at::Tensor& padding = batch[PaddingKey(window.feature)] =
          at::empty(shape, at::kBool);
      std::ranges::transform(places, padding.data_ptr<bool>(), &Place::padding);
    }
    return batch;
  }

 private:
  struct Place {
    size_t episode;
    int64_t frame;
    bool padding;
  };

  std::vector<Place> Locate(std::span<const int64_t> samples,
                            const Window& window) const {
    const std::vector<int64_t>& starts = part_.first_samples;
    std::vector<Place> places;
    for (const int64_t sample : samples) {
      const auto start = std::ranges::upper_bound(starts, sample) - 1;
      const size_t episode = part_.episodes[start - starts.begin()];
      const int64_t last = data_.dataset_->episodes()[episode].length - 1;
      for (const int offset : window.offsets) {
        const int64_t wanted = sample - *start + offset;
        const int64_t frame = std::clamp<int64_t>(wanted, 0, last);
        places.push_back({episode, frame, frame != wanted});
      }
    }
    return places;
  }

  at::Tensor ReadVectors(const Column& column,
                         const std::vector<Place>& places) const {
    at::Tensor vectors =
        at::empty({std::ssize(places), column.width}, at::kFloat);
    auto* out = vectors.data_ptr<float>();
    for (const Place& place : places) {
      const int64_t row =
          data_.dataset_->episodes()[place.episode].first_row + place.frame;
      out = std::copy_n(&column.values[row * column.width], column.width, out);
    }
    return vectors;
  }

  absl::StatusOr<at::Tensor> ReadFrames(const v1::Feature& camera,
                                        const std::vector<Place>& places) {
    const bool resize = !data_.image_size_.empty();
    const int height = resize ? data_.image_size_[0] : camera.camera().height();
    const int width = resize ? data_.image_size_[1] : camera.camera().width();
    at::Tensor frames =
        at::empty({std::ssize(places), height, width, 3}, at::kByte);
    int64_t next = 0;
    for (const Place& place : places) {
      VLA_ASSIGN_OR_RETURN(
          const ImageView image,
          frames_->Read(camera.name(), place.episode, place.frame));
      if (!resize && (image.height != height || image.width != width)) {
        return absl::FailedPreconditionError(absl::StrFormat(
            "%s is %dx%d in episode %d, but %dx%d in the first; set "
            "data.image_size",
            camera.name(), image.width, image.height,
            data_.dataset_->episodes()[place.episode].index, width, height));
      }
      ResizeInto(image, frames[next++]);
    }
    return frames;
  }

  const JobData& data_;
  const Part& part_;
  std::unique_ptr<FrameReader> frames_;
};

absl::StatusOr<std::unique_ptr<JobData>> JobData::Open(const v1::Job& job) {
  const v1::DataSettings& settings = job.data();
  const std::string& path = settings.datasets(0).path();
  auto data = std::make_unique<JobData>();
  VLA_ASSIGN_OR_RETURN(data->dataset_, OpenLeRobotDataset(path));
  const v1::DataProfile& contents = data->dataset_->contents();
  VLA_ASSIGN_OR_RETURN(data->needs_,
                       WithContext(FamilyOf(job).Needs(job, contents), path));
  std::vector<std::string> vectors;
  for (const Window& window : data->needs_) {
    if (FindFeature(contents, window.feature)->has_vector()) {
      vectors.push_back(window.feature);
    }
  }
  VLA_ASSIGN_OR_RETURN(data->columns_, data->dataset_->ReadColumns(vectors));
  data->image_size_.assign(settings.image_size().begin(),
                           settings.image_size().end());
  data->warnings_ = data->dataset_->warnings();
  data->Split(settings.validation_fraction());
  data->Describe(settings.normalization());
  VLA_RETURN_IF_ERROR(CheckActionGroups(settings.datasets(0), data->profile_));
  return data;
}

void JobData::Split(double validation_fraction) {
  const std::vector<Episode>& episodes = dataset_->episodes();
  const int64_t count = std::ssize(episodes);
  int64_t held_out = 0;
  if (validation_fraction > 0 && count == 1) {
    warnings_.emplace_back(
        "data.validation_fraction has no effect: the only episode is needed "
        "for "
        "training");
  } else if (validation_fraction > 0) {
    held_out = std::clamp<int64_t>(
        std::llround(validation_fraction * static_cast<double>(count)), 1,
        count - 1);
  }
  // Not by the job's seed, so that runs can be compared on the same episodes.
  const Permutation order(count, DeriveSeed("validation", {}));
  for (int64_t i = 0; i < count; ++i) {
    if (order[i] < held_out) {
      profile_.add_validation_episodes(episodes[i].index);
    } else {
      training_.Add(i, episodes[i].length);
    }
  }
  profile_.set_training_samples(training_.samples);
}

void JobData::Describe(const v1::Normalization& chosen) {
  std::vector<Episode> training(training_.episodes.size());
  std::ranges::transform(training_.episodes, training.begin(),
                         [&](size_t i) { return dataset_->episodes()[i]; });
  for (const Window& window : needs_) {
    v1::Feature& feature = *profile_.add_features() =
        *FindFeature(dataset_->contents(), window.feature);
    if (feature.has_camera()) continue;
    const Column& column = columns_.at(window.feature);
    v1::Feature::Vector& vector = *feature.mutable_vector();
    vector.set_width(column.width);
    if (vector.names_size() != column.width) vector.clear_names();
    *vector.mutable_statistics() = Measure(column, training);
    vector.set_normalization(window.normalization);
    const bool is_action = window.feature == kAction;
    if (is_action ? chosen.has_action() : chosen.has_state()) {
      vector.set_normalization(is_action ? chosen.action() : chosen.state());
    }
  }
  profile_.set_fps(dataset_->contents().fps());
  profile_.set_fingerprint(Fingerprint());
}

std::string JobData::Fingerprint() const {
  absl::crc32c_t rows{0};
  for (const Episode& episode : dataset_->episodes()) {
    rows = absl::ExtendCrc32c(
        rows, absl::StrCat(episode.index, ":", episode.length, ";"));
  }
  for (const Window& window : needs_)
    rows = absl::ExtendCrc32c(rows, window.feature);
  for (const auto& [name, column] : columns_) {
    rows = absl::ExtendCrc32c(
        rows, {reinterpret_cast<const char*>(column.values.data()),
               column.values.size() * sizeof(float)});
  }
  return absl::StrFormat("%08x%08x", static_cast<uint32_t>(rows),
                         dataset_->CameraFingerprint());
}

std::unique_ptr<SampleReader> JobData::NewReader() const {
  return NewReader(training_);
}

std::unique_ptr<SampleReader> JobData::NewReader(const Part& part) const {
  return std::make_unique<Reader>(*this, part);
}

void JobData::Part::Add(size_t episode, int64_t length) {
  episodes.push_back(episode);
  first_samples.push_back(samples);
  samples += length;
}

JobData::Part JobData::Select(std::span<const int64_t> indices) const {
  const std::set<int64_t> wanted(indices.begin(), indices.end());
  Part part;
  for (size_t i = 0; i < episodes().size(); ++i) {
    if (wanted.contains(episodes()[i].index)) part.Add(i, episodes()[i].length);
  }
  return part;
}

}  // namespace vla
