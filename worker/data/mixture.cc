#include "worker/data/mixture.h"

#include <algorithm>
#include <string>
#include <utility>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/datasets.h"

namespace vla {
namespace {

struct Layout {
  // "action" or "state".
  std::string word;
  // By group: the first element, and the room.
  std::map<std::string, std::pair<int, int>> places = {};
  // 0 if the job gives no layout.
  int width = 0;
};

Layout LayoutOf(const v1::DataSettings& settings, const std::string& feature) {
  Layout layout = {feature == kAction ? "action" : "state"};
  if (feature != kAction && feature != kState) return layout;
  for (const v1::DataSettings::Place& place : feature == kAction
                                                  ? settings.action_layout()
                                                  : settings.state_layout()) {
    layout.places[place.name()] = {layout.width, place.width()};
    layout.width += place.width();
  }
  return layout;
}

absl::Status Place(const Layout& layout, v1::Feature::Vector& own) {
  const std::string layout_key = absl::StrCat("data.", layout.word, "_layout");
  if (own.groups().empty()) {
    if (own.width() <= layout.width) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat(
        "its ", layout.word, " has ", Counted(own.width(), "dimension"),
        ", but ", layout_key, " has room for ", layout.width, "; widen that"));
  }
  own.mutable_slots()->Resize(own.width(), -1);
  for (const v1::DimensionGroup& group : own.groups()) {
    const auto place = layout.places.find(group.name());
    if (place == layout.places.end() ||
        place->second.second < group.dimensions_size()) {
      return absl::InvalidArgumentError(
          absl::StrCat(layout_key, " has no room for its group ", group.name(),
                       "; add {name: ", group.name(),
                       ", width: ", group.dimensions_size(), "}"));
    }
    int slot = place->second.first;
    for (const int dimension : group.dimensions()) {
      if (own.slots(dimension) >= 0) {
        return absl::InvalidArgumentError(absl::StrCat(
            "dimension ", dimension, " is twice in its ", layout.word,
            "_groups, so has no one place in ", layout_key, "; remove one"));
      }
      own.set_slots(dimension, slot++);
    }
  }
  const auto homeless = std::ranges::find(own.slots(), -1);
  if (homeless == own.slots().end()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "dimension ", homeless - own.slots().begin(), " is in none of its ",
      layout.word, "_groups, so has no place in ", layout_key,
      "; add it to one, or leave it out with `columns`"));
}

// Reorders the features as the needs are, and drops the others.
template <typename Profile>
void KeepNeeded(const v1::Normalization& chosen, const DataNeeds& needs,
                Profile& profile) {
  google::protobuf::RepeatedPtrField<v1::Feature> kept;
  for (const Window& window : needs.windows) {
    const v1::Feature* found = FindFeature(profile, window.feature);
    if (found == nullptr) continue;
    v1::Feature& feature = *kept.Add() = *found;
    if (window.target)
      feature.mutable_target()->set_width(found->vector().width());
    if (feature.has_camera())
      feature.mutable_camera()->MergeFrom(window.camera);
    if (!feature.has_vector()) continue;
    v1::Feature::Vector& vector = *feature.mutable_vector();
    vector.set_normalization(window.normalization);
    const bool is_action = window.feature == kAction;
    if (is_action ? chosen.has_action() : chosen.has_state())
      vector.set_normalization(is_action ? chosen.action() : chosen.state());
    // Other modes give values outside [-1, 1] as a matter of course.
    if (window.clip && (vector.normalization() == v1::Normalization::MIN_MAX ||
                        vector.normalization() == v1::Normalization::QUANTILES))
      vector.set_clip(true);
  }
  *profile.mutable_features() = std::move(kept);
}

absl::Status FitDataset(const v1::DataSettings& settings,
                        const DataNeeds& needs, const v1::DataProfile& model,
                        v1::DatasetProfile& dataset) {
  if (dataset.conversations()) {
    if (needs.takes_conversations) return absl::OkStatus();
    return absl::InvalidArgumentError(
        "it holds conversations, which this model family cannot learn from; "
        "remove it");
  }
  v1::Normalization chosen;
  if (dataset.calvin() && needs.takes_calvin_as_it_is) {
    chosen.set_state(v1::Normalization::IDENTITY);
    chosen.set_action(v1::Normalization::IDENTITY);
  }
  chosen.MergeFrom(settings.normalization());
  KeepNeeded(chosen, needs, dataset);
  const v1::Feature* action = FindFeature(dataset, kAction);
  if (FindFeature(model, kAction) &&
      (!action || dataset.features_size() == 1)) {
    return absl::FailedPreconditionError(absl::StrCat(
        "it has no ",
        action ? "input that the model reads" : "column named action",
        "; choose one with `columns` or `cameras`"));
  }
  if (!FindFeature(model, kAction) &&
      std::ranges::none_of(dataset.features(), &v1::Feature::has_camera)) {
    return absl::FailedPreconditionError(
        "it has none of the model's cameras; name them with `cameras`, or "
        "remove it");
  }
  const auto state = std::ranges::find(needs.windows, kState, &Window::feature);
  if (action && !action->vector().origins().empty() &&
      (!FindFeature(dataset, kState) || state->offsets.size() > 1)) {
    return absl::InvalidArgumentError(
        "its relative_actions need a model that reads the state, and only the "
        "present one; remove them");
  }
  for (v1::Feature& feature : *dataset.mutable_features()) {
    const Layout layout = LayoutOf(settings, feature.name());
    if (layout.width > 0)
      VLA_RETURN_IF_ERROR(Place(layout, *feature.mutable_vector()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status UniteFeatures(const v1::DataSettings& settings,
                           v1::DataProfile& profile) {
  std::map<std::string, v1::Feature*> united;
  for (int i = 0; i < profile.datasets_size(); ++i) {
    for (const v1::Feature& own : profile.datasets(i).features()) {
      v1::Feature*& feature = united[own.name()];
      if (feature == nullptr) {
        feature = &(*profile.add_features() = own);
        if (own.has_vector()) feature->mutable_vector()->Clear();
      }
      if (feature->kind_case() != own.kind_case()) {
        return absl::InvalidArgumentError(absl::StrCat(
            DatasetKey(i), ": its ", own.name(),
            " is of another kind than that of an earlier data set; rename it, "
            "or add it to exclude_features"));
      }
      if (!own.has_vector()) continue;
      const int laid_out = LayoutOf(settings, own.name()).width;
      feature->mutable_vector()->set_width(
          laid_out > 0
              ? laid_out
              : std::max(feature->vector().width(), own.vector().width()));
    }
  }
  return absl::OkStatus();
}

absl::Status FitToNeeds(const v1::DataSettings& settings,
                        const DataNeeds& needs, v1::DataProfile& profile) {
  KeepNeeded(settings.normalization(), needs, profile);
  for (int i = 0; i < profile.datasets_size(); ++i) {
    VLA_RETURN_IF_ERROR(WithContext(
        FitDataset(settings, needs, profile, *profile.mutable_datasets(i)),
        absl::StrCat(DatasetKey(i), " (", profile.datasets(i).name(), ")")));
  }
  return absl::OkStatus();
}

}  // namespace vla
