#include "worker/serve/observation_reader.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/base/text.h"

namespace vla {
namespace {

std::string Dotted(std::string_view key) {
  return absl::StrReplaceAll(key, {{"/", "."}});
}

std::vector<std::string> UsualKeys(const std::string& feature) {
  const std::string_view shorter = absl::StripPrefix(feature, "observation.");
  const std::string_view shortest = absl::StripPrefix(shorter, "images.");
  return {feature, std::string(shorter), std::string(shortest),
          absl::StrCat("observation.", shortest)};
}

std::string ListKeys(const Request& request) {
  constexpr int kMostKeys = 20;
  std::vector<std::string> keys;
  for (const auto& [key, value] : request | std::views::take(kMostKeys))
    keys.push_back(Quoted(key));
  return keys.empty() ? "no keys" : absl::StrJoin(keys, ", ");
}

// The entry under the first of `keys` that the request has.
absl::StatusOr<const Request::value_type*> Find(
    const Request& request, const std::vector<std::string>& keys) {
  for (const std::string& wanted : keys) {
    const auto matches = [&](const auto& entry) {
      return Dotted(entry.first) == Dotted(wanted);
    };
    const auto found = std::ranges::find_if(request, matches);
    if (found == request.end()) continue;
    if (std::ranges::count_if(request, matches) > 1) {
      return absl::InvalidArgumentError(
          Quoted(wanted) + " is given twice, with dots and with slashes");
    }
    return &*found;
  }
  return absl::NotFoundError(absl::StrCat(
      "the observation lacks ", Quoted(keys[0]), ", and has ",
      ListKeys(request),
      ". Send that key, or map the feature to another: FEATURE=KEY"));
}

absl::StatusOr<at::Tensor> FindNumbers(const Request& request,
                                       const std::vector<std::string>& keys) {
  VLA_ASSIGN_OR_RETURN(const auto* found, Find(request, keys));
  const absl::StatusOr<at::Tensor>& numbers = found->second.numbers;
  if (numbers.ok()) return numbers;
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(found->first), " ", numbers.status().message()));
}

absl::StatusOr<std::string> FindText(const Request& request,
                                     const std::vector<std::string>& keys) {
  constexpr size_t kMaxTextBytes = 16 << 10;
  VLA_ASSIGN_OR_RETURN(const auto* found, Find(request, keys));
  const std::optional<std::string>& text = found->second.text;
  if (text && text->size() <= kMaxTextBytes) return *text;
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(found->first), " must be one text of at most ",
                   kMaxTextBytes, " bytes"));
}

absl::Status WrongShape(const at::Tensor& value, std::string_view expected) {
  return absl::InvalidArgumentError(
      absl::StrCat("has the shape [", absl::StrJoin(value.sizes(), ", "),
                   "], not ", expected));
}

absl::StatusOr<at::Tensor> AsPicture(at::Tensor value) {
  if (value.dim() != 3 || (value.size(2) != 3 && value.size(0) != 3)) {
    return WrongShape(value, "[height, width, 3] or [3, height, width]");
  }
  if (value.size(2) != 3) value = value.permute({1, 2, 0});
  if (value.scalar_type() == at::kByte) return value;
  if (value.is_floating_point() && value.min().item<double>() >= 0 &&
      value.max().item<double>() <= 1) {
    return (value.to(at::kFloat) * 255).round().to(at::kByte);
  }
  return absl::InvalidArgumentError(
      "a picture must be uint8, or floats from 0 to 1");
}

absl::StatusOr<at::Tensor> AsVector(std::vector<at::Tensor> parts, int width) {
  for (at::Tensor& part : parts) {
    if (part.squeeze().dim() > 1) return WrongShape(part, "that of one vector");
    part = part.flatten().to(at::kFloat);
  }
  at::Tensor vector = at::cat(parts);
  if (vector.size(0) != width)
    return WrongShape(vector, absl::StrCat("[", width, "]"));
  if (!vector.isfinite().all().item<bool>())
    return absl::InvalidArgumentError("has a value that is not finite");
  return vector;
}

}  // namespace

absl::StatusOr<ObservationReader> ObservationReader::Create(
    std::vector<v1::Feature> inputs, KeyMap map) {
  std::vector<std::string> names(inputs.size());
  std::ranges::transform(inputs, names.begin(), &v1::Feature::name);
  for (const auto& [feature, keys] : map) {
    const auto input = std::ranges::find(inputs, feature, &v1::Feature::name);
    if (input == inputs.end()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the map names ", Quoted(feature),
                       " before its \"=\", but the policy's inputs are ",
                       absl::StrJoin(names, ", ")));
    }
    if (!input->has_vector() && keys.size() > 1) {
      return absl::InvalidArgumentError("the map joins keys for " + feature +
                                        ", which is no vector; give it one");
    }
  }
  ObservationReader reader;
  reader.inputs_ = std::move(inputs);
  reader.map_ = std::move(map);
  return reader;
}

absl::StatusOr<at::Tensor> ObservationReader::ReadFeature(
    const v1::Feature& feature, const Request& request) const {
  std::vector<at::Tensor> parts;
  if (const auto mapped = map_.find(feature.name()); mapped != map_.end()) {
    for (const std::string& key : mapped->second) {
      VLA_ASSIGN_OR_RETURN(parts.emplace_back(), FindNumbers(request, {key}));
    }
  } else {
    VLA_ASSIGN_OR_RETURN(parts.emplace_back(),
                         FindNumbers(request, UsualKeys(feature.name())));
  }
  return feature.has_camera() ? AsPicture(parts[0])
                              : AsVector(parts, feature.vector().width());
}

absl::StatusOr<Observation> ObservationReader::Read(
    const Request& request) const {
  Observation observation;
  for (const v1::Feature& feature : inputs_) {
    if (feature.has_text()) {
      const auto mapped = map_.find(feature.name());
      VLA_ASSIGN_OR_RETURN(
          observation.task,
          FindText(request,
                   mapped == map_.end()
                       ? std::vector<std::string>{"prompt", feature.name()}
                       : mapped->second));
      continue;
    }
    VLA_ASSIGN_OR_RETURN(
        observation.tensors[feature.name()],
        WithContext(ReadFeature(feature, request), feature.name()));
  }
  return observation;
}

}  // namespace vla
