#include "server/slurm/pool_keeper.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/log/absl_log.h"
#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "common/base/proto_json.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "common/slurm/pool_file.h"

namespace vla {
namespace {

constexpr absl::Duration kTurnInterval = absl::Milliseconds(250);
// Soon after sbatch, Slurm has started the job or knows why not.
constexpr absl::Duration kFirstLook = absl::Seconds(3);
// For scancel, once the time to save is over.
constexpr absl::Duration kClosingMargin = absl::Seconds(10);
// So that a large request does not keep the thread from its other duties.
constexpr int kAsksPerTurn = 8;

int64_t UnixMs() { return absl::ToUnixMillis(absl::Now()); }

fs::path ScriptFile(const Home& home) { return home.root() / "slurm-batch.sh"; }

// With the folder's path in it, so that a copy of the folder has its own.
std::string NamePrefix(const Home& home, const v1::SlurmState& state) {
  std::error_code ignored;
  const auto sum = static_cast<uint32_t>(
      absl::ComputeCrc32c(fs::canonical(home.root(), ignored).string()));
  return absl::StrCat("vlactl-", state.id(), absl::Hex(sum, absl::kZeroPad8),
                      "-");
}

}  // namespace

NodePool MakeNodePool(const v1::SlurmPool& pool) {
  v1::WorkerIdentity node;
  node.set_name("a node of the Slurm pool");
  *node.mutable_labels() = pool.labels();
  node.set_commands(pool.run_commands()
                        ? v1::WorkerIdentity::COMMANDS_OF_ALL
                        : v1::WorkerIdentity::COMMANDS_OF_OWNER);
  for (int i = 0; i < SlotsPerNode(pool); ++i) {
    v1::Slot& slot = *node.add_slots();
    if (pool.has_gpus_per_node()) slot.set_gpu_uuid("unknown");
    slot.set_gpu_memory_bytes(std::llround(pool.gpu_memory_gb() * 1e9));
  }
  return {std::move(node), pool.max_nodes()};
}

absl::StatusOr<std::unique_ptr<PoolKeeper>> PoolKeeper::Start(
    const Home& home, const std::optional<v1::SlurmPool>& pool, Door door,
    Driver& driver, Tokens& tokens) {
  VLA_ASSIGN_OR_RETURN(v1::SlurmState state, ReadSlurmState(home));
  if (!pool && !state.has_pool()) return nullptr;
  if (!state.has_id()) state.set_id(RandomHex(4));
  state.clear_pool();
  if (pool) {
    *state.mutable_pool() = *pool;
  } else {
    state.clear_allocations();
  }
  VLA_RETURN_IF_ERROR(WriteJsonFile(SlurmStateFile(home), state));
  if (!pool) return nullptr;
  VLA_RETURN_IF_ERROR(
      WriteFileAtomically(ScriptFile(home), BatchScript(*pool)));
  return std::make_unique<PoolKeeper>(home, std::move(state), std::move(door),
                                      driver, tokens);
}

PoolKeeper::PoolKeeper(Home home, v1::SlurmState state, Door door,
                       Driver& driver, Tokens& tokens)
    : home_(std::move(home)),
      pool_(state.pool()),
      door_(std::move(door)),
      prefix_(NamePrefix(home_, state)),
      driver_(driver),
      tokens_(tokens),
      state_(std::move(state)),
      janitor_([this](const v1::WorkerReport::Deleted& deleted) {
        driver_.Update([&](Coordinator& core) {
          if (const auto job = core.FindJob(deleted.job_id()); job.ok())
            (*job)->OnDeleted(deleted);
        });
      }) {
  Publish();
  thread_ = std::thread([this] { Run(); });
}

PoolKeeper::~PoolKeeper() {
  stop_.Notify();
  thread_.join();
}

void PoolKeeper::Run() {
  do {
    if (closing_ && !give_up_at_) {
      const absl::Time deadline = absl::Now() + TimeToSave(pool_);
      planner_.Close(absl::ToUnixMillis(deadline));
      give_up_at_ = deadline + kClosingMargin;
      list_at_ = absl::InfinitePast();
    }
    Turn();
  } while (!stop_.WaitForNotificationWithTimeout(kTurnInterval));
}

void PoolKeeper::Turn() {
  janitor_.Follow(driver_.Read(
      [](const Coordinator& core) { return core.OrphanedDeletions(); }));
  if (absl::Now() >= list_at_ && (unsure_ || !names_.empty())) List();
  const PoolNeed need =
      driver_.Read([](const Coordinator& core) { return core.NeedOfPool(); });
  const AllocationPlanner::Plan plan = planner_.Decide(need, UnixMs());
  if (plan.failure) {
    worker_error_ = Explain(*plan.failure);
    ABSL_LOG(WARNING) << worker_error_;
  }
  if (!plan.retire.empty()) {
    driver_.Update([&](Coordinator& core) {
      for (const auto& [worker, how] : plan.retire) core.Retire(worker, how);
    });
  }
  for (const std::string& id : plan.cancel) {
    if (queue_error_.empty()) GiveBack(id);
  }
  for (int i = 0; i < std::min(plan.ask, kAsksPerTurn) && !unsure_ &&
                  !closing_ && !door_.server.empty();
       ++i) {
    const absl::Status asked = Ask();
    if (asked.ok()) continue;
    sbatch_error_ = Printable(asked.message());
    ABSL_LOG(WARNING) << sbatch_error_;
    planner_.OnRefused(UnixMs());
    // After a time-out, Slurm may have taken the job all the same.
    unsure_ = true;
  }
  Publish();
  closed_ = give_up_at_ && (HasNothing(need) || absl::Now() > *give_up_at_);
}

bool PoolKeeper::HasNothing(const PoolNeed& need) const {
  // Jobs may still be saving in an allocation that somebody else has ended.
  if (!planner_.Held().empty() ||
      std::ranges::any_of(need.workers,
                          [](const auto& entry) { return entry.second.busy; }))
    return false;
  // A token is made before its sbatch, so without one nothing was asked for.
  return !unsure_ ||
         std::ranges::none_of(tokens_.List(), [&](const v1::Token& token) {
           return token.name().starts_with(prefix_);
         });
}

void PoolKeeper::List() {
  absl::StatusOr<std::vector<SlurmJob>> jobs = slurm_.List(prefix_);
  list_at_ = absl::Now() + absl::Seconds(pool_.poll_seconds());
  unsure_ = !jobs.ok();
  ABSL_LOG_IF(WARNING, unsure_ && queue_error_.empty())
      << jobs.status().message();
  queue_error_ = jobs.status().message();
  if (unsure_) return;

  names_.clear();
  std::vector<v1::Allocation> allocations;
  for (SlurmJob& job : *jobs) {
    names_[job.allocation.id()] = job.name;
    job.allocation.set_slots(SlotsPerNode(pool_));
    allocations.push_back(job.allocation);
  }
  planner_.OnListed(allocations);
  for (const v1::Token& token : tokens_.List()) {
    if (token.name().starts_with(prefix_) &&
        std::ranges::count(*jobs, token.name(), &SlurmJob::name) == 0)
      RevokeToken(token.name());
  }
}

absl::Status PoolKeeper::Ask() {
  VLA_RETURN_IF_ERROR(WithContext(MakeFolders(AllocationLogs(pool_)),
                                  "the output_dir of slurm.yaml is no use"));
  const std::string name = prefix_ + RandomHex(4);
  VLA_ASSIGN_OR_RETURN(const v1::Token token,
                       tokens_.Create(name, v1::Token::ROLE_WORKER));
  v1::Allocation allocation;
  allocation.set_requested_ms(UnixMs());
  const absl::StatusOr<std::string> id = slurm_.Submit(
      SbatchArguments(pool_, name, ScriptFile(home_), door_.server),
      TokenText(token.text(), door_.certificate));
  list_at_ =
      absl::Now() + std::min(kFirstLook, absl::Seconds(pool_.poll_seconds()));
  VLA_RETURN_IF_ERROR(id.status());
  ABSL_LOG(INFO) << "asked Slurm for a node, as its job " << *id;
  names_[*id] = name;
  allocation.set_id(*id);
  allocation.set_state("pending");
  allocation.set_nodes(1);
  allocation.set_slots(SlotsPerNode(pool_));
  planner_.OnSubmitted(allocation);
  return absl::OkStatus();
}

void PoolKeeper::GiveBack(const std::string& id) {
  const absl::Status status = slurm_.Cancel(names_.at(id));
  if (status.ok()) {
    ABSL_LOG(INFO) << "gave back Slurm job " << id;
    planner_.OnCancelled(id);
    // Nothing runs there, and after `down` no listing would revoke it.
    if (closing_) RevokeToken(names_.at(id));
  } else {
    queue_error_ = status.message();
    ABSL_LOG(WARNING) << queue_error_;
  }
  list_at_ = std::min(list_at_, absl::Now() + kFirstLook);
}

void PoolKeeper::RevokeToken(const std::string& name) {
  if (tokens_.Revoke(name).ok()) driver_.OnTokenRevoked(name);
}

std::string PoolKeeper::Explain(
    const AllocationPlanner::Plan::Failure& failure) const {
  const fs::path log = AllocationLogs(pool_) / (failure.id + ".log");
  const std::string text =
      absl::StrCat("the worker of Slurm job ", failure.id, " ", failure.what);
  if (!Exists(log)) {
    return Printable(absl::StrCat(
        text,
        ", and left no log: either the job was cancelled, or the nodes "
        "cannot write to ",
        AllocationLogs(pool_).string()));
  }
  const std::string content = ReadFile(log, 1 << 20).value_or("");
  const std::string_view lines = absl::StripAsciiWhitespace(content);
  return Printable(absl::StrCat(text, "; ", log.string(), " ends with \"",
                                lines.substr(lines.rfind('\n') + 1, 300),
                                "\""));
}

std::string PoolKeeper::CurrentError() const {
  if (door_.server.empty())
    return "nodes cannot reach the coordinator until `vlactl share --host "
           "HOST` has opened it";
  if (!queue_error_.empty()) return queue_error_;
  if (planner_.refused()) return sbatch_error_;
  return planner_.workers_fail() ? worker_error_ : "";
}

void PoolKeeper::Publish() {
  const std::vector<v1::Allocation> allocations = planner_.allocations();
  std::string news = CurrentError();
  for (const v1::Allocation& allocation : allocations)
    news += allocation.SerializeAsString();
  if (std::exchange(published_, news) != news) {
    driver_.Update([&](Coordinator& core) {
      core.SetPoolNews(allocations, CurrentError());
    });
  }
  const std::vector<std::string> held = planner_.Held();
  if (unsure_ || std::ranges::equal(held, state_.allocations())) return;
  state_.mutable_allocations()->Assign(held.begin(), held.end());
  const absl::Status written = WriteJsonFile(SlurmStateFile(home_), state_);
  ABSL_LOG_IF(WARNING, !written.ok()) << written.message();
}

}  // namespace vla
