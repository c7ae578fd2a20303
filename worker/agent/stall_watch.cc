#include "worker/agent/stall_watch.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"

namespace vla {
namespace {

const char* Doing(v1::Pulse::Activity activity) {
  switch (activity) {
    case v1::Pulse::ACTIVITY_READING:
      return "waiting for its data";
    case v1::Pulse::ACTIVITY_COMPUTING:
      return "computing";
    case v1::Pulse::ACTIVITY_SAVING:
      return "saving";
    default:
      return "starting";
  }
}

v1::RankFailure Verdict(v1::RankFailure::Kind kind,
                        const std::string& message) {
  v1::RankFailure failure;
  failure.set_kind(kind);
  failure.set_message(message + " (stall_seconds)");
  return failure;
}

}  // namespace

StallWatch::StallWatch(const v1::RankOrders& orders)
    : least_seconds_(orders.assignment().job().stall_seconds()),
      first_rank_(orders.rank() == 0),
      evaluates_(orders.assignment().has_evaluation()) {}

void StallWatch::Hear(const v1::Pulse& pulse) {
  silent_seconds_ = 0;
  if (!pulse_ || pulse.progress() != pulse_->progress())
    busy_seconds_ = waiting_seconds_ = 0;
  pulse_ = pulse;
}

std::optional<v1::RankFailure> StallWatch::Pass(double seconds) {
  const v1::Pulse pulse = pulse_.value_or(v1::Pulse());
  // A long gap means that we were stopped too, as when a machine is suspended.
  seconds = std::min(seconds, 1.0);
  silent_seconds_ += seconds;
  (pulse.waiting_for_peers() ? waiting_seconds_ : busy_seconds_) += seconds;

  const double brisk =
      std::max(least_seconds_, kStepMultiple * pulse.step_seconds());
  const double patient = std::max(brisk, kPatientSeconds);
  if (const double limit = pulse_ && !evaluates_ ? brisk : patient;
      silent_seconds_ > limit) {
    return Verdict(v1::RankFailure::KIND_HUNG,
                   absl::StrCat("hung: it gave no sign of life for ",
                                FormatSeconds(limit)));
  }
  // The last pulse of a stopped rank says nothing of where it stands.
  if (evaluates_ || silent_seconds_ > 2) return std::nullopt;
  const bool in_a_step = pulse.step_seconds() > 0 &&
                         pulse.activity() != v1::Pulse::ACTIVITY_SAVING;
  const double limit = in_a_step ? brisk : patient;
  if (busy_seconds_ > limit) {
    return Verdict(v1::RankFailure::KIND_HUNG,
                   absl::StrCat("hung: it was ", Doing(pulse.activity()),
                                " for ", FormatSeconds(limit)));
  }
  // Only the first rank knows that nobody is waiting for a save.
  if (first_rank_ && waiting_seconds_ > 3 * limit) {
    return Verdict(
        v1::RankFailure::KIND_PEER_LOST,
        absl::StrCat("waited ", FormatSeconds(3 * limit),
                     " for the other ranks, though none of them hangs by "
                     "itself. Check the network and the GPUs"));
  }
  return std::nullopt;
}

}  // namespace vla
