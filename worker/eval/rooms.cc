// A language model adds an object to each of some fixed rooms.
#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "worker/data/room_set.h"
#include "worker/eval/held_out.h"
#include "worker/models/text_model.h"
#include "worker/rooms/drawing.h"
#include "worker/rooms/tally.h"

namespace vla {
namespace {

constexpr int kRoomsOnSheet = 16;

// On one split.
class RoomTrial {
 public:
  RoomTrial(const EvaluationTask& task, const TextModel& model,
            const RoomSet& set, const rooms::Judge& judge)
      : task_(task),
        settings_(task.suite.rooms()),
        model_(model),
        set_(set),
        judge_(judge) {}

  absl::Status Run(std::span<const int64_t> all) {
    const int64_t count =
        std::min<int64_t>(settings_.examples(), std::ssize(all));
    const auto at_once = static_cast<size_t>(std::max(
        1, task_.job.train().micro_batch_size() * 4 / settings_.best_of()));
    std::vector<int64_t> some;
    for (int64_t i = 0; i < count; ++i) {
      some.push_back(all[i * std::ssize(all) / count]);
      if (some.size() == at_once || i + 1 == count)
        VLA_RETURN_IF_ERROR(Try(std::exchange(some, {})));
    }
    return absl::OkStatus();
  }

  absl::Status Report(const std::string& split,
                      v1::EvaluationResult& result) const {
    const std::string suffix = split == "validation" ? "" : "/" + split;
    auto& values = *result.mutable_values();
    for (const auto& [name, value] : first_.Metrics())
      values[name + suffix] = value;
    if (settings_.best_of() > 1) {
      for (const auto& [name, value] : best_.Metrics())
        values[absl::StrCat(name, "/best_of_", settings_.best_of(), suffix)] =
            value;
    }
    for (size_t i = 0; i < pictures_.size(); i += kRoomsOnSheet) {
      const std::string name =
          absl::StrFormat("%s-%02d.png", split, i / kRoomsOnSheet + 1);
      const size_t count =
          std::min<size_t>(kRoomsOnSheet, pictures_.size() - i);
      VLA_RETURN_IF_ERROR(
          rooms::DrawRoomSheet(std::span(pictures_).subspan(i, count))
              .WritePng(task_.folder / name));
      result.add_media(name);
    }
    result.add_media(split + ".jsonl");
    return WriteFileAtomically(task_.folder / (split + ".jsonl"), answers_);
  }

 private:
  absl::Status Try(const std::vector<int64_t>& places) {
    std::vector<rooms::Example> examples;
    std::vector<Conversation> prompts;
    std::vector<uint64_t> seeds;
    for (const int64_t room : places) {
      VLA_ASSIGN_OR_RETURN(
          examples.emplace_back(),
          set_.FixedExample(room, settings_.seed(),
                            std::bind_front(&TextModel::Fits, &model_)));
      prompts.push_back({ConversationOf(examples.back()).front()});
      seeds.push_back(DeriveSeed(set_.NameOf(room),
                                 {static_cast<uint64_t>(settings_.seed()), 1}));
    }
    v1::TextSampling changes;
    if (settings_.has_temperature())
      changes.set_temperature(settings_.temperature());
    const size_t each = settings_.best_of();
    VLA_ASSIGN_OR_RETURN(
        const std::vector<std::string> answers,
        model_.Answer(prompts, seeds, settings_.best_of(), changes));
    for (size_t i = 0; i < places.size(); ++i)
      VLA_RETURN_IF_ERROR(Score(places[i], examples[i],
                                std::span(answers).subspan(i * each, each)));
    return absl::OkStatus();
  }

  absl::Status Score(int64_t room, const rooms::Example& example,
                     std::span<const std::string> answers) {
    VLA_ASSIGN_OR_RETURN(const auto verdicts,
                         judge_.ScoreAll(example, answers));
    const rooms::Verdict& verdict = verdicts[0];
    first_.Add(verdict);
    best_.Add(verdicts[rooms::BestOf(verdicts)]);
    if (std::ssize(pictures_) < settings_.drawings()) {
      pictures_.push_back(
          {example, verdict.object,
           verdict.parsed() ? absl::StrFormat("violation %.3f m³, reward %.1f",
                                              verdict.charge, verdict.reward)
                            : verdict.error});
    }
    const nlohmann::ordered_json line = {
        {"room", set_.NameOf(room)},
        {"request", example.request},
        {"answer", answers[0]},
        {"parsed", verdict.parsed()},
        {"scene_delta_pbl_loss", verdict.charge},
        {"reward", verdict.reward}};
    absl::StrAppend(
        &answers_,
        line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace),
        "\n");
    return absl::OkStatus();
  }

  const EvaluationTask& task_;
  const v1::RoomsSuite& settings_;
  const TextModel& model_;
  const RoomSet& set_;
  const rooms::Judge& judge_;
  rooms::Tally first_;
  rooms::Tally best_;
  std::vector<rooms::RoomPicture> pictures_;
  std::string answers_;
};

std::vector<int64_t> RoomsOf(v1::RoomsSuite::Split split, const RoomSet& set,
                             const v1::DatasetProfile& trained) {
  if (split == v1::RoomsSuite::TEST) return set.test_rooms();
  const std::set<int64_t> held_out(trained.validation_episodes().begin(),
                                   trained.validation_episodes().end());
  std::vector<int64_t> places;
  for (const Episode& episode : set.episodes()) {
    if (held_out.contains(episode.index) ==
        (split == v1::RoomsSuite::VALIDATION))
      places.push_back(episode.index);
  }
  return places;
}

}  // namespace

absl::StatusOr<v1::EvaluationResult> RunRooms(const EvaluationTask& task) {
  VLA_ASSIGN_OR_RETURN(const std::unique_ptr<JobData> data,
                       OpenUnchangedData(task));
  const auto& datasets = task.job.data().datasets();
  const auto dataset = static_cast<int>(
      std::ranges::find_if(datasets,
                           [&](const auto& own) {
                             return task.suite.has_dataset()
                                        ? own.name() == task.suite.dataset()
                                        : own.has_rooms();
                           }) -
      datasets.begin());
  const auto& set = dynamic_cast<const RoomSet&>(*data->conversations(dataset));
  VLA_ASSIGN_OR_RETURN(const std::unique_ptr<Model> model,
                       task.checkpoint.LoadModel(task.device));
  const auto* writer = dynamic_cast<const TextModel*>(model.get());
  if (writer == nullptr)
    return absl::FailedPreconditionError(
        "this suite needs a model that writes text");
  VLA_ASSIGN_OR_RETURN(const rooms::Judge* judge, set.judge());
  for (const std::string& caveat : judge->Caveats()) task.log(caveat);

  std::set<int> splits(task.suite.rooms().splits().begin(),
                       task.suite.rooms().splits().end());
  if (splits.empty())
    splits = {v1::RoomsSuite::TRAIN, v1::RoomsSuite::VALIDATION};
  v1::EvaluationResult result;
  for (const int number : splits) {
    const auto split = static_cast<v1::RoomsSuite::Split>(number);
    const std::string name =
        absl::AsciiStrToLower(v1::RoomsSuite::Split_Name(split));
    const std::vector<int64_t> places =
        RoomsOf(split, set, model->data().datasets(dataset));
    if (places.empty()) {
      const std::string problem =
          absl::StrCat("the data set has no ", name,
                       " rooms; remove that from the suite's splits");
      if (splits.size() == 1) return absl::FailedPreconditionError(problem);
      task.warn(problem);
      continue;
    }
    RoomTrial trial(task, *writer, set, *judge);
    VLA_RETURN_IF_ERROR(trial.Run(places));
    VLA_RETURN_IF_ERROR(trial.Report(name, result));
  }
  return result;
}

}  // namespace vla
