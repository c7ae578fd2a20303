#include "worker/data/selection.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>
#include <utility>

#include "common/base/text.h"
#include "worker/data/episode_choice.h"
#include "worker/data/recipes.h"
#include "worker/data/resize.h"
#include "worker/models/needs.h"

namespace vla {
namespace {

using Recipes = std::map<std::string, Recipe>;

class SelectedFrames final : public FrameReader {
 public:
  SelectedFrames(const Dataset& source, const Recipes& recipes)
      : contents_(source.contents()),
        recipes_(recipes),
        frames_(source.NewFrameReader()) {}

  absl::StatusOr<ImageView> Read(const std::string& camera, size_t episode,
                                 int64_t frame) override {
    const Recipe& recipe = recipes_.at(camera);
    if (recipe.ingredients.size() == 1)
      return frames_->Read(recipe.ingredients[0].feature, episode, frame);
    const v1::Feature::Camera& size = recipe.feature.camera();
    joined_ = at::empty({size.height(), size.width(), 3}, at::kByte);
    int left = 0;
    for (const Recipe::Ingredient& part : recipe.ingredients) {
      VLA_ASSIGN_OR_RETURN(const ImageView image,
                           frames_->Read(part.feature, episode, frame));
      const int width = WidthAt(size.height(),
                                FindFeature(contents_, part.feature)->camera());
      ResizeInto(image, joined_.narrow(1, left, width));
      left += width;
    }
    return ViewOf(joined_);
  }

  std::optional<ContentKey> KeyOf(const std::string& camera, size_t episode,
                                  int64_t frame) override {
    const Recipe& recipe = recipes_.at(camera);
    if (recipe.ingredients.size() == 1)
      return frames_->KeyOf(recipe.ingredients[0].feature, episode, frame);
    const int height = recipe.feature.camera().height();
    ContentKey joined = ContentKey().With(height);
    for (const Recipe::Ingredient& part : recipe.ingredients) {
      const auto key = frames_->KeyOf(part.feature, episode, frame);
      if (!key) return std::nullopt;
      joined = joined.With(*key).With(
          WidthAt(height, FindFeature(contents_, part.feature)->camera()));
    }
    return joined;
  }

  absl::Status ReadRow(const std::string& vector, size_t episode, int64_t frame,
                       std::span<float> values) override {
    std::string_view stored;
    for (size_t i = 0;
         const Recipe::Ingredient& part : recipes_.at(vector).ingredients) {
      if (part.feature != stored) {
        stored = part.feature;
        row_.resize(FindFeature(contents_, stored)->vector().width());
        VLA_RETURN_IF_ERROR(
            frames_->ReadRow(part.feature, episode, frame, row_));
      }
      values[i++] = row_[part.element];
    }
    return absl::OkStatus();
  }

 private:
  const v1::DatasetProfile& contents_;
  const Recipes& recipes_;
  std::unique_ptr<FrameReader> frames_;
  at::Tensor joined_;
  std::vector<float> row_;
};

class SelectedDataset final : public Dataset {
 public:
  SelectedDataset(std::unique_ptr<Dataset> source, std::vector<Recipe> recipes)
      : source_(std::move(source)) {
    contents_ = source_->contents();
    contents_.clear_features();
    for (Recipe& recipe : recipes) {
      const v1::Feature& feature = *contents_.add_features() = recipe.feature;
      recipes_[feature.name()] = std::move(recipe);
    }
  }

  const v1::DatasetProfile& contents() const override { return contents_; }
  const std::vector<Alias>& aliases() const override { return no_aliases_; }
  const std::vector<Episode>& episodes() const override {
    return source_->episodes();
  }
  const std::vector<std::string>& warnings() const override {
    return source_->warnings();
  }
  uint32_t CameraFingerprint() const override {
    return source_->CameraFingerprint();
  }

  absl::StatusOr<std::map<std::string, Column>> ReadColumns(
      const std::vector<std::string>& names) const override {
    std::set<std::string> needed;
    for (const std::string& name : names) {
      for (const Recipe::Ingredient& part : recipes_.at(name).ingredients)
        needed.insert(part.feature);
    }
    VLA_ASSIGN_OR_RETURN(const auto stored,
                         source_->ReadColumns({needed.begin(), needed.end()}));
    const int64_t rows = episodes().back().first_row + episodes().back().length;
    std::map<std::string, Column> columns;
    for (const std::string& name : names) {
      std::vector<std::pair<const Column*, int>> parts;
      for (const Recipe::Ingredient& part : recipes_.at(name).ingredients)
        parts.emplace_back(&stored.at(part.feature), part.element);
      Column& column = columns[name] = {static_cast<int>(parts.size()), {}};
      column.values.reserve(rows * column.width);
      for (int64_t row = 0; row < rows; ++row) {
        for (const auto& [from, element] : parts)
          column.values.push_back(from->values[row * from->width + element]);
      }
    }
    return columns;
  }

  absl::StatusOr<TextColumn> ReadTexts(const std::string& name) const override {
    return source_->ReadTexts(recipes_.at(name).ingredients[0].feature);
  }

  std::unique_ptr<FrameReader> NewFrameReader() const override {
    return std::make_unique<SelectedFrames>(*source_, recipes_);
  }

 private:
  std::unique_ptr<Dataset> source_;
  Recipes recipes_;
  v1::DatasetProfile contents_;
  std::vector<Alias> no_aliases_;
};

// A slip in a pattern would silently leave the feature in.
absl::Status CheckExclusions(const v1::DatasetSettings& settings,
                             const std::string& key, const Dataset& dataset,
                             std::set<std::string> names) {
  for (const v1::Feature& feature : dataset.contents().features())
    names.insert(feature.name());
  for (const std::string& pattern : settings.exclude_features()) {
    if (std::ranges::any_of(names, [&](const std::string& name) {
          return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
        }))
      continue;
    return absl::InvalidArgumentError(
        absl::StrCat(key, ".exclude_features: ", Quoted(pattern),
                     " matches none of the data set's features; `vlactl data "
                     "info` lists them"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Dataset>> OpenSelection(
    const fs::path& root, const v1::DatasetSettings& settings,
    const std::string& key, bool one_size) {
  EpisodeChoice episodes(settings);
  std::set<std::string> cameras;
  auto source =
      OpenDataset(root, {[&](int64_t index) { return episodes.Wants(index); },
                         [&](const std::string& name) {
                           cameras.insert(name);
                           return MayNeedCamera(settings, name);
                         },
                         one_size});
  VLA_RETURN_IF_ERROR(episodes.Check(key));
  VLA_RETURN_IF_ERROR(WithContext(source.status(), key + ".path"));
  VLA_RETURN_IF_ERROR(CheckExclusions(settings, key, **source, cameras));
  VLA_ASSIGN_OR_RETURN(std::vector<Recipe> recipes,
                       PlanFeatures(**source, settings, key));
  return std::make_unique<SelectedDataset>(*std::move(source),
                                           std::move(recipes));
}

}  // namespace vla
