#include "worker/data/job_data.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "absl/strings/str_format.h"
#include "common/base/random.h"
#include "worker/data/conversation_file.h"
#include "worker/data/episode_choice.h"
#include "worker/data/mixture.h"
#include "worker/data/room_set.h"
#include "worker/data/selection.h"
#include "worker/data/statistics.h"
#include "worker/data/subtasks.h"
#include "worker/models/model.h"

namespace vla {
namespace {

// Every row counts, but past this many pairs not with all of its chunk.
constexpr int64_t kRelativePairs = 2'000'000;

// The actions of each row's chunk, less that row's state where they are
// relative.
Column RelativeActions(const Column& actions, const Column& states,
                       const v1::Feature::Vector& feature, const Window& window,
                       std::span<const Episode> episodes) {
  int64_t rows = 0;
  for (const Episode& episode : episodes) rows += episode.length;
  const int64_t horizon = std::ssize(window.offsets);
  const int64_t each = std::clamp<int64_t>(kRelativePairs / rows, 1, horizon);
  Column pairs = {actions.width, {}};
  for (const Episode& episode : episodes) {
    const int64_t end = episode.first_row + episode.length;
    for (int64_t row = episode.first_row; row < end; ++row) {
      for (int64_t i = 0; i < each; ++i) {
        const int64_t later =
            row + window.offsets[(row + i * horizon / each) % horizon];
        if (later < episode.first_row || later >= end) continue;
        for (int element = 0; element < actions.width; ++element) {
          const int origin = feature.origins(element);
          pairs.values.push_back(
              actions.values[later * actions.width + element] -
              (origin < 0 ? 0 : states.values[row * states.width + origin]));
        }
      }
    }
  }
  return pairs;
}

template <typename Number>
std::string_view BytesOf(const std::vector<Number>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()),
          numbers.size() * sizeof(Number)};
}

absl::StatusOr<std::unique_ptr<ConversationSet>> OpenConversations(
    const v1::Job& job, const v1::DatasetSettings& settings,
    EpisodeChoice& choice) {
  const auto wanted = [&](int64_t number) { return choice.Wants(number); };
  if (settings.has_rooms()) {
    const bool cuda =
        job.resources().device() == v1::Resources::CUDA && at::hasCUDA();
    return RoomSet::Open(settings, cuda ? at::kCUDA : at::kCPU, wanted);
  }
  VLA_ASSIGN_OR_RETURN(ConversationFile file,
                       ConversationFile::Open(settings.path(), wanted));
  return std::make_unique<ConversationFile>(std::move(file));
}

}  // namespace

absl::StatusOr<std::unique_ptr<JobData>> JobData::Open(
    const v1::Job& job, const ContentCache* cache) {
  const v1::DataSettings& settings = job.data();
  auto data = std::make_unique<JobData>();
  if (job.cache().frames()) data->cache_ = cache;
  v1::DataProfile& profile = data->profile_;
  data->image_size_.assign(settings.image_size().begin(),
                           settings.image_size().end());
  const bool family_resizes = FamilyOf(job).SizesPictures();
  data->resizes_ = family_resizes || !data->image_size_.empty();
  if (family_resizes && !data->image_size_.empty()) {
    return absl::InvalidArgumentError(
        "data.image_size: this model gives each view a size of its own; remove "
        "this key");
  }
  for (const v1::DatasetSettings& dataset : settings.datasets())
    VLA_RETURN_IF_ERROR(data->AddSource(job, dataset));
  VLA_RETURN_IF_ERROR(UniteFeatures(settings, profile));
  VLA_ASSIGN_OR_RETURN(data->needs_,
                       WithContext(FamilyOf(job).Needs(job, profile),
                                   settings.datasets_size() == 1 &&
                                           settings.datasets(0).has_path()
                                       ? settings.datasets(0).path()
                                       : "data.datasets"));
  VLA_RETURN_IF_ERROR(FitToNeeds(settings, data->needs_, profile));
  std::ranges::copy(data->needs_.warnings, std::back_inserter(data->warnings_));
  for (int i = 0; i < settings.datasets_size(); ++i) {
    VLA_RETURN_IF_ERROR(data->ReadRows(i));
    VLA_ASSIGN_OR_RETURN(const auto training, data->Split(i, settings));
    data->Measure(i, training);
    for (const auto& column : settings.datasets(i).columns()) {
      if (FindFeature(profile, column.name())) continue;
      data->Warn(i, absl::StrCat("the model does not read the column ",
                                 column.name(), "; check its name"));
    }
  }
  data->Share(settings);
  profile.set_fingerprint(data->Fingerprint());
  return data;
}

absl::Status JobData::AddSource(const v1::Job& job,
                                const v1::DatasetSettings& settings) {
  const std::string key = DatasetKey(profile_.datasets_size());
  Source& source = sources_.emplace_back();
  v1::DatasetProfile& profile = *profile_.add_datasets();
  if (HoldsConversations(settings)) {
    EpisodeChoice choice(settings);
    auto file = OpenConversations(job, settings, choice);
    if (!absl::IsInvalidArgument(file.status()))
      VLA_RETURN_IF_ERROR(choice.Check(key));
    VLA_ASSIGN_OR_RETURN(source.conversations,
                         WithContext(std::move(file), key + ".path"));
    profile.set_conversations(true);
  } else {
    VLA_ASSIGN_OR_RETURN(source.dataset,
                         OpenSelection(settings.path(), settings, key,
                                       /*one_size=*/!resizes_));
    profile = source.dataset->contents();
  }
  profile.set_name(settings.name());
  profile.set_robot(settings.robot());
  return absl::OkStatus();
}

absl::Status JobData::ReadRows(int dataset) {
  Source& source = sources_[dataset];
  if (const auto* rooms =
          dynamic_cast<const RoomSet*>(conversations(dataset))) {
    for (const std::string& warning : rooms->warnings()) Warn(dataset, warning);
  }
  if (!source.dataset) return absl::OkStatus();
  for (const std::string& warning : source.dataset->warnings())
    Warn(dataset, warning);
  std::vector<std::string> vectors;
  for (const v1::Feature& feature : profile_.datasets(dataset).features()) {
    if (feature.has_vector()) vectors.push_back(feature.name());
    if (feature.has_text()) {
      VLA_ASSIGN_OR_RETURN(source.tasks,
                           source.dataset->ReadTexts(feature.name()));
      if (needs_.episodes_are_subtasks)
        source.tasks = JoinByEpisode(source.tasks, episodes(dataset));
    }
  }
  VLA_ASSIGN_OR_RETURN(source.columns, source.dataset->ReadColumns(vectors));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<bool>> JobData::ChooseHeldOut(
    int dataset, const v1::DataSettings& settings) {
  const std::vector<Episode>& all = episodes(dataset);
  const int64_t count = std::ssize(all);
  const double fraction = settings.validation_fraction();
  const v1::DatasetSettings& own = settings.datasets(dataset);
  const int64_t marked = std::ranges::count_if(all, &Episode::held_out);
  std::vector<bool> held_out(count);
  if (own.own_split() && marked == 0) {
    Warn(dataset,
         DatasetKey(dataset) +
             ".own_split has no effect: none of the job's episodes is in a "
             "folder validation/");
  }
  if (marked > 0 && (own.own_split() || !own.has_own_split())) {
    if (marked == count) {
      return absl::InvalidArgumentError(absl::StrCat(
          DatasetKey(dataset), ".own_split: all of the job's episodes of ",
          own.path(),
          " are in validation/; choose others, or set it to false"));
    }
    if (fraction > 0 && sources_.size() == 1) {
      Warn(dataset,
           absl::StrCat("data.validation_fraction has no effect: the data "
                        "set's own split holds out ",
                        Counted(marked, "episode"), ". Remove it, or set ",
                        DatasetKey(dataset), ".own_split to false"));
    }
    for (int64_t i = 0; i < count; ++i) held_out[i] = all[i].held_out;
  } else if (fraction > 0 && count == 1) {
    Warn(dataset,
         "data.validation_fraction has no effect: the only episode is needed "
         "for training");
  } else if (fraction > 0) {
    const int64_t wanted = std::clamp<int64_t>(
        std::llround(fraction * static_cast<double>(count)), 1, count - 1);
    // Not by the job's seed, so that runs can be compared on the same episodes.
    const Permutation order(count, DeriveSeed("validation", {}));
    for (int64_t i = 0; i < count; ++i) held_out[i] = order[i] < wanted;
  }
  return held_out;
}

absl::StatusOr<std::vector<Episode>> JobData::Split(
    int dataset, const v1::DataSettings& settings) {
  VLA_ASSIGN_OR_RETURN(const std::vector<bool> held_out,
                       ChooseHeldOut(dataset, settings));
  const std::vector<Episode>& all = episodes(dataset);
  v1::DatasetProfile& profile = *profile_.mutable_datasets(dataset);
  const int64_t earlier_samples = training_.samples;
  std::vector<Episode> training;
  int64_t unusable = 0;
  for (size_t i = 0; i < all.size(); ++i) {
    if (!IsUsable(dataset, all[i])) {
      ++unusable;
    } else if (held_out[i]) {
      profile.add_validation_episodes(all[i].index);
    } else {
      AddEpisode(dataset, i, training_);
      training.push_back(all[i]);
    }
  }
  if (unusable > 0)
    Warn(dataset,
         "left out " + Counted(unusable, "episode") + " with no instruction");
  if (training.empty()) {
    return absl::FailedPreconditionError(
        DatasetKey(dataset) +
        ": every episode that has an instruction is held out; lower "
        "data.validation_fraction");
  }
  if (settings.datasets(dataset).has_rooms() &&
      profile.validation_episodes().empty()) {
    return absl::FailedPreconditionError(
        DatasetKey(dataset) +
        ": no split file holds any of these rooms out for validation; set "
        "data.validation_fraction");
  }
  profile.set_training_samples(training_.samples - earlier_samples);
  profile_.set_training_samples(training_.samples);
  return training;
}

void JobData::Measure(int dataset, std::span<const Episode> training) {
  const std::map<std::string, Column>& columns = sources_[dataset].columns;
  for (v1::Feature& feature :
       *profile_.mutable_datasets(dataset)->mutable_features()) {
    if (!feature.has_vector()) continue;
    v1::Feature::Vector& vector = *feature.mutable_vector();
    const Column& column = columns.at(feature.name());
    if (vector.origins().empty()) {
      *vector.mutable_statistics() = vla::Measure(column, training);
      continue;
    }
    const Column pairs = RelativeActions(
        column, columns.at(kState), vector,
        *std::ranges::find(needs_.windows, kAction, &Window::feature),
        training);
    const Episode all = {.length = std::ssize(pairs.values) / pairs.width};
    *vector.mutable_statistics() = vla::Measure(pairs, {&all, 1});
  }
}

void JobData::Share(const v1::DataSettings& settings) {
  const auto weight_of = [&](int i) {
    return settings.datasets(i).has_weight()
               ? settings.datasets(i).weight()
               : static_cast<double>(profile_.datasets(i).training_samples());
  };
  double total = 0;
  for (int i = 0; i < settings.datasets_size(); ++i) total += weight_of(i);
  for (int i = 0; i < settings.datasets_size(); ++i)
    profile_.mutable_datasets(i)->set_share(weight_of(i) / total);
}

void JobData::Warn(int dataset, const std::string& text) {
  warnings_.push_back(
      sources_.size() == 1
          ? text
          : absl::StrCat(profile_.datasets(dataset).name(), ": ", text));
}

std::string JobData::Fingerprint() const {
  absl::crc32c_t rows{0};
  absl::crc32c_t files{0};
  const auto add = [&](std::string_view bytes) {
    rows = absl::ExtendCrc32c(rows, bytes);
  };
  for (int i = 0; i < profile_.datasets_size(); ++i) {
    const Source& source = sources_[i];
    for (const Episode& episode : episodes(i))
      add(absl::StrCat(episode.index, ":", episode.length, ";"));
    for (const v1::Feature& feature : profile_.datasets(i).features())
      add(feature.name());
    for (const auto& [name, column] : source.columns)
      add(BytesOf(column.values));
    for (const std::string& task : source.tasks.texts) add(task + '\n');
    add(BytesOf(source.tasks.rows));
    files = absl::ExtendCrc32c(
        files,
        absl::StrCat(source.conversations ? source.conversations->fingerprint()
                                          : source.dataset->CameraFingerprint(),
                     ";"));
  }
  return absl::StrFormat("%08x%08x", static_cast<uint32_t>(rows),
                         static_cast<uint32_t>(files));
}

const std::vector<Episode>& JobData::episodes(int dataset) const {
  const Source& source = sources_[dataset];
  return source.conversations ? source.conversations->episodes()
                              : source.dataset->episodes();
}

bool JobData::IsUsable(int dataset, const Episode& episode) const {
  const TextColumn& tasks = sources_[dataset].tasks;
  // Each text stands once, so among two there is an instruction.
  return !needs_.episodes_are_subtasks || tasks.texts.size() < 2 ||
         !tasks.texts[tasks.rows[episode.first_row]].empty();
}

void JobData::AddEpisode(int dataset, size_t episode, Part& part) const {
  const Episode& own = episodes(dataset)[episode];
  const double fps = own.fps > 0 ? own.fps : profile_.datasets(dataset).fps();
  const int64_t stride =
      std::max<int64_t>(1, std::llround(fps * needs_.seconds_between_samples));
  const int64_t samples = (own.length - 1) / stride + 1;
  part.runs.push_back({dataset, episode, part.samples, stride, samples});
  part.samples += samples;
}

const JobData::Part::Run& JobData::Part::RunOf(int64_t sample) const {
  return *(std::ranges::upper_bound(runs, sample, {}, &Run::first_sample) - 1);
}

JobData::Part JobData::Select(int dataset,
                              std::span<const int64_t> indices) const {
  const std::set<int64_t> wanted(indices.begin(), indices.end());
  const std::vector<Episode>& all = episodes(dataset);
  Part part;
  for (size_t i = 0; i < all.size(); ++i) {
    if (wanted.contains(all[i].index)) AddEpisode(dataset, i, part);
  }
  return part;
}

}  // namespace vla
