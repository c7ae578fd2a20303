#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_format.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "worker/data/room_set.h"
#include "worker/models/text_model.h"
#include "worker/rooms/drawing.h"
#include "worker/rooms/rounding.h"
#include "worker/rooms/scene_file.h"
#include "worker/serve/prediction.h"

namespace vla {
namespace {

// ReSpace's, so that the candidates differ.
constexpr double kBestOfTemperature = 0.9;
constexpr char kSceneFile[] = "scene.json";
constexpr char kDrawingFile[] = "scene.png";

absl::StatusOr<std::vector<std::string>> AnswersTo(
    const Conversation& prompt, const TextModel& model,
    const v1::PredictOrders& orders) {
  v1::TextSampling sampling = orders.words();
  if (orders.best_of() > 1 && !sampling.has_temperature())
    sampling.set_temperature(kBestOfTemperature);
  const uint64_t seed = DeriveSeed("prediction", {orders.seed()});
  return model.Answer({&prompt, 1}, {&seed, 1}, orders.best_of(), sampling);
}

absl::Status RequireText(const v1::PredictOrders& orders) {
  if (!orders.text().empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "this model answers a request; give one with --text");
}

// Words and measures rooms as the job did, or else plainly and by boxes.
class Furnisher {
 public:
  explicit Furnisher(const v1::PredictOrders& orders) : orders_(orders) {}

  absl::Status FollowJob(const v1::Job& job, at::Device device,
                         DatasetLocalizer localize) {
    const auto& datasets = job.data().datasets();
    const auto own =
        std::ranges::find_if(datasets, &v1::DatasetSettings::has_rooms);
    if (own == datasets.end()) return absl::OkStatus();
    simple_ = own->rooms().simple_descriptions();
    if (!simple_ && !own->rooms().has_text_model()) return absl::OkStatus();
    VLA_ASSIGN_OR_RETURN(const v1::DatasetSettings local, localize(*own));
    VLA_ASSIGN_OR_RETURN(
        auto set, RoomSet::Open(local, device, [](int64_t) { return true; }));
    VLA_RETURN_IF_ERROR(set->judge().status());
    set_ = std::move(set);
    return absl::OkStatus();
  }

  void Warn(std::string text) { warnings_.push_back(std::move(text)); }
  const std::vector<std::string>& warnings() const { return warnings_; }

  // One for each candidate, and at least one that parses.
  absl::StatusOr<std::vector<rooms::Verdict>> Propose(
      const rooms::Example& example, const TextModel& model) {
    VLA_ASSIGN_OR_RETURN(const Conversation prompt, PromptFor(example, model));
    VLA_ASSIGN_OR_RETURN(const auto answers, AnswersTo(prompt, model, orders_));
    VLA_ASSIGN_OR_RETURN(const auto plain,
                         rooms::Judge::Create(no_catalogue_, nullptr));
    VLA_ASSIGN_OR_RETURN(
        auto verdicts,
        (set_ ? **set_->judge() : *plain).ScoreAll(example, answers));
    if (std::ranges::any_of(verdicts, &rooms::Verdict::parsed)) return verdicts;
    return absl::AbortedError(absl::StrCat(
        "the model gave no object in ", Counted(orders_.best_of(), "answer"),
        ". The first was ", Quoted(answers[0]), ": ", verdicts[0].error,
        ". Raise --best-of, or train it for longer on rooms."));
  }

 private:
  absl::StatusOr<Conversation> PromptFor(rooms::Example example,
                                         const TextModel& model) {
    const int64_t objects = std::ssize(example.scene.objects);
    if (simple_) {
      example = rooms::WithSimpleDescriptions(
          std::move(example), set_ ? set_->catalogue() : no_catalogue_);
    }
    const auto shown =
        rooms::Shortened(std::move(example), [&](const rooms::Example& kept) {
          return model.Fits(ConversationOf(kept));
        });
    if (!shown.ok()) {
      return absl::InvalidArgumentError(
          "the request and the empty room are over the model's max_length; "
          "shorten --text");
    }
    if (const int64_t kept = std::ssize(shown->scene.objects); kept < objects) {
      Warn(absl::StrCat("the model has room for only the first ", kept, " of ",
                        Counted(objects, "object"),
                        "; the violation counts them all"));
    }
    return ConversationOf(*shown);
  }

  const v1::PredictOrders& orders_;
  bool simple_ = false;
  std::unique_ptr<RoomSet> set_;
  rooms::Catalogue no_catalogue_;
  std::vector<std::string> warnings_;
};

// An answer's quaternion may have any length, and other programs want 1.
void Normalize(rooms::Quaternion& rot) {
  const double length = std::hypot(std::hypot(rot[0], rot[1]), rot[2], rot[3]);
  for (double& part : rot) part = rooms::RoundRotation(part / length);
}

absl::Status WriteFurnished(const std::string& file,
                            const rooms::Example& example,
                            const rooms::Verdict& verdict,
                            const fs::path& folder) {
  VLA_ASSIGN_OR_RETURN(const std::string furnished,
                       rooms::WithObjectAdded(file, *verdict.object));
  VLA_RETURN_IF_ERROR(WriteFileAtomically(folder / kSceneFile, furnished));
  return rooms::DrawRoom(
             {example, verdict.object,
              absl::StrFormat("violation %.3f m³", verdict.delta.pbl())})
      .WritePng(folder / kDrawingFile);
}

}  // namespace

absl::StatusOr<Prediction> PredictAnswer(const Checkpoint& checkpoint,
                                         at::Device device,
                                         const v1::PredictOrders& orders) {
  VLA_RETURN_IF_ERROR(RequireText(orders));
  if (orders.has_to()) {
    return absl::InvalidArgumentError(
        "without --scene, the answer is only printed; leave out --to");
  }
  VLA_ASSIGN_OR_RETURN(const auto model, checkpoint.LoadModel(device));
  VLA_ASSIGN_OR_RETURN(
      const auto answers,
      AnswersTo({{Turn::Role::kUser, {orders.text()}}},
                dynamic_cast<const TextModel&>(*model), orders));
  return Prediction{{"answer", answers[0]}};
}

absl::StatusOr<Prediction> PredictObject(const Checkpoint& checkpoint,
                                         at::Device device,
                                         const v1::PredictOrders& orders,
                                         DatasetLocalizer localize) {
  VLA_RETURN_IF_ERROR(RequireText(orders));
  VLA_ASSIGN_OR_RETURN(const std::string file,
                       ReadFile(orders.scene(), rooms::kMaxSceneBytes));
  rooms::Example example = {.request = orders.text()};
  VLA_ASSIGN_OR_RETURN(example.scene,
                       WithContext(rooms::ParseScene(file), orders.scene()));

  Furnisher furnisher(orders);
  std::vector<rooms::Verdict> verdicts;
  const auto furnish = [&](const fs::path& folder) -> absl::Status {
    // A checkpoint must work away from its data.
    if (const absl::Status followed =
            furnisher.FollowJob(checkpoint.manifest().job(), device, localize);
        !followed.ok()) {
      furnisher.Warn(absl::StrCat("doing without the job's catalogue: ",
                                  followed.message()));
    }
    VLA_ASSIGN_OR_RETURN(const auto model, checkpoint.LoadModel(device));
    VLA_ASSIGN_OR_RETURN(
        verdicts,
        furnisher.Propose(example, dynamic_cast<const TextModel&>(*model)));
    rooms::Verdict& chosen = verdicts[rooms::BestOf(verdicts)];
    Normalize(chosen.object->rot);
    return folder.empty() ? absl::OkStatus()
                          : WriteFurnished(file, example, chosen, folder);
  };
  const fs::path to = orders.to();
  VLA_RETURN_IF_ERROR(to.empty() ? furnish(to)
                                 : WriteFolderAtomically(to, furnish));

  const rooms::Verdict& best = verdicts[rooms::BestOf(verdicts)];
  const auto path_of = [&](const char* name) {
    return to.empty() ? Prediction() : Prediction((to / name).string());
  };
  return Prediction{
      {"object", rooms::ToJson(*best.object)},
      {"delta_oob", best.delta.oob},
      {"delta_mbl", best.delta.mbl},
      {"delta_pbl", best.delta.pbl()},
      {"geometry_is_boxes", best.geometry_is_boxes},
      {"pms", best.best_pms()},
      {"answers", verdicts.size()},
      {"parsed", std::ranges::count_if(verdicts, &rooms::Verdict::parsed)},
      {"scene", path_of(kSceneFile)},
      {"drawing", path_of(kDrawingFile)},
      {"warnings", furnisher.warnings()}};
}

}  // namespace vla
