#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/base/text.h"
#include "worker/data/decoder.h"
#include "worker/data/resize.h"
#include "worker/draw/png.h"
#include "worker/serve/prediction.h"
#include "worker/serve/trained_policy.h"

namespace vla {
namespace {

// By the camera's name.
absl::StatusOr<std::map<std::string, fs::path>> MatchFiles(
    const TrainedPolicy& policy, const v1::PredictOrders& orders) {
  const std::map<std::string, std::string> views = policy.Views();
  const auto refuse = [&](const std::string& problem) {
    return absl::InvalidArgumentError(absl::StrCat(
        problem, ". Give each view once: ",
        absl::StrJoin(views, " ", [](std::string* out, const auto& view) {
          absl::StrAppend(out, "--image ", view.first, "=FILE");
        })));
  };
  std::map<std::string, fs::path> files;
  for (const v1::PredictOrders::Image& image : orders.images()) {
    if (image.view().empty() && views.size() > 1)
      return refuse(image.file() + " is given with no view");
    const auto view =
        image.view().empty() ? views.begin() : views.find(image.view());
    if (view == views.end())
      return refuse("the model has no view " + Quoted(image.view()));
    if (!files.emplace(view->second, image.file()).second)
      return refuse("the view " + view->first + " is given twice");
  }
  for (const auto& [view, camera] : views) {
    if (!files.contains(camera))
      return refuse("the view " + view + " is missing");
  }
  return files;
}

absl::StatusOr<at::Tensor> ReadPictureFile(const fs::path& path) {
  VLA_ASSIGN_OR_RETURN(const std::string file,
                       ReadFile(path, kMaxPictureBytes));
  Decoder decoder;
  VLA_ASSIGN_OR_RETURN(const ImageView image,
                       WithContext(decoder.DecodePicture(file), path.string()));
  at::Tensor picture = at::empty({image.height, image.width, 3}, at::kByte);
  ResizeInto(image, picture);
  return picture;
}

absl::StatusOr<Observation> ObservationOf(const TrainedPolicy& policy,
                                          const v1::PredictOrders& orders) {
  if (policy.ReadsInstruction() != orders.has_text()) {
    return absl::InvalidArgumentError(
        orders.has_text() ? "this model reads no instruction; leave out --text"
                          : "this model reads an instruction; give --text");
  }
  VLA_ASSIGN_OR_RETURN(const auto files, MatchFiles(policy, orders));
  Observation observation = {{}, orders.text()};
  for (const auto& [camera, file] : files) {
    VLA_ASSIGN_OR_RETURN(observation.tensors[camera], ReadPictureFile(file));
  }
  return observation;
}

}  // namespace

absl::StatusOr<Prediction> PredictViews(const Checkpoint& checkpoint,
                                        at::Device device,
                                        const v1::PredictOrders& orders) {
  if (!orders.has_to()) {
    return absl::InvalidArgumentError(
        "this model predicts pictures; name a folder for them with --to");
  }
  const fs::path to = orders.to();
  Prediction images;
  VLA_RETURN_IF_ERROR(
      WriteFolderAtomically(to, [&](const fs::path& draft) -> absl::Status {
        VLA_ASSIGN_OR_RETURN(
            const TrainedPolicy policy,
            TrainedPolicy::Load(checkpoint, device, orders.dataset()));
        VLA_ASSIGN_OR_RETURN(const Observation present,
                             ObservationOf(policy, orders));
        for (const auto& [view, picture] :
             policy.PredictViews(present, orders.seed(), orders.pictures())) {
          const std::string name = view + ".png";
          VLA_RETURN_IF_ERROR(
              WritePng({picture.const_data_ptr<uint8_t>(), picture.nbytes()},
                       static_cast<int>(picture.size(1)), draft / name));
          images[view] = (to / name).string();
        }
        return absl::OkStatus();
      }));
  return Prediction{{"images", images}};
}

}  // namespace vla
