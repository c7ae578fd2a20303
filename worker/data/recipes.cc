#include "worker/data/recipes.h"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/base/text.h"
#include "worker/models/needs.h"

namespace vla {
namespace {

using Selection = v1::DatasetSettings::Selection;
using Groups = google::protobuf::RepeatedPtrField<v1::DimensionGroup>;

constexpr std::string_view kCameraAlias = "video.";

absl::Status Refuse(const std::string& key, std::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat(key, ": ", why));
}

bool Matches(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

std::vector<std::string> SourcesOf(const Selection& selection) {
  if (selection.from().empty()) return {selection.name()};
  return {selection.from().begin(), selection.from().end()};
}

const v1::DimensionGroup* FindGroup(const Groups& groups,
                                    const std::string& name) {
  const auto found = std::ranges::find(groups, name, &v1::DimensionGroup::name);
  return found == groups.end() ? nullptr : &*found;
}

// Narrows `part` by a Python slice without a step, or by one index.
bool ApplySlice(std::string_view slice, Alias& part) {
  const std::vector<std::string> ends = absl::StrSplit(slice, ':');
  const int width = part.end - part.begin;
  std::array bounds = {0, width};
  if (ends.size() > 2 || slice.empty()) return false;
  for (size_t i = 0; i < ends.size(); ++i) {
    if (ends[i].empty()) continue;
    if (!absl::SimpleAtoi(ends[i], &bounds[i])) return false;
    if (bounds[i] < 0) bounds[i] += width;
  }
  if (bounds[0] < 0 || bounds[0] >= width) return false;
  if (ends.size() == 1) bounds[1] = bounds[0] + 1;
  part.end = part.begin + std::min(bounds[1], width);
  part.begin += bounds[0];
  return bounds[0] < bounds[1] && bounds[1] <= width;
}

class Planner {
 public:
  Planner(const Dataset& dataset, const v1::DatasetSettings& settings,
          std::string key)
      : contents_(dataset.contents()),
        aliases_(dataset.aliases()),
        settings_(settings),
        key_(std::move(key)) {}

  absl::StatusOr<std::vector<Recipe>> Plan() && {
    for (const v1::Feature& feature : contents_.features()) {
      if (feature.has_camera() && !UsedByDefault(feature.name())) continue;
      VLA_RETURN_IF_ERROR(Add(feature.name(), {feature.name()}));
    }
    VLA_RETURN_IF_ERROR(JoinModality(kState, "state."));
    VLA_RETURN_IF_ERROR(JoinModality(kAction, "action."));
    VLA_RETURN_IF_ERROR(AddChosen("columns", settings_.columns()));
    VLA_RETURN_IF_ERROR(AddChosen("cameras", settings_.cameras()));
    std::erase_if(recipes_, [&](const Recipe& recipe) {
      return std::ranges::any_of(
          settings_.exclude_features(), [&](const std::string& pattern) {
            return Matches(pattern, recipe.feature.name());
          });
    });
    VLA_RETURN_IF_ERROR(AddGroups(kState, "state", settings_.state_groups()));
    VLA_RETURN_IF_ERROR(
        AddGroups(kAction, "action", settings_.action_groups()));
    VLA_RETURN_IF_ERROR(WithContext(AddOrigins(), key_ + ".relative_actions"));
    return std::move(recipes_);
  }

 private:
  Recipe* Find(const std::string& name) {
    const auto found = std::ranges::find_if(
        recipes_,
        [&](const Recipe& recipe) { return recipe.feature.name() == name; });
    return found == recipes_.end() ? nullptr : &*found;
  }

  // Where modality.json lists cameras, GR00T reads no others.
  bool UsedByDefault(const std::string& camera) const {
    return settings_.cameras().empty() &&
           (std::ranges::count(aliases_, camera, &Alias::feature) > 0 ||
            std::ranges::none_of(aliases_, [](const Alias& alias) {
              return alias.name.starts_with(kCameraAlias);
            }));
  }

  // modality.json may say that the state or the action is in other columns.
  absl::Status JoinModality(const std::string& name, std::string_view prefix) {
    std::vector<std::string> parts;
    bool elsewhere = false;
    for (const Alias& alias : aliases_) {
      if (!alias.name.starts_with(prefix)) continue;
      parts.push_back(alias.name);
      elsewhere |= alias.feature != name;
    }
    return elsewhere ? Add(name, parts, /*aliases_first=*/true)
                     : absl::OkStatus();
  }

  absl::Status AddChosen(
      std::string_view list,
      const google::protobuf::RepeatedPtrField<Selection>& chosen) {
    for (int i = 0; i < chosen.size(); ++i) {
      const std::string key = absl::StrCat(key_, ".", list, ".", i);
      const std::string& name = chosen[i].name();
      VLA_RETURN_IF_ERROR(WithContext(Add(name, SourcesOf(chosen[i])), key));
      if (const bool camera = Find(name)->feature.has_camera();
          camera != (list == "cameras")) {
        return Refuse(
            key,
            absl::StrCat(name, camera ? " is a camera" : " is no camera",
                         "; list it under ", camera ? "cameras" : "columns"));
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Alias> Resolve(const std::string& source,
                                bool aliases_first = false) const {
    const auto alias = std::ranges::find(aliases_, source, &Alias::name);
    const v1::Feature* feature = FindFeature(contents_, source);
    if (alias != aliases_.end() && (aliases_first || !feature)) return *alias;
    if (feature) return Alias{source, source, 0, feature->vector().width()};
    if (const size_t open = source.rfind('[');
        open != std::string::npos && source.ends_with(']')) {
      VLA_ASSIGN_OR_RETURN(Alias part, Resolve(source.substr(0, open)));
      const int width = part.end - part.begin;
      if (ApplySlice(source.substr(open + 1, source.size() - open - 2), part))
        return part;
      return absl::InvalidArgumentError(absl::StrCat(
          Quoted(source), " is no slice of ", Counted(width, "element"),
          "; write NAME[3] or NAME[0:3], which ends before 3"));
    }
    std::vector<std::string> names;
    for (const v1::Feature& known : contents_.features())
      names.push_back(known.name());
    for (const Alias& known : aliases_) names.push_back(known.name);
    return absl::InvalidArgumentError(absl::StrCat(
        "the data set has no ", Quoted(source), ", but has ",
        absl::StrJoin(names, ", "), "; `vlactl data info` lists all"));
  }

  absl::Status Add(const std::string& name,
                   const std::vector<std::string>& sources,
                   bool aliases_first = false) {
    Recipe recipe;
    recipe.feature.set_name(name);
    for (const std::string& source : sources) {
      VLA_ASSIGN_OR_RETURN(const Alias part, Resolve(source, aliases_first));
      const v1::Feature& feature = *FindFeature(contents_, part.feature);
      if (!recipe.ingredients.empty() &&
          (feature.has_text() ||
           feature.kind_case() != recipe.feature.kind_case())) {
        return absl::InvalidArgumentError(
            absl::StrCat("cannot join ", source, " to ", sources[0],
                         "; join vectors to vectors, or cameras to cameras"));
      }
      Append(feature, part, recipe);
    }
    if (const auto& names = recipe.feature.vector().names();
        !names.empty() && std::set(names.begin(), names.end()).size() !=
                              recipe.ingredients.size()) {
      recipe.feature.mutable_vector()->clear_names();
    }
    Recipe* replaced = Find(name);
    (replaced ? *replaced : recipes_.emplace_back()) = std::move(recipe);
    return absl::OkStatus();
  }

  static void Append(const v1::Feature& source, const Alias& part,
                     Recipe& recipe) {
    if (source.has_vector()) {
      v1::Feature::Vector& vector = *recipe.feature.mutable_vector();
      for (int element = part.begin; element < part.end; ++element) {
        recipe.ingredients.push_back({source.name(), element});
        if (element < source.vector().names_size())
          vector.add_names(source.vector().names(element));
      }
      vector.set_width(static_cast<int>(recipe.ingredients.size()));
      return;
    }
    recipe.ingredients.push_back({source.name()});
    if (source.has_text()) {
      recipe.feature.mutable_text();
      return;
    }
    v1::Feature::Camera& joined = *recipe.feature.mutable_camera();
    if (!joined.has_height()) joined.set_height(source.camera().height());
    joined.set_width(joined.width() +
                     WidthAt(joined.height(), source.camera()));
  }

  // The job's groups, or else those of modality.json that the vector has whole.
  absl::Status AddGroups(const std::string& name, const std::string& word,
                         const Groups& given) {
    const std::string key = absl::StrCat(key_, ".", word, "_groups");
    Recipe* recipe = Find(name);
    if (recipe == nullptr || !recipe->feature.has_vector()) {
      return given.empty()
                 ? absl::OkStatus()
                 : Refuse(key, "there is no vector " + name + "; remove them");
    }
    v1::Feature::Vector& vector = *recipe->feature.mutable_vector();
    *vector.mutable_groups() = given;
    for (const v1::DimensionGroup& group : given) {
      if (const int last = std::ranges::max(group.dimensions());
          last >= vector.width()) {
        return Refuse(
            key, absl::StrCat(group.name(), " has dimension ", last, ", but ",
                              name, " of ", settings_.path(), " has ",
                              Counted(vector.width(), "dimension"),
                              ", counted from 0"));
      }
    }
    for (const Alias& alias : aliases_) {
      std::string_view short_name = alias.name;
      if (!given.empty() || !absl::ConsumePrefix(&short_name, word + "."))
        continue;
      v1::DimensionGroup group;
      group.set_name(short_name);
      for (int element = alias.begin; element < alias.end; ++element) {
        const auto found = std::ranges::find(
            recipe->ingredients, Recipe::Ingredient{alias.feature, element});
        if (found != recipe->ingredients.end())
          group.add_dimensions(
              static_cast<int>(found - recipe->ingredients.begin()));
      }
      if (group.dimensions_size() == alias.end - alias.begin)
        *vector.add_groups() = std::move(group);
    }
    return absl::OkStatus();
  }

  absl::Status AddOrigins() {
    if (settings_.relative_actions().empty()) return absl::OkStatus();
    Recipe* action = Find(kAction);
    const Recipe* state = Find(kState);
    if (!action || !state || !action->feature.has_vector()) {
      return absl::InvalidArgumentError(
          absl::StrCat("needs both ", kAction, " and ", kState,
                       "; choose them with `columns`"));
    }
    v1::Feature::Vector& vector = *action->feature.mutable_vector();
    vector.mutable_origins()->Resize(vector.width(), -1);
    for (const std::string& name : settings_.relative_actions()) {
      v1::DimensionGroup all;
      all.set_name(name);
      for (int i = 0; i < vector.width(); ++i) all.add_dimensions(i);
      const v1::DimensionGroup* group = FindGroup(vector.groups(), name);
      if (!group && !absl::EqualsIgnoreCase(name, "all")) {
        return absl::InvalidArgumentError(
            absl::StrCat("the action has no group ", Quoted(name),
                         "; add it to action_groups, or write all"));
      }
      VLA_RETURN_IF_ERROR(MeasureFromState(group ? *group : all,
                                           state->feature.vector(), *action));
    }
    return absl::OkStatus();
  }

  absl::Status MeasureFromState(const v1::DimensionGroup& group,
                                const v1::Feature::Vector& state,
                                Recipe& action) const {
    v1::Feature::Vector& vector = *action.feature.mutable_vector();
    const v1::DimensionGroup* origin = FindGroup(state.groups(), group.name());
    // Only between vectors of one width can a position be taken to mean the
    // same.
    if (!origin && state.width() == vector.width()) origin = &group;
    if (!origin || origin->dimensions_size() != group.dimensions_size()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the action has ", Counted(vector.width(), "dimension"),
          " and the state ", state.width(), ", so it is unclear what ",
          group.name(),
          " is measured from. Give action_groups and state_groups an entry of "
          "the same name and size."));
    }
    for (int i = 0; i < group.dimensions_size(); ++i) {
      const auto& [feature, element] = action.ingredients[group.dimensions(i)];
      for (const Alias& alias : aliases_) {
        if (alias.absolute || alias.feature != feature ||
            element < alias.begin || element >= alias.end)
          continue;
        return absl::InvalidArgumentError(
            "meta/modality.json says that " + alias.name +
            " holds differences already; list the other groups");
      }
      vector.set_origins(group.dimensions(i), origin->dimensions(i));
    }
    return absl::OkStatus();
  }

  const v1::DatasetProfile& contents_;
  const std::vector<Alias>& aliases_;
  const v1::DatasetSettings& settings_;
  std::string key_;
  std::vector<Recipe> recipes_;
};

}  // namespace

absl::StatusOr<std::vector<Recipe>> PlanFeatures(
    const Dataset& dataset, const v1::DatasetSettings& settings,
    const std::string& key) {
  return Planner(dataset, settings, key).Plan();
}

bool MayNeedCamera(const v1::DatasetSettings& settings,
                   const std::string& name) {
  for (const auto* list : {&settings.columns(), &settings.cameras()}) {
    for (const Selection& selection : *list) {
      for (const std::string& source : SourcesOf(selection)) {
        if (source == name || source.starts_with(kCameraAlias)) return true;
      }
    }
  }
  return settings.cameras().empty() &&
         std::ranges::none_of(settings.exclude_features(),
                              [&](const std::string& pattern) {
                                return Matches(pattern, name);
                              });
}

int WidthAt(int height, const v1::Feature::Camera& camera) {
  return std::max(
      1, static_cast<int>(std::lround(static_cast<double>(camera.width()) *
                                      height / camera.height())));
}

}  // namespace vla
