#include "worker/preflight/preview.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "common/base/text.h"
#include "worker/data/job_data.h"
#include "worker/data/room_set.h"
#include "worker/draw/canvas.h"
#include "worker/models/embodiments.h"
#include "worker/train/augmentation.h"
#include "worker/train/plan.h"

namespace vla {
namespace {

constexpr size_t kMostSamples = 16;
constexpr size_t kMostCells = 12;
constexpr Point kCell = {260, 180};
constexpr double kGap = 14;
constexpr double kLine = 18;
constexpr double kRowHeight = kCell.y + 3 * kLine + kGap;
constexpr Color kInk = {0.15, 0.15, 0.15};
constexpr Color kFaint = {0.45, 0.45, 0.45};
constexpr Color kPanel = {0.95, 0.95, 0.96};

Color ColorOf(int64_t element) {
  // The golden angle keeps neighbours apart.
  const double hue = 2.4 * static_cast<double>(element);
  const double third = 2 * std::numbers::pi / 3;
  return {0.45 + 0.4 * std::cos(hue), 0.45 + 0.35 * std::cos(hue - third),
          0.45 + 0.4 * std::cos(hue + third)};
}

// At most `most` lines, of which the last has the text's end.
std::vector<std::string> Wrapped(std::string_view text, size_t most) {
  constexpr int kCharacters = 105;
  std::vector<std::string> lines(1);
  int count = 0;
  for (const char byte :
       Printable(absl::StrReplaceAll(text, {{"\n", " "}, {"\t", " "}}))) {
    const bool continues_character = (byte & 0xC0) == 0x80;
    if (!continues_character && ++count > kCharacters) {
      lines.emplace_back();
      count = 1;
    }
    lines.back() += byte;
  }
  if (lines.size() > most) {
    lines.erase(lines.begin() + static_cast<ptrdiff_t>(most) - 1,
                lines.end() - 1);
    lines.back().insert(0, "… ");
  }
  return lines;
}

// One sample's row of cells, from left to right.
class Row {
 public:
  Row(Canvas& canvas, double top, const std::string& caption)
      : canvas_(canvas), corner_{kGap, top + kLine + 6} {
    canvas.DrawText(Printable(caption), {kGap, top + kLine}, kInk);
  }

  // [height, width, 3].
  void AddPicture(const std::string& name, const at::Tensor& picture) {
    const auto height = static_cast<double>(picture.size(0));
    const auto width = static_cast<double>(picture.size(1));
    const double scale = std::min(kCell.y / height, kCell.x / width);
    const at::Tensor bytes = picture.contiguous();
    canvas_.DrawPicture({bytes.const_data_ptr<uint8_t>(), bytes.nbytes()},
                        static_cast<int>(width), corner_,
                        {scale * width, scale * height});
    Finish(name, absl::StrFormat("%.0fx%.0f", width, height));
  }

  // [steps, width]: a line for each element, or with one step a bar.
  void AddVector(const std::string& name, const at::Tensor& values,
                 const at::Tensor& absent, const at::Tensor& padding) {
    const at::Tensor shown = values.index({~padding}).index({"...", ~absent});
    // Never less, so that a step on the picture means the same in most cells.
    const double limit =
        std::max(3.0, std::ceil(shown.abs().max().item<double>()));
    const auto place = [&](double across, double value) {
      return Point{corner_.x + kCell.x * across,
                   corner_.y + kCell.y * (0.5 - 0.48 * value / limit)};
    };
    Fill();
    canvas_.DrawLine(std::array{place(0, 0), place(1, 0)}, {0.8, 0.8, 0.8}, 1);
    const auto steps = static_cast<double>(values.size(0));
    const auto width = static_cast<double>(values.size(1));
    for (int64_t element = 0; element < values.size(1); ++element) {
      if (absent[element].item<bool>()) continue;
      std::vector<Point> points;
      for (int64_t step = 0; step < values.size(0); ++step) {
        if (padding[step].item<bool>()) continue;
        const auto value = values[step][element].item<double>();
        if (steps == 1) {
          const double across = (static_cast<double>(element) + 0.5) / width;
          points = {place(across, 0), place(across, value)};
        } else {
          points.push_back(
              place(static_cast<double>(step) / (steps - 1), value));
        }
      }
      canvas_.DrawLine(points, ColorOf(element),
                       steps == 1 ? std::min(6.0, 0.7 * kCell.x / width) : 1.5);
    }
    std::string detail =
        absl::StrFormat("%d of %.0f elements, axis ±%s", shown.size(1), width,
                        FormatNumber(limit));
    if (const int64_t padded = values.size(0) - shown.size(0); padded > 0)
      absl::StrAppend(&detail, ", ", padded, " padded");
    Finish(name, detail);
  }

  void AddAbsent(const std::string& name) {
    Fill();
    Finish(name, "masked: this data set lacks it");
  }

  void AddConversation(const Conversation& turns) {
    constexpr std::array kRoles = {"system: ", "user: ", "assistant: "};
    std::vector<std::string> lines;
    for (const Turn& turn : turns) {
      lines.emplace_back(kRoles.at(static_cast<size_t>(turn.role)));
      for (const Turn::Part& part : turn.parts) {
        const auto* picture = std::get_if<at::Tensor>(&part);
        if (picture && corner_.x == kGap) AddPicture("first picture", *picture);
        lines.back() += picture ? "[picture]" : std::get<std::string>(part);
      }
    }
    constexpr size_t kRoom = 12;
    const size_t each = std::max<size_t>(2, kRoom / lines.size());
    size_t drawn = 0;
    for (size_t i = 0; i < lines.size() && drawn + each <= kRoom; ++i) {
      const bool learnt = turns[i].role == Turn::Role::kAssistant;
      for (const std::string& line : Wrapped(lines[i], each)) {
        canvas_.DrawText(
            line,
            {corner_.x, corner_.y + kLine * static_cast<double>(++drawn) - 6},
            learnt ? kInk : kFaint);
      }
    }
  }

 private:
  void Fill() {
    const auto [x, y] = corner_;
    canvas_.FillPolygon(std::array<Point, 4>{{{x, y},
                                              {x + kCell.x, y},
                                              {x + kCell.x, y + kCell.y},
                                              {x, y + kCell.y}}},
                        kPanel);
  }

  void Finish(const std::string& name, const std::string& detail) {
    const double bottom = corner_.y + kCell.y;
    canvas_.DrawText(Printable(name), {corner_.x, bottom + 15}, kFaint);
    canvas_.DrawText(detail, {corner_.x, bottom + 30}, kFaint);
    corner_.x += kCell.x + kGap;
  }

  Canvas& canvas_;
  Point corner_;
};

MicroBatchPlan FirstSamples(const Plan& plan, int64_t step) {
  MicroBatchPlan first;
  for (int number = 0;
       number < plan.micro_batches() && first.samples.size() < kMostSamples;
       ++number) {
    const MicroBatchPlan part = plan.MicroBatch(step, number);
    std::ranges::copy(part.samples, std::back_inserter(first.samples));
    std::ranges::copy(part.seeds, std::back_inserter(first.seeds));
  }
  first.samples.resize(std::min(first.samples.size(), kMostSamples));
  first.seeds.resize(first.samples.size());
  return first;
}

std::string Caption(const JobData& data, int64_t number,
                    const std::string& task) {
  const JobData::Part::Run& run = data.training().RunOf(number);
  const v1::DatasetProfile& dataset = data.profile().datasets(run.dataset);
  const int64_t episode = data.episodes(run.dataset)[run.episode].index;
  if (const auto* rooms =
          dynamic_cast<const RoomSet*>(data.conversations(run.dataset)))
    return absl::StrCat(dataset.name(), ", one example of ",
                        rooms->NameOf(episode));
  if (dataset.conversations())
    return absl::StrCat(dataset.name(), ", line ", episode + 1);
  return absl::StrCat(dataset.name(), ", episode ", episode, ", frame ",
                      run.RowOf(number), task.empty() ? "" : ": ", task);
}

void DrawFeature(const v1::Feature& feature, const TensorMap& tensors,
                 int64_t sample, Row& row) {
  const std::string& name = feature.name();
  const at::Tensor absent = tensors.at(AbsentKey(name))[sample];
  if (absent.all().item<bool>()) {
    row.AddAbsent(name);
  } else if (feature.has_camera()) {
    row.AddPicture(name, tensors.at(name)[sample][0]);
    if (feature.camera().has_view() && tensors.at(name).size(1) > 1)
      row.AddPicture("what it is to predict", tensors.at(name)[sample][-1]);
  } else {
    row.AddVector(name, tensors.at(name)[sample], absent,
                  tensors.at(PaddingKey(name))[sample]);
  }
}

}  // namespace

absl::StatusOr<std::vector<std::string>> WritePreview(const v1::Job& job,
                                                      int64_t step,
                                                      const fs::path& png) {
  VLA_ASSIGN_OR_RETURN(const auto data, JobData::Open(job));
  std::vector<std::string> warnings = data->warnings();
  const MicroBatchPlan batch = FirstSamples(Plan(job, data->profile()), step);
  VLA_ASSIGN_OR_RETURN(Samples samples, data->NewReader()->Read(batch.samples));
  Augment(job.data().augmentation(), batch.seeds, samples);
  Embodiments(data->profile())
      .Normalize(at::tensor(samples.datasets), samples.tensors);

  std::vector<v1::Feature> cells;
  std::ranges::copy_if(data->profile().features(), std::back_inserter(cells),
                       [](const v1::Feature& feature) {
                         return feature.has_camera() || feature.has_vector();
                       });
  std::ranges::stable_partition(cells, &v1::Feature::has_camera);
  if (cells.size() > kMostCells) {
    warnings.push_back(absl::StrCat("drew only the last ", kMostCells, " of ",
                                    cells.size(), " features"));
    cells.erase(cells.begin(), cells.end() - kMostCells);
  }
  const auto count = static_cast<double>(batch.samples.size());
  const size_t views = std::ranges::count_if(
      cells, [](const v1::Feature& cell) { return cell.camera().has_view(); });
  const auto columns =
      static_cast<double>(std::max<size_t>(cells.size() + views, 3));
  Canvas canvas(static_cast<int>(2 * kLine + count * kRowHeight),
                static_cast<int>(kGap + columns * (kCell.x + kGap)), {1, 1, 1});
  canvas.DrawText(
      absl::StrFormat("Step %d: %.0f of %s, augmented and normalised", step,
                      count, Counted(job.train().batch_size(), "sample")),
      {kGap, kLine + 4}, kInk);
  for (int64_t i = 0; i < std::ssize(batch.samples); ++i) {
    Row row(canvas, 2 * kLine + static_cast<double>(i) * kRowHeight,
            Caption(*data, batch.samples[i],
                    samples.tasks.empty() ? "" : samples.tasks[i]));
    if (data->profile()
            .datasets(static_cast<int>(samples.datasets[i]))
            .conversations()) {
      row.AddConversation(samples.conversations[i]);
      continue;
    }
    for (const v1::Feature& feature : cells)
      DrawFeature(feature, samples.tensors, i, row);
  }
  VLA_RETURN_IF_ERROR(canvas.WritePng(png));
  return warnings;
}

}  // namespace vla
