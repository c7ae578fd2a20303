#ifndef VLA_WORKER_ROOMS_TALLY_H_
#define VLA_WORKER_ROOMS_TALLY_H_

#include <array>
#include <map>
#include <span>
#include <string>

#include "worker/rooms/judge.h"

namespace vla::rooms {

// Turns one Judge's verdicts into the metrics that docs/rooms.md lists.
class Tally {
 public:
  void Add(const Verdict& verdict);

  // Adding two tallies' sums, element by element, merges them.
  std::span<double> sums() { return sums_; }

  // All finite: a mean over nothing is left out. After any Add() there are
  // `scene_delta_pbl_loss` (the mean charge), `geometry_is_boxes`, `reward` and
  // `num_valid_instrs_by_json_ratio`. With boxes, the names of the other
  // geometric ones start with "box_".
  std::map<std::string, double> Metrics() const;

 private:
  // A sum and a count for each metric.
  std::array<double, 32> sums_ = {};
};

}  // namespace vla::rooms

#endif  // VLA_WORKER_ROOMS_TALLY_H_
