#include "worker/serve/observation_reader.h"

#include <algorithm>
#include <array>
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

std::vector<std::string> UsualKeys(const v1::Feature& feature) {
  std::vector<std::string> keys;
  if (const std::string& view = feature.camera().view(); !view.empty())
    keys = {view, "images." + view, "observation." + view};
  const std::string& name = feature.name();
  keys.insert(keys.end(),
              {name, std::string(absl::StripPrefix(name, "observation.")),
               std::string(ShortName(name)),
               absl::StrCat("observation.", ShortName(name))});
  return keys;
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

// The middle that has the recording's proportions, if all around it is black.
at::Tensor WithoutBars(const at::Tensor& picture,
                       const v1::Feature::Camera& recorded) {
  const std::array<double, 2> sides = {static_cast<double>(recorded.height()),
                                       static_cast<double>(recorded.width())};
  const double ratio =
      std::max(sides[0] / static_cast<double>(picture.size(0)),
               sides[1] / static_cast<double>(picture.size(1)));
  at::Tensor middle = picture;
  for (int axis = 0; axis < 2; ++axis) {
    // Down, as openpi's clients round, but not from a hair below a whole
    // number.
    const int64_t length =
        std::max<int64_t>(1, static_cast<int64_t>(sides[axis] / ratio + 1e-6));
    middle = middle.narrow(axis, (picture.size(axis) - length) / 2, length);
  }
  return middle.count_nonzero().equal(picture.count_nonzero()) ? middle
                                                               : picture;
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

std::string_view ShortName(std::string_view feature) {
  return absl::StripPrefix(absl::StripPrefix(feature, "observation."),
                           "images.");
}

absl::StatusOr<ObservationReader> ObservationReader::Create(
    std::vector<v1::Feature> inputs, Options options) {
  std::vector<std::string> names(inputs.size());
  std::ranges::transform(inputs, names.begin(), &v1::Feature::name);
  for (const auto& [feature, keys] : options.map) {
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
  reader.options_ = std::move(options);
  return reader;
}

absl::StatusOr<at::Tensor> ObservationReader::ReadFeature(
    const v1::Feature& feature, const Request& request) const {
  std::vector<at::Tensor> parts;
  if (const auto mapped = options_.map.find(feature.name());
      mapped != options_.map.end()) {
    for (const std::string& key : mapped->second) {
      VLA_ASSIGN_OR_RETURN(parts.emplace_back(), FindNumbers(request, {key}));
    }
  } else {
    VLA_ASSIGN_OR_RETURN(parts.emplace_back(),
                         FindNumbers(request, UsualKeys(feature)));
  }
  if (!feature.has_camera()) return AsVector(parts, feature.vector().width());
  VLA_ASSIGN_OR_RETURN(const at::Tensor picture, AsPicture(parts[0]));
  return options_.letterboxed ? WithoutBars(picture, feature.camera())
                              : picture;
}

absl::StatusOr<std::string> ObservationReader::ReadInstruction(
    const v1::Feature& feature, const Request& request) const {
  const auto mapped = options_.map.find(feature.name());
  absl::StatusOr<std::string> text =
      FindText(request, mapped == options_.map.end()
                            ? std::vector<std::string>{"prompt", feature.name()}
                            : mapped->second);
  if (options_.prompt && absl::IsNotFound(text.status()))
    return *options_.prompt;
  return text;
}

absl::StatusOr<Observation> ObservationReader::Read(
    const Request& request) const {
  Observation observation;
  for (const v1::Feature& feature : inputs_) {
    if (feature.has_text()) {
      VLA_ASSIGN_OR_RETURN(observation.task, ReadInstruction(feature, request));
      continue;
    }
    VLA_ASSIGN_OR_RETURN(
        observation.tensors[feature.name()],
        WithContext(ReadFeature(feature, request), feature.name()));
  }
  return observation;
}

}  // namespace vla
