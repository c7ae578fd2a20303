#include "worker/rooms/tally.h"

#include <optional>
#include <string_view>

namespace vla::rooms {
namespace {

struct Measurement {
  std::string_view name;
  // Whether boxes change its name.
  bool geometric;
  std::optional<double> value;
};

constexpr size_t kMeasurements = 16;

// The first says whether the geometry is that of boxes.
std::array<Measurement, kMeasurements> MeasurementsOf(const Verdict& verdict) {
  const auto if_parsed = [&](double value) {
    return verdict.parsed() ? std::optional(value) : std::nullopt;
  };
  return {{
      {"geometry_is_boxes", false, verdict.geometry_is_boxes},
      {"reward", false, verdict.reward},
      {"full_reward_ratio", false, verdict.parsed() && !verdict.neutral},
      {"num_valid_instrs_by_json_ratio", false, verdict.parsed()},
      {"num_valid_instrs_by_pbl_ratio", true, verdict.valid},
      {"scene_delta_pbl_loss", false, verdict.charge},
      {"scene_delta_pbl_loss_parsed", true, if_parsed(verdict.delta.pbl())},
      {"scene_delta_oob_loss", true, if_parsed(verdict.delta.oob)},
      {"scene_delta_mbl_loss", true, if_parsed(verdict.delta.mbl)},
      {"scene_total_pbl_loss", true, if_parsed(verdict.total.pbl())},
      {"scene_total_oob_loss", true, if_parsed(verdict.total.oob)},
      {"scene_total_mbl_loss", true, if_parsed(verdict.total.mbl)},
      {"scene_size_l2_dist", false, verdict.size_distance},
      {"txt_pms_score", false, if_parsed(verdict.pms)},
      {"txt_pms_sampled_score", false, verdict.asset_pms},
      {"txt_dss_score", false, verdict.dss},
  }};
}

}  // namespace

void Tally::Add(const Verdict& verdict) {
  static_assert(std::tuple_size_v<decltype(sums_)> == 2 * kMeasurements);
  const auto measurements = MeasurementsOf(verdict);
  for (size_t i = 0; i < kMeasurements; ++i) {
    sums_[2 * i] += measurements[i].value.value_or(0);
    sums_[2 * i + 1] += measurements[i].value.has_value();
  }
}

std::map<std::string, double> Tally::Metrics() const {
  const auto measurements = MeasurementsOf(Verdict());
  const bool boxes = sums_[0] > 0;
  std::map<std::string, double> metrics;
  for (size_t i = 0; i < kMeasurements; ++i) {
    if (sums_[2 * i + 1] == 0) continue;
    const char* prefix = boxes && measurements[i].geometric ? "box_" : "";
    metrics[absl::StrCat(prefix, measurements[i].name)] =
        sums_[2 * i] / sums_[2 * i + 1];
  }
  return metrics;
}

}  // namespace vla::rooms
