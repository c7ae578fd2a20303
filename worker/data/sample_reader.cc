// Cutting a job's rows and frames into samples.
#include <ATen/Parallel.h>
#include <omp.h>

#include <algorithm>

#include "absl/strings/str_format.h"
#include "worker/data/job_data.h"
#include "worker/data/resize.h"

namespace vla {

class JobData::Reader final : public SampleReader {
 public:
  Reader(const JobData& data, const Part& part)
      : data_(data), part_(part), frames_(data.sources_.size()) {
    // Or each loader thread would start as many helpers as the model has.
    at::internal::lazy_init_num_threads();
    omp_set_num_threads(1);
  }

  absl::StatusOr<Samples> Read(std::span<const int64_t> numbers) override {
    return ReadWindows(numbers, data_.needs_.windows);
  }

  absl::StatusOr<Samples> Skim(std::span<const int64_t> numbers) override {
    std::vector<Window> windows = data_.needs_.windows;
    std::erase_if(windows, [&](const Window& window) {
      return window.target ||
             FindFeature(data_.profile_, window.feature)->has_camera();
    });
    return ReadWindows(numbers, windows);
  }

 private:
  absl::StatusOr<Samples> ReadWindows(std::span<const int64_t> numbers,
                                      std::span<const Window> windows) {
    Samples samples = Blank(std::ssize(numbers), windows);
    for (int64_t i = 0; i < std::ssize(numbers); ++i) {
      const Part::Run& run = part_.RunOf(numbers[i]);
      samples.datasets[i] = run.dataset;
      if (const auto& file = data_.sources_[run.dataset].conversations) {
        VLA_ASSIGN_OR_RETURN(samples.conversations[i],
                             file->Read(run.episode, decoder_));
        samples.makers[i] =
            file->MakerOf(run.episode, &part_ == &data_.training_);
      }
      for (const Window& window : windows)
        VLA_RETURN_IF_ERROR(
            ReadWindow(window, run, run.RowOf(numbers[i]), i, samples));
    }
    return samples;
  }

  Samples Blank(int64_t count, std::span<const Window> windows) const {
    Samples samples = {{}, std::vector<int64_t>(count)};
    for (const Window& window : windows) {
      const v1::Feature& feature = *FindFeature(data_.profile_, window.feature);
      const int64_t length = std::ssize(window.offsets);
      if (feature.has_text()) {
        samples.tasks.resize(count);
        continue;
      }
      samples.tensors[PaddingKey(window.feature)] =
          at::zeros({count, length}, at::kBool);
      const auto size = SeenSize(data_.image_size_, feature.camera());
      samples.tensors[window.feature] =
          feature.has_camera()
              ? at::empty({count, length, size[0], size[1], 3}, at::kByte)
              : at::zeros({count, length,
                           window.target ? feature.target().width()
                                         : feature.vector().width()});
    }
    if (std::ranges::any_of(data_.profile_.datasets(),
                            &v1::DatasetProfile::conversations)) {
      samples.conversations.resize(count);
      samples.makers.resize(count);
    }
    return samples;
  }

  absl::Status ReadWindow(const Window& window, const Part::Run& run,
                          int64_t present, int64_t sample, Samples& samples) {
    const Source& source = data_.sources_[run.dataset];
    const Episode& episode = data_.episodes(run.dataset)[run.episode];
    const v1::Feature* own =
        FindFeature(data_.profile_.datasets(run.dataset), window.feature);
    if (FindFeature(data_.profile_, window.feature)->has_text()) {
      if (own)
        samples.tasks[sample] =
            source.tasks.texts[source.tasks.rows[episode.first_row + present]];
      return absl::OkStatus();
    }
    const at::Tensor values = samples.tensors.at(window.feature)[sample];
    if (own == nullptr) {
      values.zero_();
      return absl::OkStatus();
    }
    auto padding = samples.tensors.at(PaddingKey(window.feature))
                       .accessor<bool, 2>()[sample];
    for (int64_t i = 0; i < std::ssize(window.offsets); ++i) {
      const int64_t wanted = window.offsets[i] == kLastRow
                                 ? episode.length - 1
                                 : present + window.offsets[i];
      const int64_t frame = std::clamp<int64_t>(wanted, 0, episode.length - 1);
      padding[i] = frame != wanted;
      if (own->has_camera()) {
        VLA_RETURN_IF_ERROR(ReadFrame(*own, run, frame, values[i]));
        continue;
      }
      if (own->has_target()) {
        VLA_RETURN_IF_ERROR(FramesOf(run).ReadRow(
            own->name(), run.episode, frame,
            {values[i].data_ptr<float>(),
             static_cast<size_t>(own->target().width())}));
        continue;
      }
      const Column& column = source.columns.at(window.feature);
      const float* row =
          &column.values[(episode.first_row + frame) * column.width];
      auto out = values.accessor<float, 2>()[i];
      for (int element = 0; element < column.width; ++element)
        out[SlotOf(own->vector(), element)] = row[element];
    }
    return absl::OkStatus();
  }

  FrameReader& FramesOf(const Part::Run& run) {
    std::unique_ptr<FrameReader>& frames = frames_[run.dataset];
    if (!frames) frames = data_.sources_[run.dataset].dataset->NewFrameReader();
    return *frames;
  }

  absl::Status ReadFrame(const v1::Feature& camera, const Part::Run& run,
                         int64_t frame, const at::Tensor& target) {
    const ContentCache* cache = data_.cache_;
    const std::optional<ContentKey> stored =
        cache ? FramesOf(run).KeyOf(camera.name(), run.episode, frame)
              : std::nullopt;
    if (!stored) return DecodeFrame(camera, run, frame, target);
    // A job that resizes takes pictures that any other refuses.
    const ContentKey key =
        stored->With(ResizingKey(target)).With(data_.resizes_ ? 1 : 0);
    const std::span pixels(static_cast<char*>(target.data_ptr()),
                           target.nbytes());
    if (cache->Get(ContentCache::Kind::kFrame, key, pixels))
      return absl::OkStatus();
    VLA_RETURN_IF_ERROR(DecodeFrame(camera, run, frame, target));
    cache->Put(key, {pixels.data(), pixels.size()});
    return absl::OkStatus();
  }

  absl::Status DecodeFrame(const v1::Feature& camera, const Part::Run& run,
                           int64_t frame, const at::Tensor& target) {
    VLA_ASSIGN_OR_RETURN(const ImageView image,
                         FramesOf(run).Read(camera.name(), run.episode, frame));
    const v1::Feature::Camera& first = camera.camera();
    if (!data_.resizes_ &&
        (image.height != first.height() || image.width != first.width())) {
      return absl::FailedPreconditionError(absl::StrFormat(
          "%s of %s is %dx%d in episode %d, but %dx%d in the first; set "
          "data.image_size",
          camera.name(), data_.profile_.datasets(run.dataset).name(),
          image.width, image.height,
          data_.episodes(run.dataset)[run.episode].index, first.width(),
          first.height()));
    }
    ResizeInto(image, target);
    return absl::OkStatus();
  }

  const JobData& data_;
  const Part& part_;
  // By data set; null until it is first used.
  std::vector<std::unique_ptr<FrameReader>> frames_;
  Decoder decoder_;
};

std::unique_ptr<SampleReader> JobData::NewReader() const {
  return NewReader(training_);
}

std::unique_ptr<SampleReader> JobData::NewReader(const Part& part) const {
  return std::make_unique<Reader>(*this, part);
}

}  // namespace vla
