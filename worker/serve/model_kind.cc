#include "worker/serve/model_kind.h"

#include <array>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/job/schema.h"
#include "worker/models/picture_model.h"
#include "worker/models/text_model.h"

namespace vla {
namespace {

// Those that were given, though they mean nothing for the model.
class IdleFlags {
 public:
  IdleFlags& Add(std::string_view flag, bool given) {
    if (given) flags_.emplace_back(flag);
    return *this;
  }

  // Its fields are flags of their own names.
  IdleFlags& Add(const Message& sampling) {
    for (const Field* field : FieldsOf(*sampling.GetDescriptor())) {
      Add("--" + absl::StrReplaceAll(field->name(), {{"_", "-"}}),
          sampling.GetReflection()->HasField(sampling, field));
    }
    return *this;
  }

  absl::Status Refuse(ModelKind kind) const {
    constexpr std::array kPredicted = {"actions", "pictures", "text"};
    if (flags_.empty()) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat(
        "this model predicts ", kPredicted.at(static_cast<size_t>(kind)),
        "; leave out ", absl::StrJoin(flags_, " and ")));
  }

 private:
  std::vector<std::string> flags_;
};

}  // namespace

absl::StatusOr<ModelKind> KindOf(const Checkpoint& checkpoint) {
  VLA_ASSIGN_OR_RETURN(const std::unique_ptr<Model> model, checkpoint.Build());
  if (dynamic_cast<const PictureModel*>(model.get()))
    return ModelKind::kPictures;
  if (dynamic_cast<const TextModel*>(model.get())) return ModelKind::kText;
  return ModelKind::kActions;
}

absl::Status CheckOrders(const v1::ServeOrders& orders, ModelKind kind) {
  if (kind == ModelKind::kText) {
    return absl::InvalidArgumentError(
        "this model predicts text, which no robot's client reads; ask it with "
        "`vlactl predict`");
  }
  if (kind == ModelKind::kPictures)
    return IdleFlags().Add("--preset", orders.has_preset()).Refuse(kind);
  return IdleFlags()
      .Add(orders.pictures())
      .Add("--seed", orders.has_seed())
      .Refuse(kind);
}

absl::Status CheckOrders(const v1::PredictOrders& orders, ModelKind kind) {
  if (kind == ModelKind::kActions) {
    return absl::InvalidArgumentError(
        "this model predicts actions, which a robot asks for step by step; "
        "start `vlactl serve`");
  }
  if (kind == ModelKind::kPictures) {
    return IdleFlags()
        .Add(orders.words())
        .Add("--scene", orders.has_scene())
        .Refuse(kind);
  }
  return IdleFlags()
      .Add(orders.pictures())
      .Add("--image", !orders.images().empty())
      .Add("--dataset", orders.has_dataset())
      .Refuse(kind);
}

}  // namespace vla
