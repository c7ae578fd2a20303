#include "worker/data/room_set.h"

#include <utility>

#include "common/base/text.h"
#include "worker/models/sentence_encoder.h"
#include "worker/rooms/generator.h"
#include "worker/rooms/prompt.h"

namespace vla {
namespace {

class SiglipEmbedder final : public rooms::TextEmbedder {
 public:
  explicit SiglipEmbedder(SentenceEncoder encoder)
      : encoder_(std::move(encoder)) {}

  absl::StatusOr<std::vector<std::vector<float>>> Embed(
      std::span<const std::string> texts) const override {
    std::vector<std::vector<float>> vectors;
    for (const at::Tensor& row : encoder_.Encode(texts).unbind()) {
      const auto* first = row.const_data_ptr<float>();
      vectors.emplace_back(first, first + row.numel());
    }
    return vectors;
  }

 private:
  SentenceEncoder encoder_;
};

bool AnythingFits(const Conversation& /*conversation*/) { return true; }

}  // namespace

Conversation ConversationOf(const rooms::Example& example) {
  Conversation turns = {{Turn::Role::kUser, {rooms::UserText(example)}}};
  if (example.truth)
    turns.push_back(
        {Turn::Role::kAssistant, {rooms::AnswerText(*example.truth)}});
  return turns;
}

RoomSet::RoomSet(v1::DatasetSettings settings, at::Device device)
    : settings_(std::move(settings)), device_(device) {}

absl::StatusOr<std::unique_ptr<RoomSet>> RoomSet::Open(
    const v1::DatasetSettings& settings, at::Device device,
    const std::function<bool(int64_t)>& wanted) {
  std::unique_ptr<RoomSet> set(new RoomSet(settings, device));
  VLA_RETURN_IF_ERROR(set->ReadRooms());
  for (int64_t i = 0; i < std::ssize(set->collection_.rooms); ++i) {
    const rooms::Split split = set->collection_.rooms[i].split;
    if (!wanted(i)) continue;
    if (split == rooms::Split::kTest) {
      set->test_rooms_.push_back(i);
    } else {
      set->episodes_.push_back({i, std::ssize(set->episodes_), 1,
                                split == rooms::Split::kValidation});
    }
  }
  if (set->episodes_.empty())
    return absl::InvalidArgumentError("it has no scene to train on");
  if (const int64_t empty = set->collection_.empty_scenes; empty > 0)
    set->warnings_.push_back("left out " + Counted(empty, "scene") +
                             " with no object");
  set->fingerprint_ =
      set->collection_.Fingerprint() ^ set->catalogue_.Fingerprint();
  return set;
}

rooms::CatalogueOptions RoomSet::CatalogueOptions(bool with_embeddings) const {
  const v1::RoomsSettings& own = settings_.rooms();
  return {own.has_catalogue() ? own.catalogue() : settings_.path(),
          own.meshes(), with_embeddings};
}

absl::Status RoomSet::ReadRooms() {
  const v1::RoomsSettings& own = settings_.rooms();
  if (own.has_generate()) {
    rooms::GeneratedRooms made = rooms::GenerateRooms(own.generate(), 0);
    collection_ = std::move(made.collection);
    catalogue_ = std::move(made.catalogue);
    return absl::OkStatus();
  }
  // Without split files, the job's own keys hold scenes out.
  VLA_ASSIGN_OR_RETURN(
      collection_,
      rooms::OpenCollection(settings_.path(), {.room_type = own.room_type(),
                                               .validation_fraction = 0}));
  VLA_ASSIGN_OR_RETURN(
      catalogue_, rooms::OpenCatalogue(CatalogueOptions(false), collection_));
  return absl::OkStatus();
}

absl::Status RoomSet::MakeJudge() const {
  const v1::RoomsSettings& own = settings_.rooms();
  const rooms::Catalogue* catalogue = &catalogue_;
  if (own.has_text_model()) {
    VLA_ASSIGN_OR_RETURN(
        SentenceEncoder encoder,
        WithContext(SentenceEncoder::Load(own.text_model(), device_),
                    "rooms.text_model"));
    embedder_ = std::make_unique<SiglipEmbedder>(std::move(encoder));
  }
  if (own.has_text_model() && !own.has_generate()) {
    VLA_ASSIGN_OR_RETURN(
        embedded_catalogue_,
        rooms::OpenCatalogue(CatalogueOptions(true), collection_));
    catalogue = &embedded_catalogue_;
  }
  const v1::RoomsSettings::Reward& reward = own.reward();
  VLA_ASSIGN_OR_RETURN(
      judge_,
      rooms::Judge::Create(*catalogue, embedder_.get(),
                           {.max_delta_pbl = reward.max_delta_pbl(),
                            .min_pms = reward.min_pms(),
                            .max_size_distance = reward.max_size_distance(),
                            .min_dss = reward.min_dss()}));
  return absl::OkStatus();
}

absl::StatusOr<const rooms::Judge*> RoomSet::judge() const {
  absl::call_once(judge_once_, [this] { judge_status_ = MakeJudge(); });
  VLA_RETURN_IF_ERROR(judge_status_);
  return judge_.get();
}

absl::StatusOr<rooms::Example> RoomSet::Draw(
    int64_t room, uint64_t seed, bool augment,
    absl::FunctionRef<bool(const Conversation&)> fits) const {
  const v1::RoomsSettings& own = settings_.rooms();
  rooms::ExampleOptions options = {own.simple_descriptions(), augment};
  if (own.has_jitter()) options.jitter = own.jitter();
  absl::StatusOr<rooms::Example> example = rooms::DrawFittingExample(
      collection_.rooms[room].scene, catalogue_, options, seed,
      [&](const rooms::Example& drawn) { return fits(ConversationOf(drawn)); });
  if (example.ok()) return example;
  return absl::InvalidArgumentError(
      absl::StrCat(NameOf(room),
                   " is too long for the model even when it is empty; raise "
                   "its max_length"));
}

absl::StatusOr<rooms::Example> RoomSet::FixedExample(
    int64_t room, int64_t seed,
    absl::FunctionRef<bool(const Conversation&)> fits) const {
  const auto& frozen = collection_.rooms[room].frozen;
  const auto found = frozen.find(seed);
  if (found == frozen.end()) {
    return Draw(room, DeriveSeed(NameOf(room), {static_cast<uint64_t>(seed)}),
                /*augment=*/false, fits);
  }
  return WithContext(rooms::Shortened(settings_.rooms().simple_descriptions()
                                          ? rooms::WithSimpleDescriptions(
                                                found->second, catalogue_)
                                          : found->second,
                                      [&](const rooms::Example& kept) {
                                        return fits(ConversationOf(kept));
                                      }),
                     NameOf(room));
}

absl::StatusOr<Conversation> RoomSet::Read(size_t episode,
                                           Decoder& /*decoder*/) const {
  VLA_ASSIGN_OR_RETURN(const rooms::Example example,
                       FixedExample(episodes_[episode].index, 0, AnythingFits));
  return ConversationOf(example);
}

absl::StatusOr<std::vector<Grade>> RoomSet::GradeAll(
    const rooms::Example& example, std::span<const std::string> answers) const {
  VLA_ASSIGN_OR_RETURN(const rooms::Judge* scorer, judge());
  VLA_ASSIGN_OR_RETURN(const auto verdicts, scorer->ScoreAll(example, answers));
  std::vector<Grade> grades;
  grades.reserve(verdicts.size());
  for (const rooms::Verdict& verdict : verdicts)
    grades.push_back({verdict.reward, verdict.neutral, verdict.preference});
  return grades;
}

ExerciseMaker RoomSet::MakerOf(size_t episode, bool for_training) const {
  return [=, this](uint64_t seed,
                   absl::FunctionRef<bool(const Conversation&)> fits)
             -> absl::StatusOr<Exercise> {
    VLA_ASSIGN_OR_RETURN(
        const rooms::Example example,
        Draw(episodes_[episode].index, seed,
             for_training && settings_.rooms().augment(), fits));
    return Exercise{ConversationOf(example),
                    std::bind_front(&RoomSet::GradeAll, this, example)};
  };
}

}  // namespace vla
