// A job's orders for traces, and their answers.
#include <ranges>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/command.h"
#include "common/job/job_state.h"
#include "server/core/job_machine.h"

namespace vla {
namespace {

constexpr int kMaxProfileSteps = 100;
constexpr int kOperationsInEvent = 5;

std::string DescribeProfile(const v1::Profile& profile) {
  std::string text = absl::StrFormat("traced steps %d to %d of rank %d into %s",
                                     profile.first_step(), profile.last_step(),
                                     profile.rank(), profile.path());
  const char* separator = "; costliest: ";
  for (const v1::Profile::Operation& operation :
       profile.operations() | std::views::take(kOperationsInEvent)) {
    absl::StrAppendFormat(&text, "%s%s %.0f%%", separator, operation.name(),
                          100 * operation.seconds() / profile.seconds());
    separator = ", ";
  }
  return text;
}

}  // namespace

absl::Status JobMachine::OrderProfile(int steps, int rank) {
  VLA_RETURN_IF_ERROR(RequireModel(status().job(), "be profiled"));
  if (steps < 1 || steps > kMaxProfileSteps) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a trace has 1 to ", kMaxProfileSteps, " steps, not ", steps));
  }
  const bool running = status().state() == v1::JOB_STATE_RUNNING;
  if (!running || !record().has_gang() || IsStopping()) {
    const std::string state =
        running ? "stopping" : StateName(status().state());
    return absl::FailedPreconditionError(absl::StrCat(
        "job ", id(),
        HasEnded(status().state()) ? " has ended" : " is " + state,
        ", and only one that is training can be profiled; the job file's "
        "`profile` records steps that are chosen beforehand"));
  }
  if (rank < 0 || rank >= gang().members_size()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "job ", id(), " has ", Counted(gang().members_size(), "rank"),
        ", counted from 0, so no rank ", rank));
  }
  if (status().has_profile_order()) {
    const v1::ProfileOrder& open = status().profile_order();
    if (open.steps() == steps && open.rank() == rank) return absl::OkStatus();
    return absl::FailedPreconditionError(absl::StrCat(
        "job ", id(), " is already recording ", Counted(open.steps(), "step"),
        " of rank ", open.rank(), "; ask again after that"));
  }
  ledger_.Edit().set_last_profile_id(record().last_profile_id() + 1);
  v1::ProfileOrder& order = *ledger_.EditStatus().mutable_profile_order();
  order.set_id(record().last_profile_id());
  order.set_steps(steps);
  order.set_rank(rank);
  return absl::OkStatus();
}

void JobMachine::OnProfile(const v1::Profile& profile) {
  if (profile.error().empty()) {
    Announce("profile", DescribeProfile(profile));
  } else {
    Announce("warning", "no trace: " + profile.error());
  }
  if (profile.id() == 0 || profile.id() != status().profile_order().id())
    return;
  *ledger_.EditStatus().mutable_profile() = profile;
  ledger_.EditStatus().clear_profile_order();
}

void JobMachine::GiveUpProfile() {
  if (!status().has_profile_order()) return;
  v1::Profile profile;
  profile.set_id(status().profile_order().id());
  profile.set_rank(status().profile_order().rank());
  profile.set_error(absl::StrCat("attempt ", status().attempt(),
                                 " ended before its steps were recorded"));
  OnProfile(profile);
}

}  // namespace vla
