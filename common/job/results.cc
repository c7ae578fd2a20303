#include "common/job/results.h"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/text.h"

namespace vla {
namespace {

constexpr size_t kMaxValues = 4;
constexpr auto kFirst = std::to_array<std::string_view>(
    {"avg_seq_len", "success_rate", "scene_delta_pbl_loss", "reward",
     "num_valid_instrs_by_json_ratio", "geometry_is_boxes", "psnr", "ssim",
     "loss", "action_l1"});

}  // namespace

std::vector<std::string> HeadlineNames(const v1::EvaluationResult& result) {
  const auto& values = result.values();
  std::vector<std::string> names;
  for (const auto& [name, value] : values) names.push_back(name);
  std::ranges::sort(names, {}, [](std::string_view name) {
    return std::tuple(std::ranges::find(kFirst, name),
                      std::ranges::count(name, '/'), name);
  });
  std::set<std::string> beside;
  std::vector<std::string> chosen;
  for (const std::string& name : names) {
    const bool detail = absl::StrContains(name, '/') && !chosen.empty();
    if (detail || chosen.size() == kMaxValues) break;
    if (beside.contains(name)) continue;
    chosen.push_back(name);
    if (values.contains(name + "_low") && values.contains(name + "_high"))
      beside.insert({name + "_low", name + "_high"});
    beside.insert(name + "_baseline");
  }
  return chosen;
}

std::string Headline(const v1::EvaluationResult& result) {
  const auto& values = result.values();
  const auto show = [&](const std::string& name) {
    return FormatNumber(values.at(name));
  };
  std::vector<std::string> parts;
  for (const std::string& name : HeadlineNames(result)) {
    std::string& part = parts.emplace_back(absl::StrCat(name, " ", show(name)));
    if (values.contains(name + "_low") && values.contains(name + "_high")) {
      absl::StrAppend(&part, " (", show(name + "_low"), " to ",
                      show(name + "_high"), ")");
    }
    if (values.contains(name + "_baseline")) {
      absl::StrAppend(&part, " (baseline ", show(name + "_baseline"), ")");
    }
  }
  return absl::StrJoin(parts, ", ");
}

}  // namespace vla
